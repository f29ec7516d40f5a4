/* The text of /proc/PID/maps -> events. */
#pragma once

#include "decode/event.h"

/* Parses one line. `ret_path` points into it. False if it is malformed. */
bool proc_maps_parse_line(const char *line, MapEvent *ret, const char **ret_path, bool *ret_is_executable);

/* Appends a MapEvent for each executable mapping. It ends each line of `text` with a NUL. */
void proc_maps_decode(char *text, uint32_t pid, uint64_t time_ns, Buffer *out);

/* Whether no file on a disk is behind a mapping. The kernel shows huge pages and a memfd as files that were deleted. */
static inline bool mapping_is_anonymous(const InodeKey *inode, const char *path)
{
    return !inode->inode || string_ends_with(path, " (deleted)");
}
