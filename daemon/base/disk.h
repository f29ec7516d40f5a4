/* The reserve: the free space of a file system that profd leaves to the host's other programs. */
#pragma once

#include "base/macros.h"

typedef struct DiskRoom {
    uint64_t reserve_bytes;
    uint64_t spare_bytes; /* free beyond the reserve; UINT64_MAX if the file system does not tell its size */
} DiskRoom;

/* Of the file system that holds a path. */
DiskRoom disk_room_at(const char *path);

/* Like io_write_all, but -ENOSPC, with nothing written, if the bytes would take from the reserve. */
int disk_write_all(int fd, const void *bytes, size_t size);
