/* The traces in a folder that is being imported. The worker gets no files but theirs. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Set the first member, and zero the rest. */
typedef struct TraceFolder {
    int fd;
    uint64_t next_chunk; /* the least id that has not been listed */
} TraceFolder;

/* Appends the paths of all traces' files, each with a NUL, and a trace's metadata first. */
int trace_folder_list(const TraceFolder *folder, Buffer *paths, Error *error);

/* The same for the next chunk that a rotating session has archived. Returns 1, or 0 while there is none. */
int trace_folder_list_chunk(TraceFolder *folder, Buffer *paths, Error *error);

/* A descriptor, or a negative errno; -EPERM for what no listing would have. */
int trace_folder_open(const TraceFolder *folder, const char *path);
