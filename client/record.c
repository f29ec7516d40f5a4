/* profctl record: asks for a recording, runs or watches its processes, and ends it. */
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include "base/cgroup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/pids.h"
#include "client/commands.h"
#include "client/naming.h"
#include "client/probed.h"
#include "client/program.h"

#define TIMEOUT_MS 3000

typedef struct RecordCommand {
    const Arguments *arguments;
    Profd__Record request;
    IdArray pids;
    IntArray cgroup_fds;
    GivenLabels labels;
    Probed probed;
    Link link;
    Program program;
    int signal_fd;
    sigset_t original_mask;
    char *name;
} RecordCommand;

static void recording_release(RecordCommand *recording)
{
    /* A held program has the link open too, so it goes first. */
    program_wait(&recording->program);
    link_close(&recording->link);
    array_release(&recording->pids);
    fds_release(&recording->cgroup_fds);
    given_labels_release(&recording->labels);
    probed_release(&recording->probed);
    fd_close(&recording->signal_fd);
    free(recording->name);
}

static int read_scope(RecordCommand *recording, Error *error)
{
    const Arguments *arguments = recording->arguments;
    bool has_program = arguments->program && *arguments->program,
         has_targets = arguments->pids.count || arguments->cgroups.count;
    if (arguments->operands.count)
        return error_set(error, -EINVAL,
                         "unexpected argument '%.80s'; put -- before a program, as in: profctl record -- make",
                         arguments->operands.items[0]);
    if (has_program + has_targets + arguments->all != 1)
        return error_set(error, -EINVAL, "record needs exactly one of: -- PROGRAM, --pid or --cgroup, --all");
    if (arguments->paused && !has_program)
        return error_set(error, -EINVAL, "--paused needs a program that resumes it, as in: record --paused -- ./test");
    if (arguments->cgroups.count > IO_MAX_FDS)
        return error_set(error, -EINVAL, "--cgroup can be given %d times; name a parent of them instead", IO_MAX_FDS);

    ARRAY_EACH(text, &arguments->pids) {
        int r = pids_parse(*text, &recording->pids, error);
        if (r < 0)
            return error_set(error, r, "--pid: %s", error->message);
    }
    ARRAY_EACH(path, &arguments->cgroups) {
        SCOPED(fd_close) int fd = cgroup_open(*path, error);
        if (fd < 0 || ARRAY_PUSH(&recording->cgroup_fds, TAKE_FD(fd)) < 0)
            return fd < 0 ? fd : error_memory(error);
    }
    recording->request.all = arguments->all;
    return 0;
}

static int read_settings(RecordCommand *recording, Error *error)
{
    const Arguments *arguments = recording->arguments;
    Profd__Record *request = &recording->request;
    uint64_t frequency_hz = 0, gpu_frequency_hz = 0;
    if (arguments->gpu_frequency && text_parse_number(arguments->gpu_frequency, 1, UINT32_MAX, &gpu_frequency_hz) < 0)
        return error_set(error, -EINVAL, "--gpu-frequency: '%.80s' is no frequency; give 1 to 1000 polls a second",
                         arguments->gpu_frequency);
    if (arguments->frequency && text_parse_number(arguments->frequency, 1, UINT32_MAX, &frequency_hz) < 0)
        return error_set(error, -EINVAL,
                         "--frequency: '%.80s' is no frequency; give a whole number of samples a second, such as 499",
                         arguments->frequency);
    if (arguments->duration &&
        (duration_parse(arguments->duration, &request->duration_ns) < 0 || !request->duration_ns))
        return error_set(error, -EINVAL, "--duration: '%.80s' is no duration; give it with a unit, such as 30s or 2m",
                         arguments->duration);
    request->frequency_hz = (uint32_t)frequency_hz;
    request->name = arguments->name ?: "";
    request->sources = arguments->sources ?: "";
    request->cpus = arguments->cpus ?: "";
    request->quiet = arguments->quiet;
    request->gpu_frequency_hz = (uint32_t)gpu_frequency_hz;
    request->events = arguments->events.items;
    request->n_events = arguments->events.count;
    request->gpu_counters = arguments->gpu_counters.items;
    request->n_gpu_counters = arguments->gpu_counters.count;
    request->paused = arguments->paused;

    int r = given_labels_read(&arguments->labels, &recording->labels, error);
    request->labels = recording->labels.pointers.items;
    request->n_labels = recording->labels.pointers.count;
    return r;
}

static int start(RecordCommand *recording, Error *error)
{
    const Arguments *arguments = recording->arguments;
    int r = probed_find(arguments, &recording->pids, &recording->cgroup_fds, &recording->probed, error);
    if (r < 0)
        return r;
    r = link_open(arguments->socket, arguments->db, &recording->link, error);
    if (r < 0)
        return r;

    sigset_t stopping;
    sigemptyset(&stopping);
    const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (signals[i] != SIGHUP || !io_signal_is_ignored(SIGHUP))
            sigaddset(&stopping, signals[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &stopping, &recording->original_mask);
    recording->signal_fd = signalfd(-1, &stopping, SFD_CLOEXEC | SFD_NONBLOCK);
    if (arguments->program && *arguments->program) {
        r = program_fork(arguments->program, &recording->original_mask, &recording->program, error);
        if (r < 0 || ARRAY_PUSH(&recording->pids, (uint32_t)recording->program.pid) < 0)
            return r < 0 ? r : error_memory(error);
    }

    recording->request.pids = recording->pids.items;
    recording->request.n_pids = recording->pids.count;
    recording->request.own_pid = recording->pids.count ? (uint32_t)getpid() : 0;
    Profd__Request request = PROFD__REQUEST__INIT;
    request.command_case = PROFD__REQUEST__COMMAND_RECORD;
    request.record = &recording->request;
    AUTO(response_free) Profd__Response *response = NULL;
    recording->request.has_control = recording->program.pid;
    recording->request.files = recording->probed.files.items;
    recording->request.n_files = recording->probed.files.count;
    SCOPED(array_release) IntArray fds = {0};
    if (ARRAY_APPEND(&fds, &recording->cgroup_fds) < 0 || ARRAY_APPEND(&fds, &recording->probed.fds) < 0 ||
        (recording->program.pid && ARRAY_PUSH(&fds, recording->program.control_fd) < 0))
        return error_memory(error);
    r = link_send(&recording->link, &request, &fds, error);
    /* Once profd has closed it too, the program's calls fail at once, and never wait. */
    fd_close(&recording->program.control_fd);
    if (r < 0)
        return r;
    r = link_receive(&recording->link, &response, error);
    if (r < 0)
        return r;
    if (response->part_case != PROFD__RESPONSE__PART_STARTED)
        return error_set(error, -EBADMSG, "the answer is not profd's; check --socket");
    recording->name = strdup(response->started->recording);
    return recording->name ? 0 : error_memory(error);
}

/* Returns whether the signal ends the recording. A running program decides for itself whether it ends. */
static bool take_signal(RecordCommand *recording)
{
    struct signalfd_siginfo info;
    if (read(recording->signal_fd, &info, sizeof info) != sizeof info)
        return false;
    /* The terminal has signalled the program too. */
    if (recording->program.pid && info.ssi_code != SI_KERNEL)
        kill(recording->program.pid, (int)info.ssi_signo);
    return !recording->program.pid;
}

/*
 * Waits for a signal, for the end of all the processes, or with `for_daemon` for the daemon to end the recording.
 * Returns whether the processes have ended.
 */
static bool await_end(RecordCommand *recording, bool for_daemon)
{
    size_t next = 0;
    SCOPED(fd_close) int process_fd = -1;
    for (;;) {
        while (process_fd < 0 && next < recording->pids.count)
            process_fd = (int)syscall(SYS_pidfd_open, recording->pids.items[next++], 0);
        if (process_fd < 0 && recording->pids.count && !recording->cgroup_fds.count)
            return true;

        struct pollfd fds[] = {{for_daemon ? recording->link.fd : -1, POLLIN, 0},
                               {recording->signal_fd, POLLIN, 0},
                               {process_fd, POLLIN, 0}};
        if (TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1)) < 0 || fds[0].revents ||
            (fds[1].revents && take_signal(recording)))
            return false;
        if (fds[2].revents)
            fd_close(&process_fd);
    }
}

static int stop(RecordCommand *recording, Error *error)
{
    Profd__Stop message = PROFD__STOP__INIT;
    Profd__Request request = PROFD__REQUEST__INIT;
    request.command_case = PROFD__REQUEST__COMMAND_STOP;
    request.stop = &message;
    int r = link_send(&recording->link, &request, NULL, error);

    /*
     * A signal that crosses the recording's own end, or comes twice as timeout(1) sends it, asks for what is under way.
     * Only when the daemon takes long does one end profctl, and leave the daemon to finish by itself.
     */
    if (r == 0 && poll(&(struct pollfd){recording->link.fd, POLLIN, 0}, 1, TIMEOUT_MS) == 0) {
        log_info("waiting for names and lines to be read");
        if (!recording->program.pid)
            sigprocmask(SIG_SETMASK, &recording->original_mask, NULL);
    }
    return r < 0 ? r : answer_receive(&recording->link, NULL, error);
}

static int discard(RecordCommand *recording, Error *error)
{
    Profd__Delete deletion = PROFD__DELETE__INIT;
    deletion.name = recording->name;
    Profd__Request request = PROFD__REQUEST__INIT;
    request.command_case = PROFD__REQUEST__COMMAND_REMOVE;
    request.remove = &deletion;
    int r = link_send(&recording->link, &request, NULL, error);
    return r < 0 ? r : answer_receive(&recording->link, NULL, error);
}

/* The command that shows a recording best, or nothing for a query. */
static const char *view_of(const Arguments *arguments)
{
    const char *sources = arguments->sources ?: "cpu";
    if (arguments->spans.count || sources_have(arguments, "spans") || sources_have(arguments, "ros2"))
        return "spans";
    if (sources_have(arguments, "heap"))
        return "report heap";
    if (strstr(sources, "cpu") || strstr(sources, "wakeups") || arguments->events.count)
        return "";
    static const char *const reports[][2] = {{"ibs", "report ibs"}, {"gpu", "report gpu"}, {"pmu", "report pmu"}};
    for (size_t i = 0; i < COUNT_OF(reports); i++)
        if (strstr(sources, reports[i][0]))
            return reports[i][1];
    return "counters";
}

int command_record(const Arguments *arguments, Error *error)
{
    SCOPED(recording_release)
    RecordCommand recording = {.arguments = arguments,
                               .request = PROFD__RECORD__INIT,
                               .link = LINK_CLOSED,
                               .program = PROGRAM_NONE,
                               .signal_fd = -1};
    int r = read_scope(&recording, error);
    if (r < 0)
        return r;
    r = read_settings(&recording, error);
    if (r < 0)
        return r;
    r = start(&recording, error);
    if (r < 0)
        return r;

    bool has_program = recording.program.pid;
    int failure = has_program ? program_release(&recording.program) : 0;
    if (failure < 0)
        log_error("cannot run %s: %s; check its name and PATH", arguments->program[0], strerror(-failure));
    if (!has_program)
        log_info("recording %s%s%s; Ctrl-C ends it", recording.name, arguments->duration ? " for " : "",
                 arguments->duration ?: "");
    int status = await_end(&recording, true) ? program_wait(&recording.program) : 0;

    r = stop(&recording, error);
    if (r == 0 && failure < 0)
        r = discard(&recording, error);
    else if (r == 0)
        recording_summarise(&recording.link, arguments, "recorded", recording.name, view_of(arguments));

    /* --duration, or the daemon, may have ended the recording before the program. */
    if (recording.program.pid) {
        await_end(&recording, false);
        status = program_wait(&recording.program);
    }
    return r < 0 ? r : status;
}
