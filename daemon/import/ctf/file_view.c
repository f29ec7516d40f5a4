#include "import/ctf/file_view.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <ucontext.h>

/* A signal's handler takes no context. */
static struct {
    const TraceOpener *opener;
    const StringArray *paths;
    int directory_fd; /* any real one, since opendir checks that. Nothing can be opened through it */
    size_t listed;
    int failure;
    const char *failed_path;
} view;

#define IS_DIRECTORY (-EISDIR)

/* The index of a path, IS_DIRECTORY or -ENOENT. */
static long find(const char *path)
{
    const char *rest = view.paths ? string_after(path, FILE_VIEW_PATH) : NULL;
    if (!rest || (*rest && *rest != '/'))
        return -ENOENT;
    rest += strspn(rest, "/");
    for (size_t i = 0; i < view.paths->count; i++)
        if (string_equal(rest, path_base(view.paths->items[i])))
            return (long)i;
    return *rest ? -ENOENT : IS_DIRECTORY;
}

static int open_file(const char *path)
{
    int fd = view.opener->open(path);
    if (fd < 0 && !view.failure) {
        view.failure = fd;
        view.failed_path = path;
    }
    return fd;
}

static long open_path(const char *path)
{
    long index = find(path);
    if (index != IS_DIRECTORY)
        return index < 0 ? index : open_file(view.paths->items[index]);
    view.listed = 0;
    int fd = fcntl(view.directory_fd, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

static long stat_path(const char *path, struct stat *status)
{
    SCOPED(fd_close)
    int fd = find(path) == IS_DIRECTORY ? fcntl(view.directory_fd, F_DUPFD_CLOEXEC, 0) : (int)open_path(path);
    if (fd < 0)
        return fd;
    return fstat(fd, status) < 0 ? -errno : 0;
}

static long list(char *room, size_t capacity)
{
    size_t size = 0;
    for (; view.paths && view.listed < view.paths->count; view.listed++) {
        const char *name = path_base(view.paths->items[view.listed]);
        size_t name_at = offsetof(struct dirent64, d_name), length = ALIGN_UP(name_at + strlen(name) + 1, 8);
        if (length > capacity - size)
            break;
        struct dirent64 entry = {view.listed + 1, (off64_t)view.listed + 1, (unsigned short)length, DT_REG, ""};
        stpcpy(mempcpy(room + size, &entry, name_at), name);
        size += length;
    }
    return (long)size;
}

static long answer(int call, void *const arguments[3])
{
    switch (call) {
    case SYS_openat:
        return open_path(arguments[1]);
    case SYS_newfstatat:
        return stat_path(arguments[1], arguments[2]);
    case SYS_getdents64:
        return list(arguments[1], (size_t)arguments[2]);
    case SYS_faccessat:
    case SYS_faccessat2:
        return find(arguments[1]) == -ENOENT ? -ENOENT : 0;
    case SYS_readlinkat:
        return find(arguments[1]) == -ENOENT ? -ENOENT : -EINVAL;
#ifdef SYS_access
    case SYS_access:
        return answer(SYS_faccessat, (void *[]){NULL, arguments[0], NULL});
    case SYS_readlink:
        return answer(SYS_readlinkat, (void *[]){NULL, arguments[0], NULL});
    case SYS_stat:
    case SYS_lstat:
        return stat_path(arguments[0], arguments[1]);
#endif
    default:
        return -EPERM;
    }
}

static void on_system_call(UNUSED int number, siginfo_t *info, void *context)
{
    int saved = errno;
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
#if defined(__x86_64__)
    greg_t *registers = machine->gregs;
    registers[REG_RAX] = answer(info->si_syscall, (void *[]){(void *)registers[REG_RDI], (void *)registers[REG_RSI],
                                                             (void *)registers[REG_RDX]});
#elif defined(__aarch64__)
    machine->regs[0] = (uint64_t)answer(
        info->si_syscall, (void *[]){(void *)machine->regs[0], (void *)machine->regs[1], (void *)machine->regs[2]});
#else
#error "the registers of a system call are not known for this architecture"
#endif
    errno = saved;
}

int file_view_prepare(void)
{
    struct sigaction action = {.sa_sigaction = on_system_call, .sa_flags = SA_SIGINFO};
    view.directory_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return view.directory_fd < 0 || sigaction(SIGSYS, &action, NULL) < 0 ? -errno : 0;
}

void file_view_show(const TraceOpener *opener, const StringArray *paths)
{
    view.opener = opener;
    view.paths = paths;
    view.failure = 0;
}

int file_view_check(Error *error)
{
    return view.failure ? error_set(error, -EIO, "cannot read %s: %s", view.failed_path, strerror(-view.failure)) : 0;
}
