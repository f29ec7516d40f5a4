#include "base/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"

#define BURST_MESSAGES 16

static int log_level = LOG_INFO;

void log_set_level(int level)
{
    log_level = level;
}

bool log_limit_allows(LogLimit *limit)
{
    uint64_t now_ns = clock_monotonic_ns();
    if (limit->quiet_until_ns >= now_ns + BURST_MESSAGES * NS_PER_MINUTE)
        return false;
    limit->quiet_until_ns = MAXIMUM(limit->quiet_until_ns, now_ns) + NS_PER_MINUTE;
    return true;
}

/* systemd names the journal's stream by device and inode; the variable alone may have been inherited. */
static bool writes_to_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    char ours[48];
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return string_equal(stream, ours);
}

void log_message(int level, const char *format, ...)
{
    if (level > log_level)
        return;

    char raw[2048], line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    text_clean(raw, line, sizeof line);

    if (writes_to_journal())
        fprintf(stderr, "<%d>%s\n", level, line);
    else
        fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, level == LOG_WARNING ? "warning: " : "", line);
}
