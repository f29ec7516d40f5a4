#include "client/probed.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>

#include "base/io.h"
#include "base/libraries.h"
#include "base/pids.h"

#define MAX_PROCESSES 65536

typedef struct ProbedEntry {
    Profd__ProbedFile message;
    Words functions;
    struct stat status;
} ProbedEntry;

/* A file of a process, as that names it and as it can be opened from here. */
typedef struct Mapped {
    char *path, *link;
} Mapped;

typedef struct LibrarySearch {
    Probed *probed;
    size_t room;
    bool for_heap, for_ros;
    ARRAY(Mapped) mapped;
    StringArray directories; /* of libraries */
} LibrarySearch;

typedef enum FileNeed {
    NEED_NAMED,
    NEED_USED,    /* by the programs, unless it is a script */
    NEED_GUESSED, /* it may be left out */
} FileNeed;

bool sources_have(const Arguments *arguments, const char *name)
{
    return arguments->sources && strstr(arguments->sources, name);
}

void probed_release(Probed *probed)
{
    ARRAY_EACH(entry, &probed->entries) {
        free(entry->message.path);
        array_release(&entry->functions);
    }
    array_release(&probed->entries);
    array_release(&probed->files);
    fds_release(&probed->fds);
}

static void search_release(LibrarySearch *search)
{
    ARRAY_EACH(mapped, &search->mapped) {
        free(mapped->path);
        free(mapped->link);
    }
    array_release(&search->mapped);
    strings_release(&search->directories);
}

PRINTF(2, 3) static void add_matches(StringArray *paths, const char *format, ...)
{
    AUTO(free) char *pattern = NULL;
    va_list arguments;
    va_start(arguments, format);
    int r = vasprintf(&pattern, format, arguments);
    va_end(arguments);
    glob_t found = {0};
    if (r >= 0 && glob(pattern, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            strings_push(paths, found.gl_pathv[i]);
    globfree(&found);
}

/* Appends each path of a variable such as PATH, with `suffix`, if that exists. */
static void add_listed(StringArray *paths, const char *variable, const char *separators, const char *suffix)
{
    AUTO(free) char *list = strdup(getenv(variable) ?: "");
    char *rest = list, path[PATH_MAX];
    for (const char *each; (each = strsep(&rest, separators));)
        if (*each && snprintf(path, sizeof path, "%s%s", each, suffix) < PATH_MAX && access(path, F_OK) == 0)
            strings_push(paths, path);
}

static void add_pids_in(const StringArray *files, IdArray *pids)
{
    ARRAY_EACH(path, files) {
        SCOPED(buffer_release) Buffer text = {0};
        Error ignored;
        if (io_read_file(*path, 16 * MIB, &text) == 0 && text.size)
            pids_parse(buffer_text(&text), pids, &ignored);
    }
}

/* `pids` gets their descendants, and the members of the cgroups. */
static void list_processes(IdArray *pids, const IntArray *cgroup_fds, bool is_all)
{
    for (size_t i = 0; i < pids->count && i < MAX_PROCESSES; i++) {
        SCOPED(strings_release) StringArray children = {0};
        add_matches(&children, "/proc/%" PRIu32 "/task/*/children", pids->items[i]);
        add_pids_in(&children, pids);
    }
    SCOPED(strings_release) StringArray cgroups = {0}, members = {0}, everyone = {0};
    ARRAY_EACH(fd, cgroup_fds)
        add_matches(&cgroups, "/proc/self/fd/%d/", *fd);
    for (size_t i = 0; i < cgroups.count; i++) {
        add_matches(&members, "%scgroup.procs", cgroups.items[i]);
        add_matches(&cgroups, "%s*/", cgroups.items[i]);
    }
    add_pids_in(&members, pids);
    if (is_all)
        add_matches(&everyone, "/proc/[0-9]*");
    ARRAY_EACH(path, &everyone)
        (void)ARRAY_PUSH(pids, (uint32_t)strtoul(path_base(*path), NULL, 10));
}

static void add_mapped(LibrarySearch *search, uint32_t pid)
{
    char path[96];
    SCOPED(buffer_release) Buffer text = {0};
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/maps", pid);
    io_read_file(path, 64 * MIB, &text);
    for (char *rest = (char *)text.bytes, *line; (line = strsep(&rest, "\n"));) {
        char *after, *name = strchr(line, '/');
        unsigned long start = strtoul(line, &after, 16), end = *after ? strtoul(after + 1, &after, 16) : 0;
        if (!name || !string_after(after, " r-x"))
            continue;
        snprintf(path, sizeof path, "/proc/%" PRIu32 "/map_files/%lx-%lx", pid, start, end);
        if (ARRAY_RESERVE(&search->mapped, search->mapped.count + 1) == 0)
            search->mapped.items[search->mapped.count++] = (Mapped){strdup(name), strdup(path)};
    }
}

static void list_directories(StringArray *directories, const char *program)
{
    Dl_info library;
    add_listed(directories, "LD_LIBRARY_PATH", ":", "");
    add_listed(directories, "AMENT_PREFIX_PATH", ":", "/lib");
    if (dladdr(stdin, &library) && library.dli_fname)
        add_matches(directories, "%.*s", (int)(path_base(library.dli_fname) - library.dli_fname), library.dli_fname);
    if (program) {
        int length = (int)(path_base(program) - program);
        add_matches(directories, "%.*s.", length, program);
        add_matches(directories, "%.*s../lib", length, program);
    }
    add_matches(directories, "/opt/ros/*/lib");
    add_matches(directories, "/usr/local/lib");
    add_matches(directories, "/usr/lib");
}

/* Returns the file's place among the entries. `link` is what to open, and `path` what to call it. */
static int add_file(LibrarySearch *search, const char *path, const char *link, FileNeed need, Error *error)
{
    Probed *probed = search->probed;
    ProbedEntry entry = {.message = PROFD__PROBED_FILE__INIT};
    char magic[SELFMAG];
    SCOPED(fd_close) int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &entry.status) < 0)
        return need == NEED_NAMED ? error_set(error, -EIO, "cannot open %.200s: %s", path, strerror(errno)) : 0;
    if (!S_ISREG(entry.status.st_mode) || pread(fd, magic, SELFMAG, 0) != SELFMAG ||
        memcmp(magic, ELFMAG, SELFMAG) != 0)
        return need == NEED_NAMED
                   ? error_set(error, -ENOEXEC, "%.200s is no ELF file; name a compiled program or a library", path)
                   : 0;
    ARRAY_EACH(known, &probed->entries)
        if (library_is_same(&known->status, &entry.status))
            return (int)(known - probed->entries.items);
    if (probed->entries.count == search->room)
        return need == NEED_GUESSED
                   ? 0
                   : error_set(error, -EINVAL, "there is no room for %.200s: a recording takes %d files and cgroups",
                               path, IO_MAX_FDS - 1);

    entry.message.is_guess = need == NEED_GUESSED;
    if (ARRAY_RESERVE(&probed->entries, probed->entries.count + 1) < 0 || ARRAY_PUSH(&probed->fds, TAKE_FD(fd)) < 0)
        return error_memory(error);
    char *resolved = path == link ? realpath(path, NULL) : NULL;
    entry.message.path = resolved ?: strdup(path);
    if (!entry.message.path)
        return error_memory(error);
    probed->entries.items[probed->entries.count] = entry;
    return (int)probed->entries.count++;
}

/* As a shell would find it. NULL if it is nowhere. */
static char *find_program(const char *name)
{
    SCOPED(strings_release) StringArray found = {0};
    char suffix[PATH_MAX];
    snprintf(suffix, sizeof suffix, "/%s", name);
    if (strchr(name, '/'))
        return realpath(name, NULL);
    add_listed(&found, "PATH", ":", suffix);
    ARRAY_EACH(path, &found)
        if (access(*path, X_OK) == 0)
            return realpath(*path, NULL);
    return NULL;
}

static int add_named(LibrarySearch *search, const char *name, Error *error)
{
    if (strchr(name, '/') || access(name, F_OK) == 0)
        return add_file(search, name, name, NEED_NAMED, error);
    ARRAY_EACH(mapped, &search->mapped)
        if (mapped->path && mapped->link && string_equal(path_base(mapped->path), name))
            return add_file(search, mapped->path, mapped->link, NEED_NAMED, error);
    AUTO(free) char *program = find_program(name);
    if (program)
        return add_file(search, program, program, NEED_NAMED, error);
    char path[PATH_MAX];
    ARRAY_EACH(directory, &search->directories)
        if (snprintf(path, sizeof path, "%s/%s", *directory, name) < PATH_MAX && access(path, F_OK) == 0)
            return add_file(search, path, path, NEED_NAMED, error);
    return error_set(error, -ENOENT, "there is no program or library %.200s; give its path", name);
}

static int add_span(LibrarySearch *search, char *word, Error *error)
{
    char *colon = strchr(word, ':');
    if (!colon || colon == word || !colon[1] || colon[1] == ':')
        return error_set(error, -EINVAL, "--span: '%.80s' is not FILE:FUNCTION, as in ./server:handle_request", word);
    *colon = '\0';
    int index = add_named(search, word, error);
    if (index < 0)
        return index;
    return ARRAY_PUSH(&search->probed->entries.items[index].functions, colon + 1) < 0 ? error_memory(error) : 0;
}

static int add_used(LibrarySearch *search, const char *program, const IdArray *pids, Error *error)
{
    int r = program ? add_file(search, program, program, NEED_USED, error) : 0;
    ARRAY_EACH(pid, pids) {
        char link[64], path[PATH_MAX] = "";
        snprintf(link, sizeof link, "/proc/%" PRIu32 "/exe", *pid);
        if (r >= 0 && readlink(link, path, sizeof path - 1) > 0)
            r = add_file(search, path, link, NEED_GUESSED, error);
    }
    return r;
}

static int add_libraries(LibrarySearch *search, Error *error)
{
    int r = 0;
    ARRAY_EACH(mapped, &search->mapped)
        if (r >= 0 && mapped->path && mapped->link &&
            library_is_probed(mapped->path, search->for_heap, search->for_ros))
            r = add_file(search, mapped->path, mapped->link, NEED_GUESSED, error);

    SCOPED(strings_release) StringArray paths = {0};
    if (search->for_heap)
        add_listed(&paths, "LD_PRELOAD", ": ", "");
    size_t preloaded = paths.count;
    ARRAY_EACH(directory, &search->directories)
        if (search->for_heap || search->for_ros)
            add_matches(&paths, "%s/l[id]*.so*", *directory);
    for (size_t i = 0; i < paths.count && r >= 0; i++)
        if (i < preloaded || library_is_probed(paths.items[i], search->for_heap, search->for_ros))
            r = add_file(search, paths.items[i], paths.items[i], NEED_GUESSED, error);
    return r;
}

int probed_find(const Arguments *arguments, const IdArray *pids, const IntArray *cgroup_fds, Probed *probed,
                Error *error)
{
    SCOPED(search_release)
    LibrarySearch search = {probed, IO_MAX_FDS - 1 - MINIMUM(cgroup_fds->count, IO_MAX_FDS - 1),
                            sources_have(arguments, "heap"), .for_ros = sources_have(arguments, "ros2")};
    if (!search.for_heap && !search.for_ros && !sources_have(arguments, "spans") && !arguments->spans.count &&
        !arguments->probes.count)
        return 0;
    SCOPED(array_release) IdArray running = {0};
    AUTO(free) char *program = arguments->program && *arguments->program ? find_program(*arguments->program) : NULL;
    if (ARRAY_APPEND(&running, pids) < 0)
        return error_memory(error);
    list_processes(&running, cgroup_fds, arguments->all);
    ARRAY_EACH(pid, &running)
        add_mapped(&search, *pid);
    list_directories(&search.directories, program);

    int r = 0;
    for (size_t i = 0; i < arguments->spans.count && r >= 0; i++)
        r = add_span(&search, arguments->spans.items[i], error);
    for (size_t i = 0; i < arguments->probes.count && r >= 0; i++)
        r = add_named(&search, arguments->probes.items[i], error);
    if (r < 0)
        return r;
    r = add_used(&search, program, pids, error);
    if (r < 0)
        return r;
    r = add_libraries(&search, error);
    if (r < 0)
        return r;
    if (!arguments->all) {
        r = add_used(&search, NULL, &running, error);
        if (r < 0)
            return r;
    }
    ARRAY_EACH(entry, &probed->entries) {
        entry->message.functions = entry->functions.items;
        entry->message.n_functions = entry->functions.count;
        if (ARRAY_PUSH(&probed->files, &entry->message) < 0)
            return error_memory(error);
    }
    return 0;
}
