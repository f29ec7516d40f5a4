/* The text of /proc/PID/maps -> events. */
#pragma once

#include "decode/event.h"

/* Parses one line. `ret_path` points into it. False if it is malformed. */
bool proc_maps_parse_line(const char *line, MapEvent *ret, const char **ret_path, bool *ret_is_executable);

/* Appends a MapEvent for each executable mapping. Changes `text`. */
void proc_maps_decode(char *text, uint32_t pid, uint64_t time_ns, Buffer *out);
