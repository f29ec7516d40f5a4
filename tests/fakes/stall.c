/*
 * Preloaded, it makes a slow step last as long as a test wants. STALL names a file. While that exists, the steps that
 * its text names wait: "bpf" is the loading of BPF programs, and any other text is opening a path that contains it. A
 * step that waits creates a file of the same name with ".reached" after it.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ORIGINAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static bool is_stalled(const char *file, const char *step)
{
    char text[256] = "";
    int fd = openat(AT_FDCWD, file, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    return size > 0 && strstr(step, text);
}

static void wait_if_stalled(const char *step)
{
    const char *file = getenv("STALL");
    if (!file || !is_stalled(file, step))
        return;
    char mark[PATH_MAX];
    snprintf(mark, sizeof mark, "%s.reached", file);
    close(openat(AT_FDCWD, mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    while (is_stalled(file, step))
        usleep(10000);
}

int bpf_object__load_skeleton(void *skeleton);

int bpf_object__load_skeleton(void *skeleton)
{
    wait_if_stalled("bpf");
    return ORIGINAL(bpf_object__load_skeleton)(skeleton);
}

static int open_with(const char *path, int flags, va_list arguments)
{
    bool has_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = has_mode ? va_arg(arguments, mode_t) : 0;
    wait_if_stalled(path);
    return openat(AT_FDCWD, path, flags, mode);
}

#define DEFINE_OPEN(name)                                                                                              \
    int name(const char *path, int flags, ...)                                                                         \
    {                                                                                                                  \
        va_list arguments;                                                                                             \
        va_start(arguments, flags);                                                                                    \
        int fd = open_with(path, flags, arguments);                                                                    \
        va_end(arguments);                                                                                             \
        return fd;                                                                                                     \
    }

DEFINE_OPEN(open)
DEFINE_OPEN(open64)
