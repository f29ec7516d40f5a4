#include "import/ctf/folder.h"

#include <sys/stat.h>

#include "base/hash.h"
#include "base/io.h"

#define MAX_LISTING_BYTES (256 * MIB)
#define REPORT_BYTES (16 * MIB)

int folder_list(Folder *folder, Buffer *paths, Error *error)
{
    SCOPED(fd_close) int fd = folder->supplier->list();
    buffer_clear(paths);
    if (fd == -ENOENT)
        return 0;
    int r = fd < 0 ? fd : io_read_all(fd, MAX_LISTING_BYTES, paths);
    return r < 0 ? error_set(error, -EIO, "its files cannot be listed: %s", strerror(-r)) : 1;
}

void folder_close(Folder *folder, FolderFile *file)
{
    if (!file || !EXCHANGE(file->is_open, false))
        return;
    fd_close(&file->fd);
    folder->open[file->slot] = NULL;
}

/* Streams take turns, so a file that is picked at random is as good to close as any. */
static size_t free_slot(Folder *folder)
{
    for (size_t slot = 0; slot < FOLDER_MAX_OPEN; slot++)
        if (!folder->open[slot])
            return slot;
    size_t slot = hash_keyed_word(folder->evictions++) % FOLDER_MAX_OPEN;
    folder_close(folder, folder->open[slot]);
    return slot;
}

int folder_open(Folder *folder, FolderFile *file, Error *error)
{
    if (file->is_open)
        return 0;
    size_t slot = free_slot(folder);
    SCOPED(fd_close) int fd = folder->supplier->open(file->path);
    if (fd == -EMFILE) {
        for (size_t i = 0; i < FOLDER_MAX_OPEN; i++)
            folder_close(folder, folder->open[i]);
        fd = folder->supplier->open(file->path);
    }
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(error, -EIO, "cannot read %s: %s", file->path, strerror(fd < 0 ? -fd : errno));
    *file = (FolderFile){file->path, file->size ?: (uint64_t)status.st_size, true, TAKE_FD(fd), slot};
    folder->open[slot] = file;
    return 0;
}

ssize_t folder_read(Folder *folder, FolderFile *file, uint64_t offset, void *bytes, size_t size, Error *error)
{
    int r = folder_open(folder, file, error);
    if (r < 0)
        return r;
    size_t done = 0;
    for (ssize_t got = 1; got > 0 && done < size; done += (size_t)got)
        if ((got = TEMP_FAILURE_RETRY(pread(file->fd, (char *)bytes + done, size - done, (off_t)(offset + done)))) < 0)
            return error_set(error, -EIO, "cannot read %s: %s", file->path, strerror(errno));

    folder->read_bytes += done;
    if (folder->total_bytes && folder->read_bytes - folder->reported_bytes >= REPORT_BYTES) {
        folder->reported_bytes = folder->read_bytes;
        folder->supplier->report((unsigned)MINIMUM(100 * folder->read_bytes / folder->total_bytes, 99));
    }
    return (ssize_t)done;
}
