#include "process/debug_search.h"

#include <limits.h>
#include <stdarg.h>
#include <sys/socket.h>

#include "base/io.h"
#include "process/locate.h"

typedef struct DebugInquiry {
    Inquiry inquiry;
    JobQuestion question;
    uint32_t task;
    uid_t owner;
    char binary_directory[PATH_MAX];
    char directories[]; /* each ends with a NUL, and an empty one ends the list */
} DebugInquiry;

typedef struct DebugPathSearch {
    const DebugInquiry *asked;
    IntArray found;
} DebugPathSearch;

/*
 * The question comes from a file that any user may have written, so it must not get the worker a secret. What lies in
 * a debug directory of the operator's choosing is meant for this.
 */
static void try_root(DebugPathSearch *search, uint32_t task, const char *path, bool is_trusted)
{
    struct stat status;
    SCOPED(fd_close) int fd = search->found.count < IO_MAX_FDS ? locate_in_root(task, path, &status) : -1;
    if (fd >= 0 && (is_trusted || status.st_mode & S_IROTH || status.st_uid == search->asked->owner) &&
        ARRAY_PUSH(&search->found, fd) == 0)
        (void)TAKE_FD(fd);
}

PRINTF(3, 4) static void try_path(DebugPathSearch *search, bool is_in_debug_directory, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof path)
        return;
    try_root(search, 0, path, is_in_debug_directory && !strstr(path, "/../"));
    if (search->asked->task)
        try_root(search, search->asked->task, path, false);
}

static void try_all_paths(DebugPathSearch *search)
{
    const DebugInquiry *asked = search->asked;
    const char *id = asked->question.build_id, *name = asked->question.name;
    bool has_id = strlen(id) > 2 && !id[strspn(id, "0123456789abcdef")];

    for (const char *root = asked->directories; *root; root += strlen(root) + 1) {
        if (has_id)
            try_path(search, true, "%s/.build-id/%.2s/%s.debug", root, id, id + 2);
        if (*name && *name != '/')
            try_path(search, true, "%s%s/%s", root, asked->binary_directory, name);
    }
    if (*name == '/')
        try_path(search, false, "%s", name);
    else if (*name) {
        try_path(search, false, "%s/%s", asked->binary_directory, name);
        try_path(search, false, "%s/.debug/%s", asked->binary_directory, name);
    }
}

static int run(Inquiry *inquiry, UNUSED Buffer *answer)
{
    DebugPathSearch search = {.asked = CONTAINER_OF(inquiry, DebugInquiry, inquiry)};
    try_all_paths(&search);

    int first_fd = -1;
    if (inquiry->reply_fd >= 0) {
        if (io_send(inquiry->reply_fd, "", 1, &search.found) < 0)
            shutdown(inquiry->reply_fd, SHUT_RDWR);
    } else if (search.found.count)
        first_fd = TAKE_FD(search.found.items[0]);
    fds_release(&search.found);
    return first_fd;
}

const InquiryMethods debug_search_methods = {.run = run};

Inquiry *debug_search_inquiry(const DebugSearch *search, const JobQuestion *question)
{
    size_t size = sizeof(DebugInquiry) + 1;
    ARRAY_EACH(root, search->directories)
        size += strlen(*root) + 1;
    DebugInquiry *asked = inquiry_new(INQUIRY_DEBUG_FILES, size, search->tenant);
    if (!asked)
        return NULL;
    asked->question = *question;
    if (question->name[0] == '*')
        snprintf(asked->question.name, sizeof asked->question.name, "%.255s%.255s", path_base(search->binary_path),
                 question->name + 1);
    asked->task = search->task;
    asked->owner = search->owner;

    const char *slash = strrchr(search->binary_path, '/');
    if (slash)
        snprintf(asked->binary_directory, sizeof asked->binary_directory, "%.*s", (int)(slash - search->binary_path),
                 search->binary_path);
    char *end = asked->directories;
    ARRAY_EACH(root, search->directories)
        if (**root)
            end = stpcpy(end, *root) + 1;
    snprintf(asked->inquiry.subject, sizeof asked->inquiry.subject, "the debug files of %.200s",
             *search->binary_path ? search->binary_path : question->build_id);
    return &asked->inquiry;
}

/* The daemon asks in its own name, so a hung directory costs no more than the share of one process. */
Inquiry *debug_search_inquiry_by_id(const StringArray *directories, const char *build_id)
{
    DebugSearch search = {.directories = directories, .binary_path = "", .tenant.pid = (uint32_t)getpid()};
    JobQuestion question = {0};
    snprintf(question.build_id, sizeof question.build_id, "%s", build_id);
    return debug_search_inquiry(&search, &question);
}
