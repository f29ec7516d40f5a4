#include "process/debug_search.h"

#include <limits.h>
#include <stdarg.h>
#include <sys/socket.h>

#include "base/io.h"
#include "process/locate.h"

#define BY_ID "%s/.build-id/%.2s/%s.debug"

typedef struct Search {
    Task task;
    DebugSearch search;
    JobQuestion question;
    char directory[PATH_MAX]; /* the binary's */
    int answer_fd;
    IntArray found;
} Search;

/*
 * The question comes from a file that any user may have written, so it must not get the worker a secret. What lies in
 * a debug directory of the operator's choosing is meant for this.
 */
static void try_root(Search *search, uint32_t task, const char *path, bool is_trusted)
{
    struct stat status;
    SCOPED(fd_close) int fd = search->found.count < IO_MAX_FDS ? locate_in_root(task, path, &status) : -1;
    if (fd >= 0 && (is_trusted || status.st_mode & S_IROTH || status.st_uid == search->search.owner) &&
        ARRAY_PUSH(&search->found, fd) == 0)
        (void)TAKE_FD(fd);
}

PRINTF(3, 4) static void try_path(Search *search, bool is_in_debug_directory, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof path)
        return;
    try_root(search, 0, path, is_in_debug_directory && !strstr(path, "/../"));
    if (search->search.task)
        try_root(search, search->search.task, path, false);
}

static void search_run(Task *task)
{
    Search *search = CONTAINER_OF(task, Search, task);
    const char *id = search->question.build_id, *name = search->question.name;
    bool has_id = strlen(id) > 2 && !id[strspn(id, "0123456789abcdef")];

    ARRAY_EACH(root, search->search.directories) {
        if (has_id)
            try_path(search, true, BY_ID, *root, id, id + 2);
        if (*name && *name != '/')
            try_path(search, true, "%s%s/%s", *root, search->directory, name);
    }
    if (*name == '/')
        try_path(search, false, "%s", name);
    else if (*name) {
        try_path(search, false, "%s/%s", search->directory, name);
        try_path(search, false, "%s/.debug/%s", search->directory, name);
    }

    if (io_send(search->answer_fd, "", 1, &search->found) < 0)
        shutdown(search->answer_fd, SHUT_RDWR);
    fds_release(&search->found);
    fd_close(&search->answer_fd);
}

static void search_done(Task *task)
{
    free(CONTAINER_OF(task, Search, task));
}

void debug_search_start(Pool *readers, const DebugSearch *search, const JobQuestion *question, int answer_fd)
{
    Search *started = malloc(sizeof *started);
    if (!started) {
        shutdown(answer_fd, SHUT_RDWR);
        return fd_close(&answer_fd);
    }
    *started = (Search){
        .task = {.run = search_run, .done = search_done},
        .search = *search,
        .question = *question,
        .answer_fd = answer_fd,
    };
    const char *base = path_base(search->binary_path);
    snprintf(started->directory, sizeof started->directory, "%.*s",
             base > search->binary_path ? (int)(base - search->binary_path - 1) : 0, search->binary_path);
    pool_submit(readers, &started->task);
}

int debug_search_by_id(const StringArray *directories, const char *build_id)
{
    ARRAY_EACH(root, directories) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, BY_ID, *root, build_id, build_id + 2);
        int fd = locate_in_root(0, path, &(struct stat){0});
        if (fd >= 0)
            return fd;
    }
    return -1;
}
