#include "store/symbol_files.h"

#include <fcntl.h>

#include "base/io.h"
#include "store/layout.h"

#define ADDED_DIRECTORY "symbols"
#define PREFIX "build-"
#define SUFFIX ".names"
#define MAX_OPEN (4 * SYMBOL_FILES_MAX_ADDED)

bool build_id_is_valid(const char *text)
{
    size_t digits = strspn(text, "0123456789abcdef");
    return digits > 2 && digits <= 128 && !text[digits];
}

void symbol_files_directory(const char *store, bool is_added, char ret[PATH_MAX])
{
    snprintf(ret, PATH_MAX, "%s%c%s", store, store_is_one_file(store) ? '.' : '/',
             is_added ? ADDED_DIRECTORY : CACHE_DIRECTORY);
}

static bool is_symbol_file(const struct dirent *entry)
{
    return string_after(entry->d_name, PREFIX) && string_ends_with(entry->d_name, SUFFIX);
}

int symbol_file_keep(const char *directory, const char *build_id, int fd)
{
    char from[64], name[NAME_MAX];
    snprintf(from, sizeof from, "/proc/self/fd/%d", fd);
    snprintf(name, sizeof name, PREFIX "%s" SUFFIX, build_id);
    AUTO(closedir) DIR *listing = opendir(directory);
    if (!listing || fdatasync(fd) < 0)
        return -errno;
    size_t others = 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        others += is_symbol_file(entry) && !string_equal(entry->d_name, name);
    if (others >= SYMBOL_FILES_MAX_ADDED)
        return -EMLINK;
    unlinkat(dirfd(listing), ".new", 0);
    if (linkat(AT_FDCWD, from, dirfd(listing), ".new", AT_SYMLINK_FOLLOW) < 0)
        return -errno;
    if (renameat(dirfd(listing), ".new", dirfd(listing), name) < 0)
        return -errno;
    return 0;
}

static void open_directory(const char *store, bool is_added, SymbolFiles *symbol_files)
{
    char directory[PATH_MAX];
    symbol_files_directory(store, is_added, directory);
    AUTO(closedir) DIR *listing = opendir(directory);
    for (const struct dirent *entry; listing && symbol_files->count < MAX_OPEN && (entry = readdir(listing));) {
        if (!is_symbol_file(entry) || ARRAY_RESERVE(symbol_files, symbol_files->count + 1) < 0)
            continue;
        SCOPED(fd_close) int fd = openat(dirfd(listing), entry->d_name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        const char *id = entry->d_name + strlen(PREFIX);
        char *copy = fd < 0 ? NULL : strndup(id, strcspn(id, "."));
        if (copy)
            symbol_files->items[symbol_files->count++] = (SymbolFile){copy, TAKE_FD(fd), NULL};
    }
}

void symbol_files_open(const char *store, SymbolFiles *symbol_files)
{
    open_directory(store, true, symbol_files);
    open_directory(store, false, symbol_files);
}

void symbol_files_release(SymbolFiles *symbol_files)
{
    ARRAY_EACH(each, symbol_files) {
        free(each->build_id);
        fd_close(&each->fd);
        names_unref(each->names);
    }
    array_release(symbol_files);
}

const Names *symbol_files_find(SymbolFiles *symbol_files, const char *build_id)
{
    ARRAY_EACH(each, symbol_files)
        if (string_equal(each->build_id, build_id) && (each->names || names_open(each->fd, &each->names) == 0))
            return each->names;
    return NULL;
}
