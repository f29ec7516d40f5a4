#include "base/disk.h"

#include <sys/statvfs.h>

#include "base/io.h"

/*
 * The reserve is a twentieth of the disk, within these bounds. The lower one is enough for logs and a package upgrade,
 * and gives way on a disk so small that it would take more than a quarter.
 */
#define RESERVE_DIVISOR 20
#define RESERVE_LEAST_BYTES (64 * MIB)
#define RESERVE_MOST_BYTES (2 * GIB)
#define SMALL_DISK_DIVISOR 4

static const DiskRoom unlimited = {.spare_bytes = UINT64_MAX};

static DiskRoom room_from(const struct statvfs *disk)
{
    if (!disk->f_blocks)
        return unlimited;

    uint64_t size = (uint64_t)disk->f_blocks * disk->f_frsize;
    uint64_t least = MINIMUM(RESERVE_LEAST_BYTES, size / SMALL_DISK_DIVISOR);
    uint64_t reserve = MINIMUM(MAXIMUM(size / RESERVE_DIVISOR, least), RESERVE_MOST_BYTES);

    /* Root could also take the blocks that are kept for it, but the host's services cannot. */
    uint64_t available = (uint64_t)disk->f_bavail * disk->f_frsize;
    return (DiskRoom){.reserve_bytes = reserve, .spare_bytes = available - MINIMUM(available, reserve)};
}

DiskRoom disk_room_at(const char *path)
{
    struct statvfs disk;
    if (statvfs(path, &disk) < 0)
        return unlimited;
    return room_from(&disk);
}

int disk_write_all(int fd, const void *bytes, size_t size)
{
    struct statvfs disk;
    if (fstatvfs(fd, &disk) == 0 && room_from(&disk).spare_bytes < size)
        return -ENOSPC;
    return io_write_all(fd, bytes, size);
}
