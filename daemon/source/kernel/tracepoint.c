#include "source/kernel/tracepoint.h"

#include "base/io.h"
#include "source/kernel/perf_event.h"
#include "source/polling/sysfs.h"

const char *tracefs_path(void)
{
    static const char *const places[] = {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (access(path_of("%s/events", places[i]).text, F_OK) == 0)
            return places[i];
    return NULL;
}

int tracepoint_read_format(const char *name, Buffer *format)
{
    const char *root = tracefs_path();
    buffer_clear(format);
    return root ? io_read_file(path_of("%s/events/%s/format", root, name).text, 64 * KIB, format) : -ENOENT;
}

/* A field's line is "\tfield:TYPE NAME;\toffset:8;\tsize:4;...". */
bool tracepoint_field(const Buffer *format, const char *field, uint16_t *ret_offset, uint16_t *ret_size)
{
    Path mark = path_of(" %s;\toffset:", field);
    const char *at = strstr(buffer_text(format), mark.text);
    char *rest = NULL;
    *ret_offset = at ? (uint16_t)strtoul(at + strlen(mark.text), &rest, 10) : 0;
    at = rest ? string_after(rest, ";\tsize:") : NULL;
    *ret_size = at ? (uint16_t)strtoul(at, NULL, 10) : 0;
    return *ret_size;
}

/* The event stays disabled, and so counts nothing. It only has to exist for the program to run. */
int tracepoint_attach(const Buffer *format, int program_fd, uint64_t cookie)
{
    const char *id = strstr(buffer_text(format), "\nID: ");
    if (!id)
        return -EBADMSG;
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_TRACEPOINT, .config = strtoull(id + strlen("\nID: "), NULL, 10), .disabled = 1};
    SCOPED(fd_close) int fd = perf_event_open(&attributes, 0, -1, 0);
    return fd < 0 ? fd : perf_event_attach(fd, program_fd, cookie);
}
