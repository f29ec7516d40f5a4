/* A recording is a session of its own, with its own scope and rate, that lasts while its client wants it. */
#include <time.h>

#include "server/privileges.h"
#include "server/requests.h"

#define MAX_RECORDINGS 4
#define MAX_LABELS 32
#define MAX_LABEL_BYTES 200
#define DEFAULT_FREQUENCY_HZ 499

/* Short enough for a diff to see how a brief recording varies. */
#define WINDOW_NS NS_PER_S

/* At its end a recording waits this long for the DWARF of large programs. */
#define NAMES_PATIENCE_NS (2 * NS_PER_MINUTE)

struct Recorder {
    Operation operation;
    Task creating;
    Server *server;
    Session *session;
    char name[RECORDING_NAME_MAX + 1];
    bool is_name_given;
    Buffer labels;
    sd_event_source *timer;
    bool was_cut_short;
    int64_t stop_patience_ns; /* once it is to stop */

    /* From the writer thread. */
    char created_name[RECORDING_NAME_MAX + 1];
    Target *target;
    int result;
    Error error;
};

static void recorder_free(Recorder *recorder)
{
    if (recorder->session && recorder->session->collector) {
        SourceCost cost = collector_cost(recorder->session->collector);
        recorder->server->past_bpf_ns += cost.sampling_ns + cost.hooks_ns;
    }
    session_free(recorder->session);
    sd_event_source_disable_unref(recorder->timer);
    buffer_release(&recorder->labels);
    server_forget_recorder(recorder->server, recorder);
    free(recorder);
}

const char *recorder_name(const Recorder *recorder)
{
    return recorder->name;
}

Session *recorder_session(const Recorder *recorder)
{
    return recorder->session;
}

static void list_problems(const Recorder *recorder, StringArray *notes)
{
    const Source *told = NULL;
    SOURCES_EACH(id, recorder->session->options.sources.wanted) {
        const Source *source = collector_source(recorder->session->collector, id);
        if (EXCHANGE(told, source) != source && source->problem.message[0])
            strings_push(notes, source->problem.message);
    }
    /* A service's problems with files may be about any process, and are in its status. */
    if (recorder->server->config->private_fd >= 0)
        ARRAY_EACH(problem, binaries_problems(recorder->server->services.binaries))
            strings_push(notes, *problem);
}

static void on_finished(void *context)
{
    Recorder *recorder = context;
    const Error *failure = &recorder->session->archive.first_failure;
    Error error;
    if (failure->message[0])
        request_fail(recorder->operation.connection,
                     error_set(&error, -EIO, "part of the recording %s was lost: %s", recorder->name, failure->message),
                     &error);
    else if (recorder->was_cut_short)
        request_fail(recorder->operation.connection,
                     error_set(&error, -EIO,
                               "profd was stopped before the recording %s had ended; it is kept as far as it got",
                               recorder->name),
                     &error);
    else {
        SCOPED(strings_release) StringArray notes = {0};
        list_problems(recorder, &notes);
        Profd__Done done = PROFD__DONE__INIT;
        done.n_notes = notes.count;
        done.notes = notes.items;
        connection_finish(recorder->operation.connection, &done);
    }
    recorder_free(recorder);
}

void recorder_stop(Recorder *recorder, int64_t patience_ns)
{
    Session *session = recorder->session;
    recorder->was_cut_short |= recorder->server->is_stopping && !recorder->stop_patience_ns;
    recorder->stop_patience_ns = MINIMUM(recorder->stop_patience_ns ?: INT64_MAX, patience_ns);
    if (session->archive.target)
        session_finish(session, recorder->stop_patience_ns, on_finished, recorder);
}

static void on_interrupt(Operation *operation)
{
    recorder_stop(CONTAINER_OF(operation, Recorder, operation), NAMES_PATIENCE_NS);
}

static int on_duration(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context)
{
    recorder_stop(context, NAMES_PATIENCE_NS);
    return 0;
}

static void create_run(Task *task)
{
    Recorder *recorder = CONTAINER_OF(task, Recorder, creating);
    char *name = recorder->created_name;
    for (int attempt = 1; attempt == 1 || (recorder->result == -EEXIST && !recorder->is_name_given && attempt < 100);
         attempt++) {
        snprintf(name, sizeof recorder->created_name, attempt == 1 ? "%s" : "%.64s-%d", recorder->name, attempt);
        recorder->result = recording_create(recorder->server->config->db, name, labels_in(&recorder->labels),
                                            &recorder->target, &recorder->error);
    }
}

static void create_done(Task *task)
{
    Recorder *recorder = CONTAINER_OF(task, Recorder, creating);
    if (recorder->result < 0) {
        request_fail(recorder->operation.connection, recorder->result, &recorder->error);
        return recorder_free(recorder);
    }
    memcpy(recorder->name, recorder->created_name, sizeof recorder->name);
    session_set_target(recorder->session, recorder->target);
    Profd__Started started = PROFD__STARTED__INIT;
    started.recording = recorder->name;
    connection_send_started(recorder->operation.connection, &started);
    if (recorder->stop_patience_ns)
        recorder_stop(recorder, recorder->stop_patience_ns);
}

static int read_labels(const Profd__Record *request, SourceSet sources, Buffer *labels, Error *error)
{
    if (request->n_labels > MAX_LABELS)
        return error_set(error, -EINVAL, "a recording takes at most %d labels", MAX_LABELS);
    for (size_t i = 0; i < request->n_labels; i++) {
        const char *name = request->labels[i]->name, *value = request->labels[i]->value;
        if (!*name || name[label_name_length(name)] || string_after(name, "__") || strlen(name) > MAX_LABEL_BYTES)
            return error_set(error, -EINVAL,
                             "'%.80s' is no label name; use letters, digits and _, starting with a letter", name);
        if (label_is_built_in(name) ||
            (sources != SOURCE_BIT(SOURCE_CPU) && (label_is_of_wakeups(name) || counter_has_own_label(name))) ||
            *labels_get(labels_in(labels), name))
            return error_set(error, -EINVAL, "the label '%s' is already set; choose another name", name);
        if (!*value || strlen(value) > MAX_LABEL_BYTES)
            return error_set(error, -EINVAL, "the label '%s' needs a value of 1 to %d bytes", name, MAX_LABEL_BYTES);
        labels_add(labels, name, value);
    }
    return labels->failed ? error_memory(error) : 0;
}

static int check_request(const Server *server, struct ucred peer, const Profd__Record *request, const Scope *scope,
                         Error *error)
{
    if (request->all != scope_is_whole_system(scope))
        return error_set(error, -EINVAL, "a recording needs either pids and cgroups, or all");
    if (request->frequency_hz > SOURCE_MAX_FREQUENCY_HZ)
        return error_set(error, -EINVAL, "the frequency is at most %d Hz", SOURCE_MAX_FREQUENCY_HZ);
    if (request->duration_ns < 0)
        return error_set(error, -EINVAL, "the duration is negative; give 0 for no limit");
    if (*request->name && recording_check_name(request->name, error) < 0)
        return -EINVAL;
    if (request->own_pid && request->own_pid != (uint32_t)peer.pid)
        return error_set(error, -EXDEV,
                         "profctl and profd are in different pid namespaces; run it beside profd, or use --db");
    if (server->recorders.count >= MAX_RECORDINGS)
        return error_set(error, -EBUSY, "%d recordings are running already; wait for one to end", MAX_RECORDINGS);
    return 0;
}

static void choose_name(Recorder *recorder, const char *given)
{
    time_t now = time(NULL);
    struct tm fields;
    recorder->is_name_given = *given;
    if (*given)
        snprintf(recorder->name, sizeof recorder->name, "%s", given);
    else
        strftime(recorder->name, sizeof recorder->name, "%Y%m%d-%H%M%S", gmtime_r(&now, &fields));
}

/* Sampling starts first, so that a recording that cannot start leaves no file behind. */
static int start(Recorder *recorder, struct ucred peer, const Profd__Record *request, const IntArray *fds, Error *error)
{
    Server *server = recorder->server;
    Scope scope = {.pids = {request->pids, request->n_pids, 0}, .cgroup_fds = *fds};
    SourceOptions sources = server->config->sources;
    sources.optional = 0;
    sources.frequency_hz = request->frequency_hz ?: DEFAULT_FREQUENCY_HZ;
    sources.is_recording = true;
    sources.is_quiet = request->quiet;
    int r = check_request(server, peer, request, &scope, error);
    if (r < 0 ||
        (r = sources_parse(*request->sources ? request->sources : source_name(SOURCE_CPU), &sources.wanted, error)) <
            0 ||
        (r = read_labels(request, sources.wanted, &recorder->labels, error)) < 0 ||
        (r = privileges_check(sources.wanted, NULL, error)) < 0)
        return r;

    choose_name(recorder, request->name);
    recorder->session =
        session_new(&server->services,
                    (SessionOptions){.sources = sources, .window_ns = MINIMUM(server->config->window_ns, WINDOW_NS)});
    if (!recorder->session || ARRAY_PUSH(&server->recorders, recorder) < 0)
        return error_memory(error);
    r = session_collect(recorder->session, &scope, NULL, error);
    if (r < 0)
        return r;

    uint64_t end_us = (clock_monotonic_ns() + (uint64_t)request->duration_ns) / NS_PER_US;
    if (request->duration_ns && sd_event_add_time(server->services.loop, &recorder->timer, CLOCK_MONOTONIC, end_us,
                                                  1000, on_duration, recorder) < 0)
        return error_memory(error);
    pool_submit(server->services.writer, &recorder->creating);
    return 0;
}

void request_record(Server *server, Connection *connection, const Profd__Record *request, const IntArray *fds)
{
    Error error;
    Recorder *recorder = malloc(sizeof *recorder);
    if (!recorder)
        return request_fail(connection, error_memory(&error), &error);
    *recorder = (Recorder){
        .operation.interrupt = on_interrupt, .creating = {.run = create_run, .done = create_done}, .server = server};
    int r = start(recorder, connection_peer(connection), request, fds, &error);
    if (r < 0) {
        request_fail(connection, r, &error);
        return recorder_free(recorder);
    }
    connection_begin(connection, &recorder->operation);
}
