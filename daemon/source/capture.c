#include "source/capture.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/log.h"
#include "decode/event_check.h"

#define MAGIC "profd capture 6\n"
#define EVENT_MAX_BYTES (128 * MIB)

struct Capture {
    FILE *file;
    const char *path;
    Buffer event;
};

static int open_with(const char *path, int flags, const char *mode, Capture **ret, Error *error)
{
    SCOPED(fd_close) int fd = open(path, flags | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_set(error, -errno, "cannot open the capture file %s: %m%s", path,
                         flags & O_CREAT ? "; name a new file in an existing directory" : "");
    AUTO(capture_free) Capture *capture = calloc(1, sizeof *capture);
    if (!capture || !(capture->file = fdopen(fd, mode)))
        return error_memory(error);
    (void)TAKE_FD(fd);
    capture->path = path;
    *ret = TAKE(capture);
    return 0;
}

int capture_create(const char *path, Capture **ret, Error *error)
{
    int r = open_with(path, O_WRONLY | O_CREAT | O_EXCL, "w", ret, error);
    if (r == 0)
        fputs(MAGIC, (*ret)->file);
    return r;
}

int capture_open(const char *path, Capture **ret, Error *error)
{
    AUTO(capture_free) Capture *capture = NULL;
    char magic[sizeof MAGIC - 1];
    int r = open_with(path, O_RDONLY, "r", &capture, error);
    if (r < 0)
        return r;
    if (fread(magic, sizeof magic, 1, capture->file) != 1 || memcmp(magic, MAGIC, sizeof magic) != 0)
        return error_set(error, -EBADMSG, "%s is not a capture of this version of profd; make one with --capture",
                         path);
    *ret = TAKE(capture);
    return 0;
}

static void give_up(Capture *capture)
{
    log_error("cannot write the capture file %s: %m; it ends here", capture->path);
    if (capture->file)
        fclose(TAKE(capture->file));
}

void capture_free(Capture *capture)
{
    if (!capture)
        return;
    if (capture->file && fclose(TAKE(capture->file)) != 0)
        give_up(capture);
    buffer_release(&capture->event);
    free(capture);
}

void capture_write(Capture *capture, const Event *event, int fd)
{
    if (!capture->file)
        return;
    SCOPED(buffer_release) Buffer content = {0}, whole = {0};
    if (event->kind == EVENT_IMAGE && fd >= 0) {
        ImageEvent image = *(const ImageEvent *)event;
        if (io_read_all(fd, EVENT_MAX_BYTES / 2, &content) < 0 || lseek(fd, 0, SEEK_SET) < 0)
            return give_up(capture);
        image.content_bytes = (uint32_t)content.size;
        event_append(&whole, &image, sizeof image, content.bytes, content.size);
        event = (const void *)whole.bytes;
    }
    if (!event || fwrite(event, event->size, 1, capture->file) != 1)
        give_up(capture);
}

static int open_binary(FileEvent *event, Binaries *binaries)
{
    const Binary *known = event->finding == FILE_ELF ? binaries_get(binaries, &event->id) : NULL;
    if (event->finding != FILE_ELF || (known && !binary_wants_file(known, false)))
        return -1;

    struct stat status;
    FileId id;
    event->pid = 0;
    SCOPED(fd_close) int fd = locate_in_root(0, event->path, &status);
    if (fd >= 0 && locate_identity(fd, &status, &id) == 0 && id.hash == event->id.hash)
        return TAKE_FD(fd);
    log_warning("%s is missing or has changed since the capture; stacks end there", event->path);
    return -1;
}

int capture_replay_next(Capture *capture, Tracker *tracker, Binaries *binaries, Error *error)
{
    Event header;
    size_t size = fread(&header, 1, sizeof header, capture->file);
    if (size == 0)
        return 0;

    buffer_clear(&capture->event);
    bool is_plausible = size == sizeof header && header.size >= sizeof header && header.size <= EVENT_MAX_BYTES;
    Event *event = is_plausible ? buffer_extend(&capture->event, header.size) : NULL;
    if (event) {
        *event = header;
        size += fread(event + 1, 1, header.size - sizeof header, capture->file);
    }
    if (!event || !event_is_valid(event, size))
        return error_set(error, -EBADMSG, "%s is damaged or cut off near byte %ld; what came before was replayed",
                         capture->path, ftell(capture->file) - (long)size);

    int fd = -1;
    if (event->kind == EVENT_FILE)
        fd = open_binary((FileEvent *)event, binaries);
    else if (event->kind == EVENT_IMAGE)
        fd = io_memory_file((ImageEvent *)event + 1, ((ImageEvent *)event)->content_bytes);
    tracker_feed(tracker, event, fd < 0 ? -1 : fd);
    return 1;
}
