#include "base/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>

static long file_system_of(int fd)
{
    struct statfs status;
    return fd >= 0 && fstatfs(fd, &status) == 0 ? status.f_type : 0;
}

bool cgroup_is_unified(int fd)
{
    return file_system_of(fd) == CGROUP2_SUPER_MAGIC;
}

bool cgroup_is_removed(int fd)
{
    return faccessat(fd, "cgroup.procs", F_OK, 0) < 0 && errno == ENOENT;
}

int cgroup_open(const char *path, Error *error)
{
    static const char *const roots[] = {"", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/"};
    bool is_v1 = false;
    for (size_t i = 0; i < COUNT_OF(roots) && *path; i++) {
        char full[PATH_MAX];
        snprintf(full, sizeof full, "%s%s", roots[i], path);
        SCOPED(fd_close) int fd = open(full, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (cgroup_is_unified(fd))
            return TAKE_FD(fd);
        is_v1 |= file_system_of(fd) == CGROUP_SUPER_MAGIC;
    }
    if (is_v1)
        return error_set(error, -EMEDIUMTYPE,
                         "'%s' is a cgroup v1 directory; name one of the v2 hierarchy (on a hybrid system it is "
                         "/sys/fs/cgroup/unified), or use --pid",
                         path);
    return error_set(error, -ENOENT,
                     "there is no cgroup '%s'; give a cgroup v2 path such as /system.slice/nginx.service (see the "
                     "line that starts with 0:: in /proc/PID/cgroup)",
                     path);
}
