/*
 * Preloaded, it makes calls fail. MISHAP is "PROGRAM KIND FIRST COUNT FILE": in that program, COUNT calls of that kind
 * fail from number FIRST on, counted from when FILE exists and only while it does. At each failure, and at the exit, a
 * line with the number of calls so far is appended to FILE.
 *
 * The kinds are those below. Nothing is really synced, since no test cuts the power.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    WRITES = 1,
    SYNCS = 2,
    RENAMES = 4,
    ALLOCATIONS = 8
};

static const struct Kind {
    const char *name;
    unsigned calls;
    int code; /* 0 for SIGKILL */
} kinds[] =
    {
        {"kill", WRITES | SYNCS | RENAMES, 0},
        {"write", WRITES | RENAMES, EIO},
        {"full", WRITES, ENOSPC},
        {"read-only", WRITES | RENAMES, EROFS},
        {"sync", SYNCS, EIO},
        {"memory", ALLOCATIONS, ENOMEM},
},
  *kind;

static unsigned long first, count;
static _Atomic unsigned long calls;
static char file[PATH_MAX];

static void tell(const char *what, unsigned long number)
{
    char line[64];
    int fd = open(file, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return;
    syscall(SYS_write, fd, line, snprintf(line, sizeof line, "%s %lu\n", what, number));
    close(fd);
}

__attribute__((constructor)) static void begin(void)
{
    char *state, *program = strtok_r(strdupa(getenv("MISHAP") ?: ""), " ", &state);
    if (!program || strcmp(program, program_invocation_short_name) != 0)
        return;
    const char *name = strtok_r(NULL, " ", &state);
    first = strtoul(state, &state, 10);
    count = strtoul(state, &state, 10);
    snprintf(file, sizeof file, "%s", state + 1);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        kind = strcmp(kinds[i].name, name) == 0 ? &kinds[i] : kind;
}

__attribute__((destructor)) static void end(void)
{
    if (kind)
        tell("calls", calls);
}

static bool is_due(unsigned call)
{
    if (!kind || !(kind->calls & call))
        return false;
    int saved = errno;
    bool is_on = access(file, F_OK) == 0;
    errno = saved;
    unsigned long number = is_on ? calls++ : 0;
    if (!is_on || number < first || number - first >= count)
        return false;
    tell("failed", number);
    return true;
}

static int fail(void)
{
    if (!kind->code)
        raise(SIGKILL);
    errno = kind->code;
    return -1;
}

/* A write that fails is torn. */
ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t offset)
{
    bool fails = is_due(WRITES);
    ssize_t written = syscall(SYS_pwrite64, fd, bytes, fails ? size / 2 : size, offset);
    return fails ? fail() : written;
}

int ftruncate64(int fd, off64_t size)
{
    return is_due(WRITES) ? fail() : (int)syscall(SYS_ftruncate, fd, size);
}

int fsync(int fd)
{
    (void)fd;
    return is_due(SYNCS) ? fail() : 0;
}

int fdatasync(int fd)
{
    return fsync(fd);
}

int unlink(const char *path)
{
    return is_due(RENAMES) ? fail() : unlinkat(AT_FDCWD, path, 0);
}

int renameat2(int from_fd, const char *from, int to_fd, const char *to, unsigned flags)
{
    return is_due(RENAMES) ? fail() : (int)syscall(SYS_renameat2, from_fd, from, to_fd, to, flags);
}

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t items, size_t size);
void *__libc_realloc(void *memory, size_t size);

static _Thread_local bool is_spared;

/* The C library's own name service aborts or crashes for want of memory. */
struct passwd *getpwnam(const char *name)
{
    is_spared = true;
    struct passwd *user = ((__typeof__(getpwnam) *)dlsym(RTLD_NEXT, "getpwnam"))(name);
    is_spared = false;
    return user;
}

static bool has_memory(void)
{
    return is_spared || !is_due(ALLOCATIONS) || fail() == 0;
}

void *malloc(size_t size)
{
    return has_memory() ? __libc_malloc(size) : NULL;
}

void *calloc(size_t items, size_t size)
{
    return has_memory() ? __libc_calloc(items, size) : NULL;
}

void *realloc(void *memory, size_t size)
{
    return has_memory() ? __libc_realloc(memory, size) : NULL;
}
