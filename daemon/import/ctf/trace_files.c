#include "import/ctf/trace_files.h"

#include <sys/stat.h>

#include "base/hash.h"
#include "base/io.h"

#define MAX_LISTING_BYTES (256 * MIB)
#define REPORT_BYTES (16 * MIB)

int trace_files_list(TraceFiles *files, Buffer *paths, Error *error)
{
    SCOPED(fd_close) int fd = files->opener->list();
    buffer_clear(paths);
    if (fd == -ENOENT)
        return 0;
    int r = fd < 0 ? fd : io_read_all(fd, MAX_LISTING_BYTES, paths);
    return r < 0 ? error_set(error, -EIO, "its files cannot be listed: %s", strerror(-r)) : 1;
}

void trace_files_close(TraceFiles *files, TraceFile *file)
{
    if (!file || !EXCHANGE(file->is_open, false))
        return;
    fd_close(&file->fd);
    files->open[file->slot] = NULL;
}

/* Streams take turns, so a file that is picked at random is as good to close as any. */
static size_t free_slot(TraceFiles *files)
{
    for (size_t slot = 0; slot < TRACE_FILES_MAX_OPEN; slot++)
        if (!files->open[slot])
            return slot;
    size_t slot = hash_keyed_word(files->evictions++) % TRACE_FILES_MAX_OPEN;
    trace_files_close(files, files->open[slot]);
    return slot;
}

int trace_files_open(TraceFiles *files, TraceFile *file, Error *error)
{
    if (file->is_open)
        return 0;
    size_t slot = free_slot(files);
    SCOPED(fd_close) int fd = files->opener->open(file->path);
    if (fd == -EMFILE) {
        for (size_t i = 0; i < TRACE_FILES_MAX_OPEN; i++)
            trace_files_close(files, files->open[i]);
        fd = files->opener->open(file->path);
    }
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(error, -EIO, "cannot read %s: %s", file->path, strerror(fd < 0 ? -fd : errno));
    *file = (TraceFile){file->path, file->size ?: (uint64_t)status.st_size, true, TAKE_FD(fd), slot};
    files->open[slot] = file;
    return 0;
}

ssize_t trace_files_read(TraceFiles *files, TraceFile *file, uint64_t offset, void *bytes, size_t size, Error *error)
{
    int r = trace_files_open(files, file, error);
    if (r < 0)
        return r;
    size_t done = 0;
    for (ssize_t got = 1; got > 0 && done < size; done += (size_t)got)
        if ((got = TEMP_FAILURE_RETRY(pread(file->fd, (char *)bytes + done, size - done, (off_t)(offset + done)))) < 0)
            return error_set(error, -EIO, "cannot read %s: %s", file->path, strerror(errno));

    files->read_bytes += done;
    if (files->total_bytes && files->read_bytes - files->reported_bytes >= REPORT_BYTES) {
        files->reported_bytes = files->read_bytes;
        files->opener->report((unsigned)MINIMUM(100 * files->read_bytes / files->total_bytes, 99), 0);
    }
    return (ssize_t)done;
}
