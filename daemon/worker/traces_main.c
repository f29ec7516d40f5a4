/*
 * profd-traces: the worker that imports a folder of traces. It is a program of its own so that no other job loads
 * Babeltrace. It is called as jobs/contract.h says, with a pipe for its output.
 */
#include <stdio.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/proto.h"
#include "import/ctf/babeltrace.h"
#include "import/ctf/ctf.h"
#include "jobs/confine.h"
#include "model/window/dump.h"
#include "schema/wire.h"

#ifdef __SANITIZE_ADDRESS__
/* The leak checker needs system calls that a confined worker lacks. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}
#endif

static int send_question(const Profd__FileWanted *wanted)
{
    SCOPED(buffer_release) Buffer packet = {0};
    proto_append(&packet, &wanted->base);
    ssize_t sent = packet.failed ? -ENOMEM : io_send(JOB_QUESTION_FD, packet.bytes, packet.size, NULL);
    return (int)MINIMUM(sent, 0);
}

/* The kernel drops a descriptor for which there is no room. */
static int ask(Profd__FileWanted__Kind kind, const char *path)
{
    SCOPED(fds_release) IntArray fds = {0};
    uint8_t failure = 0;
    Profd__FileWanted wanted = PROFD__FILE_WANTED__INIT;
    wanted.kind = kind;
    wanted.path = (char *)path;
    ssize_t size = send_question(&wanted) ?: io_receive(JOB_QUESTION_FD, &failure, 1, &fds);
    if (size <= 0)
        return size ? (int)size : -ECONNRESET;
    return fds.count ? fds.items[--fds.count] : failure ? -failure : -EMFILE;
}

static int list_files(void)
{
    return ask(PROFD__FILE_WANTED__KIND__LISTING, "");
}

static int open_file(const char *path)
{
    return ask(PROFD__FILE_WANTED__KIND__LISTED, path);
}

static void report_progress(unsigned percent, uint64_t events)
{
    Profd__FileWanted wanted = PROFD__FILE_WANTED__INIT;
    wanted.kind = PROFD__FILE_WANTED__KIND__PROGRESS;
    wanted.percent = percent;
    wanted.events = events;
    send_question(&wanted);
}

static int run(uid_t uid, gid_t gid, const char *argument, Error *error)
{
    /* Whatever the daemon itself inherited. */
    syscall(SYS_close_range, JOB_QUESTION_FD + 1, ~0u, 0);

    int r = babeltrace_prepare(JOB_EXIT_FAILURE);
    if (r < 0)
        return error_set(error, r, "the worker cannot handle signals: %m");
    if ((r = confine(&job_limits[JOB_IMPORT], REACH_SHOWN, uid, gid, error)) < 0)
        return r;
    return ctf_import(&(CtfOptions){&(TraceOpener){list_files, open_file, report_progress}, STDOUT_FILENO,
                                    strstr(argument, DUMP_WORD_FOLLOW), strstr(argument, DUMP_WORD_BABELTRACE)},
                      error);
}

int main(int argc, char **argv)
{
    uint64_t uid, gid;
    Error error = {"profd-traces is started by profd, and must be of the same version; restart profd after an upgrade"};
    if (argc == 5 && text_parse_number(argv[2], 1, UINT32_MAX - 1, &uid) == 0 &&
        text_parse_number(argv[3], 0, UINT32_MAX - 1, &gid) == 0 && run((uid_t)uid, (gid_t)gid, argv[4], &error) == 0)
        return JOB_EXIT_SUCCESS;
    /* Over whatever a library has written there. */
    lseek(STDERR_FILENO, 0, SEEK_SET);
    io_write_all(STDERR_FILENO, error.message, strlen(error.message) + 1);
    return JOB_EXIT_FAILURE;
}
