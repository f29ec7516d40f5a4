/* The files that are being imported. The worker opens nothing itself, and keeps only some of the files open. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "base/error.h"

/* Descriptors are returned, or else a negative errno. Paths start from the folder. */
typedef struct TraceOpener {
    /* A file of paths that each end in a NUL, with a trace's streams after its metadata. -ENOENT after the last one. */
    int (*list)(void);
    int (*open)(const char *path);
    void (*report)(unsigned percent, uint64_t events); /* the one that is not known is 0 */
} TraceOpener;

#define TRACE_FILES_MAX_OPEN 256

/* Set the path, and zero the rest. It must stay in its place until it is closed. */
typedef struct TraceFile {
    char *path;
    uint64_t size; /* once it has been opened */
    bool is_open;
    int fd;
    size_t slot;
} TraceFile;

/* Set the first member, and zero the rest. */
typedef struct TraceFiles {
    const TraceOpener *opener;
    TraceFile *open[TRACE_FILES_MAX_OPEN];
    uint64_t evictions;
    uint64_t total_bytes; /* of the streams, for the caller to set */
    uint64_t read_bytes, reported_bytes;
} TraceFiles;

/* Replaces `paths` with the next listing. Returns 1, 0 after the last, or a failure. */
int trace_files_list(TraceFiles *files, Buffer *paths, Error *error);

int trace_files_open(TraceFiles *files, TraceFile *file, Error *error);
void trace_files_close(TraceFiles *files, TraceFile *file);

/* Opens the file if need be. Returns how many bytes there were. */
ssize_t trace_files_read(TraceFiles *files, TraceFile *file, uint64_t offset, void *bytes, size_t size, Error *error);
