/*
 * Finds code that a program has copied from its file to anonymous memory at the same address. Programs do that to get
 * huge pages: node --use-largepages, MySQL, PHP's opcache. /proc/PID/maps then shows a hole in the file's image, so the
 * mappings around it suggest the file and the offset, and the bytes confirm them.
 */
#pragma once

#include "base/buffer.h"

/*
 * Appends a MapEvent for each such mapping, as if it still were of the file. `maps` is the text of /proc/`task`/maps
 * as proc_maps_decode has left it. This reads the process's memory and files, and so may block.
 */
void moved_code_find(const Buffer *maps, uint32_t pid, uint32_t task, uint64_t time_ns, Buffer *out);
