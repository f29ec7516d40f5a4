/* profctl import: hands profd a file or a folder, and opens the files that are needed with the caller's own rights. */
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/proto.h"
#include "client/commands.h"
#include "client/import_folder.h"
#include "client/naming.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

/* The file is not to be trusted, so it gets nothing but ELF files and these. */
static const char *const kernel_files[] = {"/proc/kallsyms", "/proc/modules", "/proc/sys/kernel/osrelease",
                                           "/sys/kernel/notes"};

/* Looks before it opens, since opening a device may do anything. */
static int open_elf(const char *path)
{
    struct stat status;
    char magic[SELFMAG];
    if (stat(path, &status) < 0)
        return -errno;
    SCOPED(fd_close)
    int fd = S_ISREG(status.st_mode) && status.st_size >= (off_t)sizeof(Elf32_Ehdr)
                 ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
                 : -2;
    if (fd == -1)
        return -errno;
    return pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0 ? TAKE_FD(fd) : -ENOEXEC;
}

static void offer(IntArray *fds, int fd)
{
    if (fd >= 0 && (fds->count == IO_MAX_FDS || ARRAY_PUSH(fds, fd) < 0))
        close(fd);
}

PRINTF(2, 3) static void offer_elf(IntArray *fds, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    offer(fds, open_elf(path));
}

/* Returns how many are the user's own choice. perf keeps a copy of each binary that it records in ~/.debug. */
static uint8_t find_files(const Profd__FileWanted *wanted, const Words *given, IntArray *fds)
{
    const char *path = wanted->path, *id = wanted->build_id, *home = getenv("HOME") ?: "";
    for (size_t i = 0; i < COUNT_OF(kernel_files); i++)
        if (string_equal(path, kernel_files[i]))
            offer(fds, open(path, O_RDONLY | O_CLOEXEC));
    if (fds->count)
        return 0;
    ARRAY_EACH(file, given)
        if (string_equal(path, "*") || string_equal(path_base(*file), path_base(path)))
            offer_elf(fds, "%s", *file);
    uint8_t vouched = (uint8_t)fds->count;
    if (*path == '/') {
        offer_elf(fds, "%s", path);
        offer_elf(fds, "%.*s.debug/%s", (int)(path_base(path) - path), path, path_base(path));
        offer_elf(fds, DEBUG_DIRECTORY "%s", path);
    }
    if (strlen(id) <= 2 || id[strspn(id, "0123456789abcdef")])
        return vouched;
    const char *const cached[] = {"elf", "vdso", "debug"};
    for (size_t i = 0; i < COUNT_OF(cached); i++)
        offer_elf(fds, "%s/.debug/.build-id/%.2s/%s/%s", home, id, id + 2, cached[i]);
    offer_elf(fds, DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", id, id + 2);
    ARRAY_EACH(file, given)
        offer_elf(fds, "%s", *file);
    return vouched;
}

/* Until profd has something to say. */
static void answer_questions(int link_fd, int socket_fd, const Words *given)
{
    struct pollfd ends[] = {{link_fd, POLLIN, 0}, {socket_fd, POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(ends, COUNT_OF(ends), -1)) > 0 && !ends[0].revents) {
        uint8_t packet[2 * PATH_MAX];
        ssize_t size = io_receive(socket_fd, packet, sizeof packet, NULL);
        if (size <= 0)
            return;
        AUTO(proto_free) Profd__FileWanted *wanted = profd__file_wanted__unpack(NULL, (size_t)size, packet);
        SCOPED(fds_release) IntArray fds = {0};
        uint8_t vouched = wanted ? find_files(wanted, given, &fds) : 0;
        io_send(socket_fd, &vouched, 1, &fds);
    }
}

static int open_input(const Arguments *arguments, bool *ret_is_folder, Error *error)
{
    if (arguments->operands.count != 1)
        return error_set(error, -EINVAL,
                         "import takes one file or folder, or - for standard input, as in: profctl import perf.data");
    ARRAY_EACH(file, &arguments->elves) {
        SCOPED(fd_close) int fd = open_elf(*file);
        if (fd < 0)
            return error_set(error, fd == -EINVAL ? -EIO : fd,
                             "--elf %s: %m; name a program, a library or a debug file", *file);
    }
    const char *path = arguments->operands.items[0];
    SCOPED(fd_close)
    int fd = string_equal(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(error, -errno, "cannot read %s: %m%s", path,
                         errno == EACCES ? "; perf leaves it to its owner" : "");
    *ret_is_folder = S_ISDIR(status.st_mode);
    bool is_trace =
        arguments->follow || string_equal(arguments->from ?: "", "ctf") || string_equal(path_base(path), "metadata");
    if (is_trace && !*ret_is_folder)
        return error_set(error, -EINVAL, "%s is not a folder; name that of a trace, or of its session", path);
    if (isatty(fd))
        return error_set(error, -EINVAL, "standard input is a terminal; pipe a file into it, or name one");
    return TAKE_FD(fd);
}

/* The command that shows a recording without stacks, or nothing. */
static const char *view_of(bool is_folder, const char *sources)
{
    if (string_equal(sources, "tasks"))
        return "report tasks";
    if (!is_folder && !string_equal(sources, "spans"))
        return "";
    return strstr(sources, "heap") && !strstr(sources, "ros2") ? "report heap" : "spans";
}

int command_import(const Arguments *arguments, Error *error)
{
    SCOPED(link_close) Link link = LINK_CLOSED;
    bool is_folder = false;
    SCOPED(fd_close) int input = open_input(arguments, &is_folder, error);
    SCOPED(given_labels_release) GivenLabels labels = {0};
    int pair[2], r = input < 0 ? input : given_labels_read(&arguments->labels, &labels, error);
    if (r < 0)
        return r;
    r = link_open(arguments->socket, arguments->db, &link, error);
    if (r < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_set(error, -errno, "cannot make a socket: %m");
    SCOPED(fd_close) int ours = pair[0], theirs = pair[1];

    Profd__Import import = PROFD__IMPORT__INIT;
    import.name = arguments->name ?: "";
    import.format = arguments->from ?: "";
    import.is_folder = is_folder;
    import.follow = arguments->follow;
    import.labels = labels.pointers.items;
    import.n_labels = labels.pointers.count;
    Profd__Request request = PROFD__REQUEST__INIT;
    request.command_case = PROFD__REQUEST__COMMAND_IMPORT;
    request.import = &import;
    r = link_send(&link, &request, &(IntArray){(int[]){is_folder ? theirs : input, theirs}, is_folder ? 1 : 2, 0},
                  error);
    if (r < 0)
        return r;
    fd_close(&theirs);
    const char *path = arguments->operands.items[0];
    if (!is_folder)
        answer_questions(link.fd, ours, &arguments->elves);

    AUTO(response_free) Profd__Response *response = NULL;
    r = is_folder ? import_folder_serve(&(FolderImport){path, input, ours, arguments->follow}, &link, &response, error)
                  : link_receive(&link, &response, error);
    if (r == 0 && response->part_case != PROFD__RESPONSE__PART_STARTED)
        return error_set(error, -EBADMSG, "the answer is not profd's; check --socket");
    if (r < 0 || (r = answer_receive(&link, NULL, error)) < 0)
        return r == -EINVAL ? r : error_set(error, r, "cannot import %s: %s", path, error->message);
    recording_summarise(&link, arguments, "imported", response->started->recording,
                        view_of(is_folder, response->started->sources));
    return 0;
}
