/* The files that are being imported. The worker opens nothing itself, and keeps only some of the files open. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "base/error.h"

/* Descriptors are returned, or else a negative errno. Paths start from the folder. */
typedef struct Supplier {
    /* A file of paths that each end in a NUL, with a trace's streams after its metadata. -ENOENT after the last one. */
    int (*list)(void);
    int (*open)(const char *path);
    void (*report)(unsigned percent, uint64_t events); /* the one that is not known is 0 */
} Supplier;

#define SUPPLY_MAX_OPEN 256

/* Set the path, and zero the rest. It must stay in its place until it is closed. */
typedef struct SuppliedFile {
    char *path;
    uint64_t size; /* once it has been opened */
    bool is_open;
    int fd;
    size_t slot;
} SuppliedFile;

/* Set the first member, and zero the rest. */
typedef struct Supply {
    const Supplier *supplier;
    SuppliedFile *open[SUPPLY_MAX_OPEN];
    uint64_t evictions;
    uint64_t total_bytes; /* of the streams, for the caller to set */
    uint64_t read_bytes, reported_bytes;
} Supply;

/* Replaces `paths` with the next listing. Returns 1, 0 after the last, or a failure. */
int supply_list(Supply *supply, Buffer *paths, Error *error);

int supply_open(Supply *supply, SuppliedFile *file, Error *error);
void supply_close(Supply *supply, SuppliedFile *file);

/* Opens the file if need be. Returns how many bytes there were. */
ssize_t supply_read(Supply *supply, SuppliedFile *file, uint64_t offset, void *bytes, size_t size, Error *error);
