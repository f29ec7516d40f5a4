/*
 * hung_mount SOURCE MOUNTPOINT: shows the files of one directory through FUSE, and hangs when it is told to. Run it
 * under unshare -m. Each line of its input names the requests that it leaves unanswered from then on:
 *
 *     all, read, flush     by their kind
 *     worker               those of profd-worker
 *     none                 it also answers those that it has held
 *
 * It prints "ok" when it has mounted and after each line, and "held" for each request that it holds. It exits at the
 * end of its input, which aborts the mount and so frees whoever waits for it.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAX_HELD 4096
#define MAX_READ_BYTES (128 * 1024)
#define CACHE_SECONDS 3600

/* A file's node id is its descriptor, which is never that of the root. */
static int fuse_fd, source_fd;
static char mode[16] = "none";
static struct fuse_in_header *held[MAX_HELD];
static size_t held_count;

static void reply(const struct fuse_in_header *request, int error, const void *body, size_t size)
{
    struct fuse_out_header header = {(uint32_t)(sizeof header + size), -error, request->unique};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body, size}};
    if (writev(fuse_fd, parts, 2) < 0 && errno != ENOENT)
        err(1, "reply");
}

static struct fuse_attr attributes_of(uint64_t node)
{
    struct stat status;
    if (fstat(node == FUSE_ROOT_ID ? source_fd : (int)node, &status) < 0)
        err(1, "fstat");
    return (struct fuse_attr){.ino = node, .size = (uint64_t)status.st_size, .mode = status.st_mode, .nlink = 1};
}

static void look_up(const struct fuse_in_header *request)
{
    int fd = openat(source_fd, (const char *)(request + 1), O_RDONLY);
    if (fd < 0)
        return reply(request, errno, NULL, 0);
    struct fuse_entry_out entry = {.nodeid = (uint64_t)fd,
                                   .entry_valid = CACHE_SECONDS,
                                   .attr_valid = CACHE_SECONDS,
                                   .attr = attributes_of((uint64_t)fd)};
    reply(request, 0, &entry, sizeof entry);
}

static void read_file(const struct fuse_in_header *request)
{
    static char bytes[MAX_READ_BYTES];
    const struct fuse_read_in *wanted = (const void *)(request + 1);
    ssize_t size = pread((int)request->nodeid, bytes, wanted->size, (off_t)wanted->offset);
    if (size < 0)
        err(1, "pread");
    reply(request, 0, bytes, (size_t)size);
}

static void serve(const struct fuse_in_header *request)
{
    struct fuse_init_out init = {.major = FUSE_KERNEL_VERSION, .minor = 31, .max_write = 4096};
    struct fuse_attr_out attributes = {.attr_valid = CACHE_SECONDS};
    struct fuse_open_out opened = {.open_flags = FOPEN_KEEP_CACHE};
    switch (request->opcode) {
    case FUSE_INIT:
        return reply(request, 0, &init, sizeof init);
    case FUSE_LOOKUP:
        return look_up(request);
    case FUSE_GETATTR:
        attributes.attr = attributes_of(request->nodeid);
        return reply(request, 0, &attributes, sizeof attributes);
    case FUSE_OPEN:
        return reply(request, 0, &opened, sizeof opened);
    case FUSE_READ:
        return read_file(request);
    case FUSE_FLUSH:
    case FUSE_RELEASE:
        return reply(request, 0, NULL, 0);
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        return;
    default:
        return reply(request, ENOSYS, NULL, 0);
    }
}

static bool is_worker(uint32_t pid)
{
    char path[64], name[32] = "";
    snprintf(path, sizeof path, "/proc/%u/comm", pid);
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    bool is_read = fgets(name, sizeof name, file);
    fclose(file);
    return is_read && strcmp(name, "profd-worker\n") == 0;
}

static bool is_to_hang(const struct fuse_in_header *request)
{
    if (strcmp(mode, "read") == 0)
        return request->opcode == FUSE_READ;
    if (strcmp(mode, "flush") == 0)
        return request->opcode == FUSE_FLUSH;
    if (strcmp(mode, "worker") == 0)
        return is_worker(request->pid);
    return strcmp(mode, "all") == 0;
}

static void take_request(void)
{
    static uint64_t words[FUSE_MIN_READ_BUFFER];
    ssize_t size = read(fuse_fd, words, sizeof words);
    if (size < 0)
        return;
    if (!is_to_hang((const void *)words))
        return serve((const void *)words);
    struct fuse_in_header *copy = malloc((size_t)size);
    if (!copy || held_count == MAX_HELD)
        errx(1, "too many requests");
    held[held_count++] = memcpy(copy, words, (size_t)size);
    puts("held");
}

static void take_command(void)
{
    if (scanf("%15s", mode) != 1)
        exit(0);
    if (strcmp(mode, "none") == 0) {
        for (size_t i = 0; i < held_count; i++) {
            serve(held[i]);
            free(held[i]);
        }
        held_count = 0;
    }
    puts("ok");
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: hung_mount SOURCE MOUNTPOINT");
    source_fd = open(argv[1], O_RDONLY | O_DIRECTORY);
    fuse_fd = open("/dev/fuse", O_RDWR | O_NONBLOCK);
    char options[128];
    snprintf(options, sizeof options, "fd=%d,rootmode=%o,user_id=0,group_id=0,allow_other", fuse_fd, S_IFDIR);
    if (source_fd < 0 || fuse_fd < 0 || mount("hung", argv[2], "fuse", MS_RDONLY, options) < 0)
        err(1, "cannot mount");
    setlinebuf(stdout);
    puts("ok");

    for (;;) {
        struct pollfd ready[] = {{STDIN_FILENO, POLLIN, 0}, {fuse_fd, POLLIN, 0}};
        poll(ready, 2, -1);
        if (ready[0].revents)
            take_command();
        if (ready[1].revents)
            take_request();
    }
}
