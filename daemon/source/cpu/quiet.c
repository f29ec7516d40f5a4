#include "source/cpu/quiet.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cgroup.h"
#include "base/hash.h"
#include "base/io.h"

void quiet_cgroups_release(QuietCgroups *cgroups)
{
    fds_release(&cgroups->fds);
}

static uint64_t inode_of(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

static bool is_root(int fd)
{
    return faccessat(fd, "cgroup.type", F_OK, 0) < 0 && !cgroup_is_removed(fd);
}

/* Takes over `fd`. */
static int add(QuietCgroups *cgroups, int fd)
{
    uint64_t inode = inode_of(fd);
    cgroups->signature += hash_stable(&inode, sizeof inode, 0);
    int r = cgroups->fds.count < QUIET_MAX_CGROUPS ? ARRAY_PUSH(&cgroups->fds, fd) : -E2BIG;
    if (r < 0)
        close(fd);
    return r;
}

static int add_children(QuietCgroups *cgroups, int root_fd)
{
    cgroups->lacks_root = true;
    AUTO(closedir) DIR *root = fdopendir(openat(root_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    int r = root ? 0 : -errno;
    for (const struct dirent *entry; r == 0 && (entry = readdir(root));) {
        bool is_child =
            entry->d_type == DT_DIR && !string_equal(entry->d_name, ".") && !string_equal(entry->d_name, "..");
        int fd = is_child ? openat(root_fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
        r = fd < 0 ? 0 : add(cgroups, fd);
    }
    return r;
}

/* Whether one that is above it, or the same and before it in the list, has its tasks already. */
static bool is_covered(const IntArray *fds, size_t index)
{
    SCOPED(fd_close) int fd = fcntl(fds->items[index], F_DUPFD_CLOEXEC, 0);
    for (size_t others = index; cgroup_is_unified(fd); others = fds->count) {
        for (size_t i = 0; i < others; i++)
            if (inode_of(fds->items[i]) == inode_of(fd))
                return true;
        close(EXCHANGE(fd, openat(fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
    }
    return false;
}

static int add_copy(QuietCgroups *cgroups, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? -errno : add(cgroups, copy);
}

static int add_scope(QuietCgroups *cgroups, const IntArray *fds)
{
    for (size_t i = 0; i < fds->count; i++) {
        int fd = fds->items[i];
        if (cgroup_is_removed(fd) || is_covered(fds, i))
            continue;
        int r = is_root(fd) ? add_children(cgroups, fd) : add_copy(cgroups, fd);
        if (r < 0)
            return r;
    }
    return 0;
}

int quiet_cgroups_find(const Scope *scope, QuietCgroups *cgroups, Error *error)
{
    bool needs_root = scope->pids.count || !scope->cgroup_fds.count;
    SCOPED(fd_close) int root_fd = needs_root ? cgroup_open("/", error) : -1;
    if (needs_root && (root_fd < 0 || !is_root(root_fd)))
        return error_set(error, -ENOENT,
                         "quiet needs the root of the cgroup v2 hierarchy under /sys/fs/cgroup; mount it there, give "
                         "--cgroup, or turn quiet off");
    int r = needs_root ? add_children(cgroups, root_fd) : add_scope(cgroups, &scope->cgroup_fds);
    if (r == -E2BIG)
        return error_set(error, r, "quiet samples at most %d cgroups below the root; group them, or turn quiet off",
                         QUIET_MAX_CGROUPS);
    return r < 0 ? error_set(error, r, "quiet cannot list the cgroups: %m") : 0;
}
