/* A mark's time of modification is the segment's time of change, which any write to that or any copy over it moves. */
#include "store/damage.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "store/layout.h"

int damage_mark(const char *path)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s" DAMAGE_MARK_ENDING, path);
    struct stat segment;
    if (stat(path, &segment) < 0)
        return -errno;
    SCOPED(fd_close) int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    return fd < 0 || futimens(fd, (struct timespec[]){segment.st_ctim, segment.st_ctim}) < 0 ? -errno : 0;
}

bool damage_is_marked(const char *path)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s" DAMAGE_MARK_ENDING, path);
    struct stat mark, segment;
    return stat(name, &mark) == 0 && stat(path, &segment) == 0 && mark.st_mtim.tv_sec == segment.st_ctim.tv_sec &&
           mark.st_mtim.tv_nsec == segment.st_ctim.tv_nsec;
}

int damage_list_problems(const char *directory, StringArray *problems)
{
    SCOPED(strings_release) StringArray paths = {0};
    store_list(directory, HISTORY_PREFIX, &paths);
    ARRAY_EACH(path, &paths) {
        Error problem;
        error_format(&problem, 0, "%s is damaged, and was set aside; restore it from a copy, or delete it", *path);
        if (damage_is_marked(*path) && strings_push(problems, problem.message) < 0)
            return -ENOMEM;
    }
    return 0;
}
