#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

static int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

uint64_t clock_monotonic_ns(void)
{
    return (uint64_t)clock_read_ns(CLOCK_MONOTONIC);
}

uint64_t clock_thread_ns(void)
{
    return (uint64_t)clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

uint64_t usage_cpu_ns(const struct rusage *usage)
{
    return (uint64_t)((usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * NS_PER_S +
                      (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * NS_PER_US);
}

int64_t clock_suspended_ns(void)
{
    return clock_read_ns(CLOCK_BOOTTIME) - clock_read_ns(CLOCK_MONOTONIC);
}

int64_t clock_wall_ns(void)
{
    return clock_read_ns(CLOCK_REALTIME);
}

static int64_t unit_ns(const char *name, size_t length)
{
    static const struct {
        const char *name;
        int64_t ns;
    } units[] = {
        {"ns", 1},         {"us", NS_PER_US},     {"ms", NS_PER_MS},      {"s", NS_PER_S},
        {"sec", NS_PER_S}, {"m", NS_PER_MINUTE},  {"min", NS_PER_MINUTE}, {"h", NS_PER_HOUR},
        {"d", NS_PER_DAY}, {"w", 7 * NS_PER_DAY},
    };
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strlen(units[i].name) == length && memcmp(units[i].name, name, length) == 0)
            return units[i].ns;
    return 0;
}

int duration_parse(const char *text, int64_t *ret_ns)
{
    long double total = 0;
    do {
        size_t digits = strspn(text, "0123456789.");
        char *end;
        long double number = strtold(text, &end);
        if (digits == 0 || end != text + digits)
            return -EINVAL;

        text = end + strspn(end, " ");
        size_t letters = strspn(text, "abcdefghijklmnopqrstuvwxyz");
        int64_t unit = unit_ns(text, letters);
        if (unit == 0)
            return -EINVAL;
        total += number * unit;
        text += letters + strspn(text + letters, " ");
    } while (*text);

    if (total > 36500.0L * NS_PER_DAY)
        return -ERANGE;
    *ret_ns = (int64_t)(total + 0.5L);
    return 0;
}

ShortText duration_format(int64_t ns)
{
    ShortText out;
    double value = (double)ns;
    if (ns == 0)
        snprintf(out.text, sizeof out.text, "0");
    else if (ns < NS_PER_MS)
        snprintf(out.text, sizeof out.text, "%.1f us", value / NS_PER_US);
    else if (ns < NS_PER_S)
        snprintf(out.text, sizeof out.text, "%.1f ms", value / NS_PER_MS);
    else if (ns < 10 * NS_PER_MINUTE)
        snprintf(out.text, sizeof out.text, "%.2f s", value / NS_PER_S);
    else if (ns < 10 * NS_PER_HOUR)
        snprintf(out.text, sizeof out.text, "%.1f min", value / NS_PER_MINUTE);
    else
        snprintf(out.text, sizeof out.text, "%.1f h", value / NS_PER_HOUR);
    return out;
}

static ShortText format_utc(time_t seconds, const char *format)
{
    ShortText out = {""};
    struct tm fields;
    if (gmtime_r(&seconds, &fields))
        strftime(out.text, sizeof out.text, format, &fields);
    return out;
}

ShortText date_format(int64_t wall_ns, int32_t utc_offset_s)
{
    return format_utc(wall_ns / NS_PER_S + utc_offset_s, "%F %T");
}

ShortText date_format_rfc3339(int64_t wall_ns)
{
    wall_ns = MAXIMUM(wall_ns, 0);
    ShortText out = format_utc(wall_ns / NS_PER_S, "%FT%T");
    size_t used = strlen(out.text);
    snprintf(out.text + used, sizeof out.text - used, ".%03" PRId64 "Z", wall_ns % NS_PER_S / NS_PER_MS);
    return out;
}
