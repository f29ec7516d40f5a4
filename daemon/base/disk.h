/* The reserve: the free space of a file system that profd leaves to the host's other programs. */
#pragma once

#include "base/macros.h"

typedef struct DiskRoom {
    uint64_t reserve_bytes;
    uint64_t spare_bytes; /* free beyond the reserve; UINT64_MAX if the file system does not tell its size */
} DiskRoom;

/* Of the file system that holds a path, or an open file. */
DiskRoom disk_room_at(const char *path);
DiskRoom disk_room_of(int fd);
