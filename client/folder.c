#include "client/folder.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/proto.h"
#include "base/text.h"
#include "schema/wire.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static int failed(const Folder *folder, int code, Error *error)
{
    return error_set(error, -EIO, "cannot write to the folder %s: %s", folder->path, strerror(-code));
}

int folder_open(const char *path, Folder *folder, Error *error)
{
    *folder = FOLDER_CLOSED;
    folder->path = path;
    folder->is_new = access(path, F_OK) < 0;
    int r = io_make_directory(path, 0777);
    if (r < 0)
        return failed(folder, r, error);
    AUTO(free) char *staging = NULL;
    if ((folder->fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        asprintf(&staging, "%s/.profctl-XXXXXX", path) < 0 || !mkdtemp(staging))
        return failed(folder, -errno, error);
    folder->staging = TAKE(staging);
    folder->staging_fd = openat(folder->fd, path_base(folder->staging), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return folder->staging_fd < 0 ? failed(folder, -errno, error) : 0;
}

/* The worker has read what others wrote, so it gets no file but those of the format. */
static bool is_fair_name(const char *name)
{
    return (string_after(name, "callback_") || string_after(name, "mem_") ||
            string_equal(name, "memory_usage_metadata.csv")) &&
           string_ends_with(name, ".csv") && !name[strspn(name, NAME_LETTERS)] && strlen(name) <= NAME_MAX;
}

static int make_file(Folder *folder, const Profd__FileToWrite *wanted, Error *error)
{
    ShortText shown;
    text_clean(wanted ? wanted->name : "", shown.text, sizeof shown.text);
    if (!wanted || !is_fair_name(wanted->name))
        return error_set(error, -EBADMSG, "profd asked for the file '%s', which is none of this format's", shown.text);
    if (strings_push(&folder->names, wanted->name) < 0)
        return error_memory(error);
    int fd = openat(folder->staging_fd, wanted->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return fd < 0 ? failed(folder, -errno, error) : fd;
}

int folder_serve(Folder *folder, int socket_fd, int link_fd, Error *error)
{
    struct pollfd ends[] = {{link_fd, POLLIN, 0}, {socket_fd, POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(ends, COUNT_OF(ends), -1)) > 0 && !ends[0].revents) {
        uint8_t packet[2 * NAME_MAX];
        ssize_t size = io_receive(socket_fd, packet, sizeof packet, NULL);
        if (size <= 0)
            break;
        AUTO(proto_free) Profd__FileToWrite *wanted = profd__file_to_write__unpack(NULL, (size_t)size, packet);
        SCOPED(fd_close) int fd = make_file(folder, wanted, error);
        ssize_t sent = io_send(socket_fd, "", 1, &(IntArray){&fd, fd >= 0, 0});
        if (fd < 0)
            return fd;
        if (sent < 0 && sent != -EPIPE)
            return error_set(error, -EIO, "cannot hand a file to profd: %s", strerror((int)-sent));
    }
    return 0;
}

/* The list of the others is asked for first, and so appears last. */
int folder_commit(Folder *folder, Error *error)
{
    for (StringArray *names = &folder->names; names->count; free(names->items[--names->count])) {
        const char *name = names->items[names->count - 1];
        if (renameat(folder->staging_fd, name, folder->fd, name) < 0)
            return error_set(error, -EIO, "cannot write %s/%s: %s", folder->path, name, strerror(errno));
    }
    folder->is_new = false;
    return 0;
}

void folder_close(Folder *folder)
{
    ARRAY_EACH(name, &folder->names)
        unlinkat(folder->staging_fd, *name, 0);
    if (folder->staging)
        unlinkat(folder->fd, path_base(folder->staging), AT_REMOVEDIR);
    if (folder->is_new)
        rmdir(folder->path);
    strings_release(&folder->names);
    free(TAKE(folder->staging));
    fd_close(&folder->staging_fd);
    fd_close(&folder->fd);
}
