#include "base/io.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

typedef union FdControl {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(IO_MAX_FDS * sizeof(int))];
} FdControl;

int io_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));
        if (written < 0)
            return -errno;
        done += (size_t)written;
    }
    return 0;
}

int io_read_all(int fd, size_t limit, Buffer *into)
{
    char block[16384];
    for (size_t total = 0;;) {
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, block, sizeof block));
        if (size < 0)
            return -errno;
        if (size == 0)
            return into->failed ? -ENOMEM : 0;
        total += (size_t)size;
        if (total > limit)
            return -EFBIG;
        buffer_append(into, block, (size_t)size);
    }
}

int io_read_file(const char *path, size_t limit, Buffer *into)
{
    SCOPED(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : io_read_all(fd, limit, into);
}

static int reopen(int fd, int flags)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int reopened = open(path, flags | O_CLOEXEC);
    return reopened < 0 ? -errno : reopened;
}

int io_open_handle(int fd)
{
    return reopen(fd, O_PATH);
}

/* O_NONBLOCK keeps a lease from holding it up. */
int io_read_handle(int handle)
{
    return reopen(handle, O_RDONLY | O_NONBLOCK);
}

bool io_is_handle(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && flags & O_PATH;
}

int io_keep_file(int fd)
{
    struct stat status;
    bool is_whole_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0;
    /* Whoever opened it may have had rights that this process lacks. */
    SCOPED(fd_close) int calibration = is_whole_file ? io_read_handle(fd) : -1;
    if (calibration >= 0)
        return io_open_handle(fd);
    int duplicate = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return duplicate < 0 ? -errno : duplicate;
}

int io_memory_file(const void *bytes, size_t size)
{
    SCOPED(fd_close) int fd = memfd_create("profd", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    int r = io_write_all(fd, bytes, size);
    if (r < 0)
        return r;
    return lseek(fd, 0, SEEK_SET) < 0 ? -errno : TAKE_FD(fd);
}

int io_map_file(int fd, const void **ret_bytes, size_t *ret_size)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return -errno;
    *ret_bytes = bytes;
    *ret_size = (size_t)status.st_size;
    return 0;
}

int io_map_copy(const void *bytes, size_t size, const void **ret_bytes)
{
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return -errno;
    *ret_bytes = memcpy(copy, bytes, size);
    return 0;
}

ssize_t io_send(int socket, const void *bytes, size_t size, const IntArray *fds)
{
    FdControl control = {0};
    struct iovec part = {(void *)bytes, size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fds && fds->count) {
        if (fds->count > IO_MAX_FDS)
            return -ETOOMANYREFS;
        size_t length = fds->count * sizeof(int);
        control.header =
            (struct cmsghdr){.cmsg_len = CMSG_LEN(length), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), fds->items, length);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(length);
    }
    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
    return sent < 0 ? -errno : sent;
}

ssize_t io_receive(int socket, void *bytes, size_t size, IntArray *fds)
{
    FdControl control;
    struct iovec part = {bytes, size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fds) {
        if (ARRAY_RESERVE(fds, fds->count + IO_MAX_FDS) < 0)
            return -ENOMEM;
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (received < 0)
        return -errno;

    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (fds && header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        size_t length = header->cmsg_len - CMSG_LEN(0);
        memcpy(fds->items + fds->count, CMSG_DATA(header), length);
        fds->count += length / sizeof(int);
    }
    return received;
}

int io_socket_address(const char *path, struct sockaddr_un *ret)
{
    if (strlen(path) >= sizeof ret->sun_path)
        return -ENAMETOOLONG;
    *ret = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(ret->sun_path, path, strlen(path) + 1);
    return 0;
}

int io_make_directory(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT || !*path)
        return -errno;

    AUTO(free) char *copy = strdup(path);
    int r = copy ? io_make_directory(dirname(copy), 0755) : -ENOMEM;
    if (r < 0)
        return r;
    return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : -errno;
}

bool io_signal_is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

int io_find_program(const char *name, const char *installed_directory, char **ret_path)
{
    AUTO(free) char *self = realpath("/proc/self/exe", NULL);
    const char *directories[] = {self ? dirname(self) : installed_directory, installed_directory};
    for (size_t i = 0; i < COUNT_OF(directories); i++) {
        char *path;
        if (asprintf(&path, "%s/%s", directories[i], name) < 0)
            return -ENOMEM;
        if (access(path, X_OK) == 0) {
            *ret_path = path;
            return 0;
        }
        free(path);
    }
    return -ENOENT;
}
