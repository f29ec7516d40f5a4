#include "client/source_text.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

#define SOURCE_MAX_BYTES (16 * MIB)
#define SHOWN_MOST_BYTES 160
#define NUMBER_WIDTH 5

/* Whether every user could reach it. */
static bool is_reachable(char *path)
{
    struct stat status;
    for (char *slash; (slash = strrchr(path, '/')) && slash > path;) {
        *slash = '\0';
        if (stat(path, &status) < 0 || !(status.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

/*
 * A profiled program chooses its own paths, and could name a secret file in the hope that root's answer is passed on.
 * So a file is read only if it is public, or lies in a working directory other than the root.
 */
static bool may_be_shown(const char *path, const struct stat *status)
{
    char real[PATH_MAX], here[PATH_MAX];
    if (!realpath(path, real) || string_after(real, "/proc/") || string_after(real, "/sys/"))
        return false;
    const char *rest = getcwd(here, sizeof here) && here[1] ? string_after(real, here) : NULL;
    return (rest && *rest == '/' && !strstr(rest, "/.")) || (status->st_mode & S_IROTH && is_reachable(real));
}

/* It is the open file that is judged, since a link in its path could change meanwhile. Opening it so has no effect. */
static bool read_file(const char *path, Buffer *content)
{
    struct stat status;
    char opened[32];
    SCOPED(fd_close) int handle = open(path, O_PATH | O_CLOEXEC);
    snprintf(opened, sizeof opened, "/proc/self/fd/%d", handle);
    if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode) || !may_be_shown(opened, &status))
        return false;
    SCOPED(fd_close) int fd = io_read_handle(handle);
    return fd >= 0 && io_read_all(fd, SOURCE_MAX_BYTES, content) == 0;
}

/* A source that was built elsewhere may be in the working directory, under the end of its path. */
static void find_source(const char *path, Buffer *content)
{
    for (const char *rest = path; *rest; rest += *rest == '/') {
        buffer_truncate(content, 0);
        if (read_file(rest, content))
            return;
        rest += strcspn(rest, "/");
    }
    buffer_truncate(content, 0);
}

static bool append_line(const Buffer *content, uint32_t number, Buffer *out)
{
    const char *at = buffer_text(content);
    for (uint32_t line = 1; line < number && at; line++) {
        at = strchr(at, '\n');
        at += at != NULL;
    }
    if (!at || !*at)
        return false;

    SCOPED(buffer_release) Buffer line = {0};
    for (size_t i = 0, length = strcspn(at, "\r\n"); i < length && i < 2 * SHOWN_MOST_BYTES; i++)
        buffer_append(&line, at[i] == '\t' ? "    " : &at[i], at[i] == '\t' ? 4 : 1);
    char clean[SHOWN_MOST_BYTES];
    text_clean(buffer_text(&line), clean, sizeof clean);
    int digits = snprintf(NULL, 0, "%u", number);
    buffer_printf(out, "%*s %s", MAXIMUM(NUMBER_WIDTH - digits, 0), "", clean);
    return true;
}

bool source_text_insert(const Buffer *data, const Profd__Done *done, Buffer *out)
{
    SCOPED(buffer_release) Buffer content = {0};
    const char *path = NULL;
    size_t copied = 0;
    bool has_any = false;
    for (size_t i = 0; i < done->n_source_lines; i++) {
        const Profd__Done__SourceLine *line = done->source_lines[i];
        if (line->data_offset < copied || line->data_offset > data->size)
            break;
        buffer_append(out, buffer_text(data) + copied, line->data_offset - copied);
        copied = line->data_offset;
        if (!path || !string_equal(path, line->path))
            find_source(line->path, &content);
        path = line->path;
        has_any |= append_line(&content, line->line, out);
    }
    buffer_append(out, buffer_text(data) + copied, data->size - copied);
    return has_any;
}
