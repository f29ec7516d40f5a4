/* A query waits until the open window is in the store, and then a worker answers it from there. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/proto.h"
#include "job.pb-c.h"
#include "server/requests/requests.h"

/* Answers wait in memory until their clients take them. */
#define MAX_BACKLOG_BYTES (1 * GIB)
#define MAX_DONE_BYTES (WIRE_MAX_RESPONSE_BYTES - 64)

typedef struct Asking {
    Operation operation;
    SyncWaiter waiter;
    Server *server;
    int64_t until_ns;
    bool may_read_recordings;
    Session *syncing;
    uint64_t synced_start_ns; /* sessions are synced in the order in which they started */
    Buffer input;             /* a QueryJob */
    int input_fd;
    int answerer_fd; /* the client's socket for the files of an answer, or -1 */
    Job *job;
    DebugFileWaiter seeking;
    bool may_seek; /* for debug files, and then to ask again */
    int answer_fd; /* meanwhile; or -1 */
} Asking;

static void asking_free(Asking *asking)
{
    job_cancel(asking->job);
    debug_file_finder_leave(&asking->seeking);
    fd_close(&asking->answer_fd);
    buffer_release(&asking->input);
    fd_close(&asking->input_fd);
    fd_close(&asking->answerer_fd);
    free(asking);
}

static void append_note(Asking *asking, const Error *note)
{
    PROTO_APPEND_ONE(&asking->input, Profd__QueryJob, PROFD__QUERY_JOB__INIT, notes, (char *)note->message);
}

/* The worker's output is the data, a Done message, and the size of that. */
static Profd__Done *read_done(int fd, uint64_t *ret_data_size)
{
    struct stat status;
    uint32_t size;
    if (fstat(fd, &status) < 0 || pread(fd, &size, sizeof size, status.st_size - (off_t)sizeof size) != sizeof size ||
        size > MAX_DONE_BYTES || size > (uint64_t)status.st_size - sizeof size)
        return NULL;
    *ret_data_size = (uint64_t)status.st_size - sizeof size - size;
    AUTO(free) uint8_t *bytes = malloc(size + 1);
    return bytes && pread(fd, bytes, size, (off_t)*ret_data_size) == size ? profd__done__unpack(NULL, size, bytes)
                                                                          : NULL;
}

static uint64_t backlog_of(const Server *server)
{
    uint64_t bytes = 0;
    ARRAY_EACH(connection, &server->connections)
        bytes += connection_backlog(*connection);
    return bytes;
}

static void send_answer(Asking *asking)
{
    Connection *connection = asking->operation.connection;
    uint64_t size = 0;
    Profd__Done *done = read_done(asking->answer_fd, &size);
    bool is_seeking = done && EXCHANGE(asking->may_seek, false) &&
                      debug_file_finder_search(asking->server->debug_file_finder, done->unnamed_builds,
                                               done->n_unnamed_builds, &asking->seeking);
    if (!done)
        connection_fail(connection, PROFD__FAILURE__CODE__FAILED, "the worker's answer is malformed");
    else if (!is_seeking && size > MIB && backlog_of(asking->server) + size > MAX_BACKLOG_BYTES)
        connection_fail(connection, PROFD__FAILURE__CODE__BUSY,
                        "other clients have yet to take their answers; try again shortly");
    else if (!is_seeking)
        connection_finish_with_file(connection, TAKE_FD(asking->answer_fd), size, done);
    profd__done__free_unpacked(done, NULL);
    if (!is_seeking)
        asking_free(asking);
}

static void on_done(void *context, JobResult *result)
{
    Asking *asking = context;
    Error error;
    asking->job = NULL;
    asking->answer_fd = TAKE_FD(result->output_fd);
    if (result->code == 0) {
        session_set_aside(asking->server->history, result->message);
        return send_answer(asking);
    }
    request_fail(asking->operation.connection, error_set(&error, result->code, "%s", result->message), &error);
    asking_free(asking);
}

static void start_job(Asking *asking)
{
    Server *server = asking->server;
    Connection *connection = asking->operation.connection;
    asking->input_fd = asking->input.failed ? -ENOMEM : io_memory_file(asking->input.bytes, asking->input.size);
    JobSpec spec = {.kind = JOB_QUERY,
                    .argument = server->config->db,
                    .input_fd = asking->input_fd,
                    .done = on_done,
                    .answerer_fd = asking->answerer_fd < 0 ? NULL : &asking->answerer_fd,
                    .context = asking};
    if (connection && asking->input_fd >= 0 && job_start(server->services.jobs, &spec, &asking->job) == 0)
        return;
    connection_fail(connection, PROFD__FAILURE__CODE__BUSY, "profd is out of memory or descriptors; try again shortly");
    asking_free(asking);
}

static void on_sought(DebugFileWaiter *waiter, DebugFileResult result)
{
    Asking *asking = CONTAINER_OF(waiter, Asking, seeking);
    if (result == DEBUG_FILE_NOTHING)
        return send_answer(asking);
    if (result == DEBUG_FILE_GOES_ON)
        append_note(asking, &(Error){"debug files are still being fetched or read; ask again shortly for their names"});
    fd_close(&asking->answer_fd);
    fd_close(&asking->input_fd);
    start_job(asking);
}

static void consider(Asking *asking, Session *session)
{
    if (session && (session->archive.target || session->predecessor) && !session->finish_by_ns &&
        session->started_ns > asking->synced_start_ns && asking->until_ns > session_unstored_since_ns(session) &&
        (!asking->syncing || session->started_ns < asking->syncing->started_ns))
        asking->syncing = session;
}

static void sync_next(Asking *asking)
{
    asking->syncing = NULL;
    consider(asking, asking->server->history);
    for (size_t i = 0; asking->may_read_recordings && i < asking->server->recorders.count; i++)
        consider(asking, recorder_session(asking->server->recorders.items[i]));
    if (!asking->syncing)
        return start_job(asking);
    asking->synced_start_ns = asking->syncing->started_ns;
    session_sync(asking->syncing, &asking->waiter);
}

static void on_synced(SyncWaiter *waiter)
{
    Asking *asking = CONTAINER_OF(waiter, Asking, waiter);
    const Error *problem = &asking->syncing->archive.problem;
    Error note = {0};
    if (problem->message[0])
        error_format(&note, 0, "the latest samples are missing, since they cannot be stored: %s", problem->message);
    else if (waiter->unfinished)
        error_format(&note, 0, "%" PRIu64 " recent samples are still being unwound and are missing; ask again shortly",
                     waiter->unfinished);
    else if (waiter->lacks_flush)
        error_format(&note, 0, "the latest counts are still being collected and are missing; ask again shortly");
    else if (waiter->lacks_names)
        error_format(&note, 0, "some names or lines are still being read; ask again shortly for them");
    if (note.message[0])
        append_note(asking, &note);
    sync_next(asking);
}

static void on_interrupt(Operation *operation)
{
    Asking *asking = CONTAINER_OF(operation, Asking, operation);
    if (!operation->connection && (asking->job || asking->seeking.search))
        asking_free(asking);
}

/* NULL for a request that lacks its query. */
static Profd__Selection **selection_in(Profd__Request *request)
{
    switch (request->command_case) {
    case PROFD__REQUEST__COMMAND_QUERY:
        return &request->query->selection;
    case PROFD__REQUEST__COMMAND_DIFF:
        return request->diff->query ? &request->diff->query->selection : NULL;
    case PROFD__REQUEST__COMMAND_SERIES:
        return request->series->query ? &request->series->query->selection : NULL;
    case PROFD__REQUEST__COMMAND_REPORT:
        return &request->report->selection;
    case PROFD__REQUEST__COMMAND_COUNTERS:
        return &request->counters->selection;
    case PROFD__REQUEST__COMMAND_SPANS:
        return &request->spans->selection;
    case PROFD__REQUEST__COMMAND_TIMELINE:
        return &request->timeline->selection;
    default:
        return &request->list->selection;
    }
}

/* The root process parses no selector, so this errs towards no. */
static bool wants_only_cpu(const char *selector)
{
    const char *rest = string_after(selector, profile_type_cpu.name) ?: selector;
    return (!*rest || *rest == '{') && !strstr(rest, "__name__") && !strstr(rest, LABEL_RECORDING);
}

static void plan_sync(Asking *asking, const Profd__Request *request, const Profd__Selection *selection)
{
    Profd__Request__CommandCase command = request->command_case;
    bool is_profile = command == PROFD__REQUEST__COMMAND_QUERY || command == PROFD__REQUEST__COMMAND_DIFF ||
                      (command == PROFD__REQUEST__COMMAND_SERIES && !request->series->counters);
    asking->until_ns = MAXIMUM(asking->until_ns, selection->until_ns ?: INT64_MAX);
    asking->waiter.needs_flush |= !is_profile || !wants_only_cpu(selection->selector);
    asking->may_read_recordings |=
        command == PROFD__REQUEST__COMMAND_LIST || strstr(selection->selector, LABEL_RECORDING);
}

void request_query(Server *server, Connection *connection, Profd__Request *request, const IntArray *fds)
{
    /* The outbox has only windows that have ended, so it waits for none. */
    Profd__Selection *unused = NULL;
    bool is_outbox = request->command_case == PROFD__REQUEST__COMMAND_OUTBOX;
    Profd__Selection **place = is_outbox ? &unused : selection_in(request);
    if (!place)
        return connection_fail(connection, PROFD__FAILURE__CODE__INVALID, "the request lacks its query; set one");
    Asking *asking = malloc(sizeof *asking);
    if (!asking)
        return connection_fail(connection, PROFD__FAILURE__CODE__BUSY, "profd is out of memory");
    *asking = (Asking){.operation.interrupt = on_interrupt,
                       .waiter.synced = on_synced,
                       .server = server,
                       .seeking.done = on_sought,
                       .may_seek = request->command_case == PROFD__REQUEST__COMMAND_QUERY ||
                                   request->command_case == PROFD__REQUEST__COMMAND_DIFF,
                       .answer_fd = -1,
                       .input_fd = -1,
                       .answerer_fd = -1};
    bool may_write_files = request->command_case == PROFD__REQUEST__COMMAND_SPANS ||
                           request->command_case == PROFD__REQUEST__COMMAND_REPORT;
    if (may_write_files && fds->count && (asking->answerer_fd = fcntl(fds->items[0], F_DUPFD_CLOEXEC, 0)) < 0) {
        asking_free(asking);
        return connection_fail(connection, PROFD__FAILURE__CODE__BUSY,
                               "profd is out of descriptors; try again shortly");
    }

    Profd__Selection *given = *place, selection = given ? *given : (Profd__Selection)PROFD__SELECTION__INIT;
    selection.now_ns = selection.now_ns ?: clock_wall_ns();
    Profd__QueryJob job = PROFD__QUERY_JOB__INIT;
    job.request = request;
    job.wakeup_cost_ns = server->config->wakeup_cost_ns;
    job.started_ns = server->history ? server->history->started_ns : 0;
    *place = &selection;
    proto_append(&asking->input, &job.base);
    *place = given;

    connection_begin(connection, &asking->operation);
    if (!is_outbox)
        plan_sync(asking, request, &selection);
    if (request->command_case == PROFD__REQUEST__COMMAND_DIFF && request->diff->baseline)
        plan_sync(asking, request, request->diff->baseline);
    sync_next(asking);
}
