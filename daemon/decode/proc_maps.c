#include "decode/proc_maps.h"

#include <sys/sysmacros.h>

/* Reads a number that `separator` follows. */
static bool take_number(const char **at, int base, char separator, uint64_t *ret)
{
    char *end;
    *ret = strtoull(*at, &end, base);
    if (end == *at || (*end && *end != separator))
        return false;
    *at = *end ? end + 1 : end;
    return true;
}

bool proc_maps_parse_line(const char *line, MapEvent *ret, const char **ret_path, bool *ret_is_executable)
{
    MapEvent map = {.header.kind = EVENT_MAP};
    uint64_t major, minor;
    if (!take_number(&line, 16, '-', &map.start) || !take_number(&line, 16, ' ', &map.end) || strnlen(line, 5) < 5)
        return false;
    bool is_executable = line[2] == 'x';
    line += 5;
    if (!take_number(&line, 16, ' ', &map.offset) || !take_number(&line, 16, ':', &major) ||
        !take_number(&line, 16, ' ', &minor) || !take_number(&line, 10, ' ', &map.inode.inode) || map.start >= map.end)
        return false;
    map.inode.device = makedev(major, minor);

    *ret = map;
    *ret_path = line + strspn(line, " ");
    *ret_is_executable = is_executable;
    return true;
}

void proc_maps_decode(char *text, uint32_t pid, uint64_t time_ns, Buffer *out)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        MapEvent map;
        const char *path;
        bool is_executable;
        if (!proc_maps_parse_line(line, &map, &path, &is_executable) || !is_executable)
            continue;
        map.pid = pid;
        map.header.time_ns = time_ns;
        event_append(out, &map, sizeof map, path, strlen(path) + 1);
    }
}
