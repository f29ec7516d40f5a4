#include "client/output_target.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>

#include "base/ownership.h"
#include "schema/segment.h"

/* SQLite's header starts with this text and its NUL, and has the application's id as a big-endian number. */
#define SQLITE_MAGIC "SQLite format 3"
#define SQLITE_APPLICATION_ID_AT 68

/* As in the kernel. */
#define MAX_LINKS 40

static bool is_segment(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;

    SCOPED(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    /* Segments are private, but whoever may write to the directory can still replace one. */
    if (fd < 0)
        return string_ends_with(path, ".db");

    char header[SQLITE_APPLICATION_ID_AT + sizeof(uint32_t)];
    if (read(fd, header, sizeof header) != sizeof header || memcmp(header, SQLITE_MAGIC, sizeof SQLITE_MAGIC) != 0)
        return false;
    uint32_t id;
    memcpy(&id, header + SQLITE_APPLICATION_ID_AT, sizeof id);
    return ntohl(id) == SEGMENT_APPLICATION_ID;
}

/* SQLite would take anything of such a name for the segment's log, and the log holds the latest data. */
static bool is_log_of_segment(const char *path)
{
    static const char *const endings[] = {"-wal", "-shm", "-journal"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (!string_ends_with(path, endings[i]))
            continue;
        char segment[PATH_MAX];
        snprintf(segment, sizeof segment, "%.*s", (int)(strlen(path) - strlen(endings[i])), path);
        return is_segment(segment);
    }
    return false;
}

static bool is_same_file(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool directory_has(const char *directory, const char *name)
{
    SCOPED(fd_close) int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && faccessat(fd, name, F_OK, 0) == 0;
}

/* The service does not tell where its store is, so that is known by what a collecting profd leaves in it. */
static bool has_name_that_store_uses(const char *path, const char *db)
{
    const char *name = path_base(path);
    if (!string_ends_with(name, ".db") && !string_equal(name, "lock") && !string_equal(name, "push-cursor"))
        return false;

    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *directory = dirname(copy);
    if (db && is_same_file(directory, db))
        return true;
    return directory_has(directory, "lock") && directory_has(directory, "cache");
}

static bool is_part_of_store(const char *path, const char *db)
{
    if (db && is_same_file(path, db))
        return true;
    return is_segment(path) || is_log_of_segment(path) || has_name_that_store_uses(path, db);
}

static bool is_inherited(const char *path)
{
    return string_after(path, "/dev/std") || string_after(path, "/dev/fd/") || string_after(path, "/proc/self/fd/");
}

/* Replaces the path of a link with that of its target. */
static int follow_link(char path[PATH_MAX])
{
    char target[PATH_MAX];
    ssize_t size = readlink(path, target, sizeof target - 1);
    if (size < 0)
        return -errno;
    target[size] = '\0';

    size_t kept = 0;
    if (*target != '/')
        kept = (size_t)(path_base(path) - path);
    if (kept + (size_t)size >= PATH_MAX)
        return -ENAMETOOLONG;
    memcpy(path + kept, target, (size_t)size + 1);
    return 0;
}

/* Follows the links at the end of `path`. The kernel guards these only in sticky directories, and only if told to. */
static int resolve_trusted(char path[PATH_MAX], Error *error)
{
    for (int links = 0; links < MAX_LINKS && !is_inherited(path); links++) {
        struct stat status;
        if (lstat(path, &status) < 0)
            return 0;

        bool redirects = S_ISLNK(status.st_mode) || S_ISFIFO(status.st_mode);
        if (redirects && !owner_is_trusted(status.st_uid))
            return error_set(error, -EPERM,
                             "%s is a link or a pipe of another user, who would choose where the answer goes; "
                             "remove it, or choose another name with -o",
                             path);
        if (!S_ISLNK(status.st_mode))
            return 0;

        int r = follow_link(path);
        if (r < 0)
            return error_set(error, r, "cannot follow the link %s: %m", path);
    }
    return 0;
}

/* Another user's link or pipe that has appeared since the links were followed is replaced, and not opened. */
static OutputKind kind_of(const char *path, struct stat *ret_status)
{
    if (is_inherited(path))
        return OUTPUT_STREAM;
    if (lstat(path, ret_status) < 0)
        return OUTPUT_NEW_FILE;

    bool is_trusted = owner_is_trusted(ret_status->st_uid);
    if (S_ISREG(ret_status->st_mode) && is_trusted)
        return OUTPUT_OWN_FILE;
    /* Only root can make a device, though a terminal belongs to its user. */
    if (is_trusted || S_ISCHR(ret_status->st_mode) || S_ISDIR(ret_status->st_mode))
        return OUTPUT_STREAM;
    return OUTPUT_FOREIGN_FILE;
}

int output_target_inspect(const char *path, const char *db, OutputTarget *ret, Error *error)
{
    if (strlen(path) >= sizeof ret->path)
        return error_set(error, -ENAMETOOLONG, "cannot write %.200s: %m", path);
    snprintf(ret->path, sizeof ret->path, "%s", path);
    int r = resolve_trusted(ret->path, error);
    if (r < 0)
        return r;

    if (is_part_of_store(ret->path, db))
        return error_set(error, -EINVAL, "%s is part of a store, which -o would destroy; choose another name", path);
    ret->kind = kind_of(ret->path, &ret->status);
    return 0;
}

int output_target_check_stdout(Error *error)
{
    if (is_segment("/proc/self/fd/1"))
        return error_set(error, -EINVAL,
                         "standard output is a store, which the answer would damage; send it elsewhere");
    return 0;
}
