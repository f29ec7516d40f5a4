/*
 * A worker reads the client's file or folder, and writes windows (model/window/dump.h). A reader thread checks those,
 * and stores them in one transaction. For a file that begins when the worker has ended; a folder's windows come
 * through a pipe meanwhile. A trace that is followed is stored window by window, and holds the thread only while there
 * is something to store.
 *
 *               there are windows             all is stored, or the pipe has closed early
 *     PARSING --------------------> STORING ----------------------------------------------> AWAITING_WORKER
 *                                    |   ^
 *                 the pipe is empty  v   |  more has come, the worker has ended, or the client is gone
 *                                  FOLLOWING
 *
 * The request ends from any state but FOLLOWING, in which a recording is open that only a reader thread may close.
 * In STORING that thread owns the members below `dump`, so the request cannot be freed.
 * AWAITING_WORKER lets the worker explain a stream that broke off, and makes its CPU time count as the daemon's.
 */
#include "server/requests/import.h"

#include <assert.h>
#include <fcntl.h>

#include "base/io.h"
#include "base/log.h"
#include "base/paths.h"
#include "model/window/dump.h"
#include "server/requests/naming.h"
#include "server/requests/reply.h"

/* Each may hold a reader thread while it is stored. */
#define MAX_IMPORTS 2

#define TRACES_PROGRAM "profd-traces"
#define PIPE_BYTES (1 * MIB)

/* A file's result grows with its length, so it waits on a disk if it can, in a file without a name. */
#define RESULT_DIRECTORY "/var/tmp"

typedef enum ImportState {
    IMPORT_PARSING,
    IMPORT_STORING,
    IMPORT_FOLLOWING,
    IMPORT_AWAITING_WORKER,
} ImportState;

typedef struct ImportRequest {
    ImportState state;
    Operation operation;
    Task storing;
    WindowFeed feed;
    const Services *services;
    const char *store;
    size_t *running;
    Naming naming;
    bool is_folder, follows;
    ShortText argument;
    char *program;
    int input_fd, answerer_fd, dump_fd, pipe_fd;
    sd_event_source *dump_ready;
    Job *job; /* NULL once the worker has ended */
    int job_result;
    Error job_error;
    bool is_announced;
    _Atomic bool is_cancelled;

    /* From the reader thread. */
    Dump dump;
    char name[RECORDING_NAME_MAX + 1];
    Target *target; /* while a session is followed */
    bool has_windows, is_stored;
    int result;
    Error error;
} ImportRequest;

static void import_request_free(ImportRequest *importing)
{
    assert(importing->state != IMPORT_FOLLOWING && !importing->target);
    job_cancel(importing->job);
    (*importing->running)--;
    sd_event_source_disable_unref(importing->dump_ready);
    naming_release(&importing->naming);
    fd_close(&importing->input_fd);
    fd_close(&importing->answerer_fd);
    fd_close(&importing->dump_fd);
    fd_close(&importing->pipe_fd);
    dump_release(&importing->dump);
    free(importing->program);
    free(importing);
}

static int next_window(WindowFeed *feed, Window **ret, Error *error)
{
    ImportRequest *importing = CONTAINER_OF(feed, ImportRequest, feed);
    Dump *dump = &importing->dump;
    if (importing->is_cancelled)
        return error_set(error, -ECANCELED, "%m");
    int r = importing->is_folder ? dump_receive(dump, importing->dump_fd, ret) : dump_next(dump, ret);
    bool has_broken_off = r == 0 && importing->is_folder && !importing->follows && !dump->has_ended;
    if (r == -EBADMSG || has_broken_off)
        return error_set(error, -EBADMSG, "its times or sizes are out of range");
    return r < 0 ? error_set(error, r, "%m") : r;
}

static int store_whole(ImportRequest *importing, Error *error)
{
    int r = importing->is_folder ? 0 : dump_open(importing->dump_fd, &importing->dump);
    if (r < 0)
        return error_set(error, r, "the worker's result is unusable: %m");
    for (int attempt = 0; naming_next(&importing->naming, attempt, r, importing->name); attempt++)
        r = recording_import(importing->store, importing->name, labels_in(&importing->naming.labels), &importing->feed,
                             error);
    importing->is_stored = r == 0;
    return r;
}

static int write_available_windows(ImportRequest *importing, Error *error)
{
    for (;;) {
        Window *window;
        int r = next_window(&importing->feed, &window, error);
        if (r <= 0)
            return r;
        r = importing->target->write(importing->target, window, true, error);
        window_free(window);
        if (r < 0)
            return r;
        importing->has_windows = true;
    }
}

/* It leaves the target open if more is to come. */
static int store_until_pause(ImportRequest *importing, Error *error)
{
    const char *store = importing->store;
    int r = 0;
    for (int attempt = 0; !importing->target && naming_next(&importing->naming, attempt, r, importing->name); attempt++)
        r = recording_create(store, importing->name, labels_in(&importing->naming.labels), RECORDING_IMPORTED,
                             &importing->target, error);
    if (!importing->target)
        return r;
    r = write_available_windows(importing, error);
    if (r == 0 && !importing->dump.has_ended)
        return 0;

    Error ignored;
    Target *target = TAKE(importing->target);
    int closed = target->close(target, r < 0 ? &ignored : error);
    if (r < 0 && !importing->has_windows)
        recording_delete(store, importing->name, &ignored);
    importing->is_stored = r == 0 && closed == 0;
    return r < 0 ? r : closed;
}

static void store_run(Task *task)
{
    ImportRequest *importing = CONTAINER_OF(task, ImportRequest, storing);
    if (importing->follows)
        importing->result = store_until_pause(importing, &importing->error);
    else
        importing->result = store_whole(importing, &importing->error);
}

static void set_state(ImportRequest *importing, ImportState state)
{
    ImportState old = importing->state;
    importing->state = state;
    switch (state) {
    case IMPORT_STORING:
        assert(old == IMPORT_PARSING || old == IMPORT_FOLLOWING);
        if (importing->dump_ready)
            sd_event_source_set_enabled(importing->dump_ready, SD_EVENT_OFF);
        pool_submit(importing->services->readers, &importing->storing);
        break;
    case IMPORT_FOLLOWING:
        assert(old == IMPORT_STORING && importing->target);
        sd_event_source_set_enabled(importing->dump_ready, SD_EVENT_ONESHOT);
        break;
    case IMPORT_AWAITING_WORKER:
        assert(old == IMPORT_STORING && importing->job);
        break;
    case IMPORT_PARSING:
        assert(!"an import never goes back to parsing");
    }
}

static void announce(ImportRequest *importing)
{
    if (importing->is_announced)
        return;
    importing->is_announced = true;
    SourceList sources = sources_format(importing->dump.sources);
    Profd__Started started = PROFD__STARTED__INIT;
    started.recording = importing->name;
    started.sources = sources.text;

    connection_send_started(importing->operation.connection, &started);
}

/* A stream that breaks off is explained by its worker. */
static void conclude(ImportRequest *importing)
{
    bool is_workers_fault = importing->job_result < 0 && (importing->result == -EPIPE || !importing->result);
    Error *error = is_workers_fault ? &importing->job_error : &importing->error;
    Profd__Done done = PROFD__DONE__INIT;
    done.summary = importing->dump.summary;
    done.notes = importing->dump.notes.items;
    done.n_notes = importing->dump.notes.count;
    if (importing->is_stored) {
        log_debug("imported the recording %s", importing->name);
        announce(importing);
        connection_finish(importing->operation.connection, &done);
    } else {
        if (importing->has_windows)
            error_format(error, 0, "%.600s; the recording %s is kept as far as it got", error->message,
                         importing->name);
        request_fail(importing->operation.connection, is_workers_fault ? importing->job_result : importing->result,
                     error);
    }
    import_request_free(importing);
}

static void store_done(Task *task)
{
    ImportRequest *importing = CONTAINER_OF(task, ImportRequest, storing);
    assert(importing->state == IMPORT_STORING);
    if (importing->target) {
        announce(importing);
        set_state(importing, IMPORT_FOLLOWING);
        if (!importing->job)
            set_state(importing, IMPORT_STORING);
        return;
    }
    bool has_failed_by_itself = importing->result < 0 && importing->result != -EPIPE;
    if (importing->job && !has_failed_by_itself)
        set_state(importing, IMPORT_AWAITING_WORKER);
    else
        conclude(importing);
}

static int on_dump_ready(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *context)
{
    set_state(context, IMPORT_STORING);
    return 0;
}

static void on_done(void *context, JobResult *result)
{
    ImportRequest *importing = context;
    importing->job = NULL;
    importing->job_result = result->code;
    error_format(&importing->job_error, 0, "%s", result->message);
    fd_close(&importing->pipe_fd);
    if (!importing->is_folder)
        importing->dump_fd = TAKE_FD(result->output_fd);
    switch (importing->state) {
    case IMPORT_PARSING:
        if (result->code < 0)
            return conclude(importing);
        return set_state(importing, IMPORT_STORING);
    case IMPORT_STORING: /* store_done goes on */
        return;
    case IMPORT_FOLLOWING:
        return set_state(importing, IMPORT_STORING);
    case IMPORT_AWAITING_WORKER:
        return conclude(importing);
    }
}

static void on_interrupt(Operation *operation)
{
    ImportRequest *importing = CONTAINER_OF(operation, ImportRequest, operation);
    if (operation->connection)
        return;
    importing->is_cancelled = true;
    job_cancel(TAKE(importing->job));
    fd_close(&importing->pipe_fd);
    if (importing->state == IMPORT_FOLLOWING)
        set_state(importing, IMPORT_STORING);
    else if (importing->state != IMPORT_STORING)
        import_request_free(importing);
}

static int prepare_file(ImportRequest *importing, const Profd__Import *request, const IntArray *fds, Error *error)
{
    if (!fds->count || fds->count > 2 || request->follow)
        return error_set(error, -EINVAL,
                         "an import takes the descriptor of its file, and may take a socket for questions; only a "
                         "folder can be followed");
    text_clean(request->format, importing->argument.text, sizeof importing->argument.text);
    importing->input_fd = io_keep_file(fds->items[0]);
    importing->answerer_fd = fds->count > 1 ? fcntl(fds->items[1], F_DUPFD_CLOEXEC, 0) : -1;
    return 0;
}

static int prepare_folder(ImportRequest *importing, const Profd__Import *request, const IntArray *fds, Error *error)
{
    bool wants_babeltrace = string_equal(request->format, DUMP_WORD_BABELTRACE);
    if (fds->count != 1)
        return error_set(error, -EINVAL, "an import of a folder takes one descriptor, a socket for questions");
    if (*request->format && !wants_babeltrace && !string_equal(request->format, "ctf"))
        return error_set(error, -EINVAL, "--from: there is no format '%.80s' for a folder; choose ctf or babeltrace",
                         request->format);
    int r = io_find_program(TRACES_PROGRAM, installed_libexec_directory, &importing->program);
    if (r < 0)
        return error_set(error, r, TRACES_PROGRAM " is neither beside profd nor in %s; run make install again",
                         installed_libexec_directory);
    snprintf(importing->argument.text, sizeof importing->argument.text, "%s,%s",
             request->follow ? DUMP_WORD_FOLLOW : "", wants_babeltrace ? DUMP_WORD_BABELTRACE : "");
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return 0;
    importing->dump_fd = ends[0];
    importing->pipe_fd = ends[1];
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    importing->answerer_fd = fcntl(fds->items[0], F_DUPFD_CLOEXEC, 0);
    if (importing->answerer_fd >= 0 && sd_event_add_io(importing->services->loop, &importing->dump_ready, ends[0],
                                                       EPOLLIN, on_dump_ready, importing) >= 0)
        importing->input_fd = io_memory_file("", 0);
    return 0;
}

/* Where descriptors or memory run out, the two functions above leave it without an input. */
static int start(ImportRequest *importing, const Profd__Import *request, const IntArray *fds, Error *error)
{
    SourceSet sources = request->is_folder ? SOURCE_BIT(SOURCE_ROS2) | SOURCE_BIT(SOURCE_HEAP) : SOURCE_BIT(SOURCE_CPU);
    int r = request->is_folder ? prepare_folder(importing, request, fds, error)
                               : prepare_file(importing, request, fds, error);
    if (r < 0)
        return r;
    r = naming_read(request->name, request->labels, request->n_labels, sources, &importing->naming, error);
    if (r < 0)
        return r;
    if (*importing->running > MAX_IMPORTS)
        return error_set(error, -EBUSY, "%d imports are running already; wait for one to end", MAX_IMPORTS);
    JobSpec spec = {.kind = JOB_IMPORT,
                    .argument = importing->argument.text,
                    .input_fd = importing->input_fd,
                    .output_directory = RESULT_DIRECTORY,
                    .done = on_done,
                    .answerer_fd = importing->answerer_fd < 0 ? NULL : &importing->answerer_fd,
                    .context = importing,
                    .program = importing->program,
                    .pipe_fd = request->is_folder ? &importing->pipe_fd : NULL,
                    .is_endless = request->follow};
    if (importing->input_fd < 0 || job_start(importing->services->jobs, &spec, &importing->job) < 0)
        return error_set(error, -EBUSY, "profd is out of memory or descriptors; try again shortly");
    return 0;
}

void request_import(const Services *services, const char *store, size_t *running, Connection *connection,
                    const Profd__Import *request, const IntArray *fds)
{
    Error error;
    ImportRequest *importing = malloc(sizeof *importing);
    if (!importing)
        return request_fail_memory(connection);
    *importing = (ImportRequest){.state = IMPORT_PARSING,
                                 .operation.interrupt = on_interrupt,
                                 .storing = {.run = store_run, .done = store_done},
                                 .feed = {next_window},
                                 .services = services,
                                 .store = store,
                                 .running = running,
                                 .is_folder = request->is_folder,
                                 .follows = request->follow,
                                 .input_fd = -1,
                                 .answerer_fd = -1,
                                 .dump_fd = -1,
                                 .pipe_fd = -1};
    (*running)++;
    int r = start(importing, request, fds, &error);
    if (r < 0) {
        request_fail(connection, r, &error);
        return import_request_free(importing);
    }
    connection_begin(connection, &importing->operation);
}
