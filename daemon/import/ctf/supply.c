#include "import/ctf/supply.h"

#include <sys/stat.h>

#include "base/hash.h"
#include "base/io.h"

#define MAX_LISTING_BYTES (256 * MIB)
#define REPORT_BYTES (16 * MIB)

int supply_list(Supply *supply, Buffer *paths, Error *error)
{
    SCOPED(fd_close) int fd = supply->supplier->list();
    buffer_clear(paths);
    if (fd == -ENOENT)
        return 0;
    int r = fd < 0 ? fd : io_read_all(fd, MAX_LISTING_BYTES, paths);
    return r < 0 ? error_set(error, -EIO, "its files cannot be listed: %s", strerror(-r)) : 1;
}

void supply_close(Supply *supply, SuppliedFile *file)
{
    if (!file || !EXCHANGE(file->is_open, false))
        return;
    fd_close(&file->fd);
    supply->open[file->slot] = NULL;
}

/* Streams take turns, so a file that is picked at random is as good to close as any. */
static size_t free_slot(Supply *supply)
{
    for (size_t slot = 0; slot < SUPPLY_MAX_OPEN; slot++)
        if (!supply->open[slot])
            return slot;
    size_t slot = hash_keyed_word(supply->evictions++) % SUPPLY_MAX_OPEN;
    supply_close(supply, supply->open[slot]);
    return slot;
}

int supply_open(Supply *supply, SuppliedFile *file, Error *error)
{
    if (file->is_open)
        return 0;
    size_t slot = free_slot(supply);
    SCOPED(fd_close) int fd = supply->supplier->open(file->path);
    if (fd == -EMFILE) {
        for (size_t i = 0; i < SUPPLY_MAX_OPEN; i++)
            supply_close(supply, supply->open[i]);
        fd = supply->supplier->open(file->path);
    }
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(error, -EIO, "cannot read %s: %s", file->path, strerror(fd < 0 ? -fd : errno));
    *file = (SuppliedFile){file->path, file->size ?: (uint64_t)status.st_size, true, TAKE_FD(fd), slot};
    supply->open[slot] = file;
    return 0;
}

ssize_t supply_read(Supply *supply, SuppliedFile *file, uint64_t offset, void *bytes, size_t size, Error *error)
{
    int r = supply_open(supply, file, error);
    if (r < 0)
        return r;
    size_t done = 0;
    for (ssize_t got = 1; got > 0 && done < size; done += (size_t)got)
        if ((got = TEMP_FAILURE_RETRY(pread(file->fd, (char *)bytes + done, size - done, (off_t)(offset + done)))) < 0)
            return error_set(error, -EIO, "cannot read %s: %s", file->path, strerror(errno));

    supply->read_bytes += done;
    if (supply->total_bytes && supply->read_bytes - supply->reported_bytes >= REPORT_BYTES) {
        supply->reported_bytes = supply->read_bytes;
        supply->supplier->report((unsigned)MINIMUM(100 * supply->read_bytes / supply->total_bytes, 99), 0);
    }
    return (ssize_t)done;
}
