#include "client/trace_folder.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/interner.h"
#include "base/io.h"
#include "base/text.h"

#define METADATA "metadata"
#define ARCHIVES "archives/"

#define MAX_DEPTH 32
#define MAX_ENTRIES 500000

typedef struct FolderIdentity {
    uint64_t device, inode;
} FolderIdentity;

typedef struct FolderListing {
    int fd;
    Buffer *paths;
    Interner seen; /* folders, since links may lead to one twice */
    size_t entries;
} FolderListing;

static int by_name(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

/* Without hidden ones. `path` is empty or ends in a slash. */
static int read_names(int folder_fd, const char *path, size_t most, StringArray *names)
{
    SCOPED(fd_close) int fd = openat(folder_fd, *path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(closedir) DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        return -errno;
    (void)TAKE_FD(fd);
    for (const struct dirent *entry; names->count <= most && (entry = readdir(directory));)
        if (*entry->d_name != '.' && strings_push(names, entry->d_name) < 0)
            return -ENOMEM;
    ARRAY_SORT(names, by_name);
    return names->count > most ? -E2BIG : 0;
}

static bool is_regular(int folder_fd, const char *path)
{
    struct stat status;
    return fstatat(folder_fd, path, &status, 0) == 0 && S_ISREG(status.st_mode);
}

static int explain(int code, const char *path, Error *error)
{
    if (code == -E2BIG)
        return error_set(error, code, "it has more than %d files or %d levels; name the folder of one session",
                         MAX_ENTRIES, MAX_DEPTH);
    return error_set(error, -EIO, "cannot read %s: %s", *path ? path : "it", strerror(-code));
}

static int list_below(FolderListing *listing, const char *folder, unsigned depth, Error *error)
{
    SCOPED(strings_release) StringArray names = {0}, below = {0};
    char path[PATH_MAX];
    if (depth > MAX_DEPTH)
        return explain(-E2BIG, folder, error);
    if (strlen(folder) + NAME_MAX + 2 > sizeof path)
        return explain(-ENAMETOOLONG, folder, error);
    int r = read_names(listing->fd, folder, MAX_ENTRIES - listing->entries, &names);
    if (r < 0)
        return r == -EACCES && string_ends_with(folder, "lost+found/") ? 0 : explain(r, folder, error);
    listing->entries += names.count;
    char *name_place = stpcpy(path, folder);
    stpcpy(name_place, METADATA);
    bool is_trace = is_regular(listing->fd, path);
    if (is_trace)
        buffer_append(listing->paths, path, strlen(path) + 1);
    ARRAY_EACH(name, &names) {
        struct stat status;
        char *end = stpcpy(name_place, *name);
        if (fstatat(listing->fd, path, &status, 0) < 0) {
            if (errno != ENOENT && errno != ELOOP)
                return explain(-errno, path, error);
        } else if (S_ISDIR(status.st_mode)) {
            stpcpy(end, "/");
            r = interner_add(&listing->seen, &(FolderIdentity){status.st_dev, status.st_ino}, sizeof(FolderIdentity),
                             &(uint32_t){0});
            if (r < 0 || (r > 0 && strings_push(&below, path) < 0))
                return error_memory(error);
        } else if (is_trace && S_ISREG(status.st_mode) && status.st_size && !string_equal(*name, METADATA))
            buffer_append(listing->paths, path, strlen(path) + 1);
    }
    ARRAY_EACH(inner, &below) {
        r = list_below(listing, *inner, depth + 1, error);
        if (r < 0)
            return r;
    }
    return listing->paths->failed ? error_memory(error) : 0;
}

static int list(const TraceFolder *folder, const char *path, Buffer *paths, Error *error)
{
    struct stat status;
    FolderListing listing = {folder->fd, paths, .seen = INTERNER_OF(FolderIdentity)};
    int r = fstat(folder->fd, &status) < 0
                ? -errno
                : interner_add(&listing.seen, &(FolderIdentity){status.st_dev, status.st_ino}, sizeof(FolderIdentity),
                               &(uint32_t){0});
    r = r < 0 ? explain(r, "", error) : list_below(&listing, path, 0, error);
    interner_release(&listing.seen);
    return r;
}

int trace_folder_list(const TraceFolder *folder, Buffer *paths, Error *error)
{
    return list(folder, "", paths, error);
}

/* LTTng gives a chunk the name START-END-ID there once it is complete. */
int trace_folder_list_chunk(TraceFolder *folder, Buffer *paths, Error *error)
{
    SCOPED(strings_release) StringArray names = {0};
    int r = read_names(folder->fd, ARCHIVES, MAX_ENTRIES, &names);
    if (r < 0)
        return r == -ENOENT ? 0 : explain(r, ARCHIVES, error);
    char path[sizeof ARCHIVES + NAME_MAX + 1];
    uint64_t first = UINT64_MAX, id;
    ARRAY_EACH(name, &names) {
        const char *dash = strrchr(*name, '-');
        if (dash && text_parse_number(dash + 1, folder->next_chunk, first - 1, &id) == 0) {
            snprintf(path, sizeof path, ARCHIVES "%s/", *name);
            if ((first = id) == folder->next_chunk)
                break;
        }
    }
    if (first == UINT64_MAX)
        return 0;
    folder->next_chunk = first + 1;
    int listed = list(folder, path, paths, error);
    return listed < 0 ? listed : 1;
}

/* It looks before it opens, since opening a device may do anything. */
int trace_folder_open(const TraceFolder *folder, const char *path)
{
    char metadata[PATH_MAX + sizeof METADATA];
    struct stat status;
    if (*path == '/' || *path == '.' || strstr(path, "/.") || strlen(path) >= PATH_MAX)
        return -EPERM;
    if (fstatat(folder->fd, path, &status, 0) < 0)
        return -errno;
    stpcpy(mempcpy(metadata, path, (size_t)(path_base(path) - path)), METADATA);
    if (!S_ISREG(status.st_mode) || !is_regular(folder->fd, metadata))
        return -EPERM;
    int fd = openat(folder->fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? -errno : fd;
}
