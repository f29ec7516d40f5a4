#include "server/requests/query.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/log.h"
#include "base/proto.h"
#include "job.pb-c.h"
#include "schema/request.h"
#include "server/requests/reply.h"

/* Answers wait in memory until their clients take them. */
#define MAX_BACKLOG_BYTES (1 * GIB)
#define MAX_DONE_BYTES (WIRE_MAX_RESPONSE_BYTES - 64)

typedef struct PendingQuery {
    Operation operation;
    SyncWaiter waiter;
    const Sessions *sessions;
    const Clients *clients;
    DebugFileFinder *finder;
    int64_t until_ns;
    bool may_read_recordings;
    Session *syncing;
    uint64_t synced_start_ns; /* sessions are synced in the order in which they started */
    Buffer input;             /* a QueryJob */
    int input_fd;
    int answerer_fd; /* the client's socket for the files of an answer, or -1 */
    Job *job;
    DebugFileWaiter search_waiter;
    bool may_search;      /* for debug files, and then to ask again */
    int answer_fd;        /* the worker's output, or -1 */
    uint64_t answer_size; /* of that, without the QueryFindings */
} PendingQuery;

static void pending_query_free(PendingQuery *query)
{
    job_cancel(query->job);
    debug_file_finder_leave(&query->search_waiter);
    fd_close(&query->answer_fd);
    buffer_release(&query->input);
    fd_close(&query->input_fd);
    fd_close(&query->answerer_fd);
    free(query);
}

static void append_note(PendingQuery *query, const Error *note)
{
    PROTO_APPEND_ONE(&query->input, Profd__QueryJob, PROFD__QUERY_JOB__INIT, notes, (char *)note->message);
}

/* Reads the message that ends at `*end` with its size, and moves `*end` to its start. NULL if it is malformed. */
static void *read_trailer(int fd, const ProtobufCMessageDescriptor *descriptor, uint64_t *end)
{
    uint32_t size;
    if (*end < sizeof size || pread(fd, &size, sizeof size, (off_t)(*end - sizeof size)) != sizeof size)
        return NULL;
    if (size > MAX_DONE_BYTES || size > *end - sizeof size)
        return NULL;
    *end -= sizeof size + size;
    AUTO(free) uint8_t *bytes = malloc(size + 1);
    if (!bytes || pread(fd, bytes, size, (off_t)*end) != size)
        return NULL;
    return protobuf_c_message_unpack(descriptor, NULL, size, bytes);
}

static void fail(PendingQuery *query, Profd__Failure__Code code, const char *message)
{
    connection_fail(query->operation.connection, code, message);
    pending_query_free(query);
}

static void send_answer(PendingQuery *query)
{
    uint64_t size = query->answer_size;
    AUTO(proto_free) Profd__Done *done = read_trailer(query->answer_fd, &profd__done__descriptor, &size);
    if (!done)
        return fail(query, PROFD__FAILURE__CODE__FAILED, "the worker's answer is malformed");
    if (query->may_search) {
        query->may_search = false;
        if (debug_file_finder_search(query->finder, done->unnamed_builds, done->n_unnamed_builds,
                                     &query->search_waiter))
            return log_debug("a query waits for the debug files of %zu builds", done->n_unnamed_builds);
    }
    if (size > MIB && clients_backlog(query->clients) + size > MAX_BACKLOG_BYTES)
        return fail(query, PROFD__FAILURE__CODE__BUSY,
                    "other clients have yet to take their answers; try again shortly");
    connection_finish_with_file(query->operation.connection, TAKE_FD(query->answer_fd), size, done);
    pending_query_free(query);
}

/* The worker's output is the data, a Done message for the client, and a QueryFindings message for the daemon. */
static void on_done(void *context, JobResult *result)
{
    PendingQuery *query = context;
    query->job = NULL;
    if (result->code < 0) {
        Error error;
        error_format(&error, 0, "%s", result->message);
        request_fail(query->operation.connection, result->code, &error);
        return pending_query_free(query);
    }

    query->answer_fd = TAKE_FD(result->output_fd);
    struct stat status;
    query->answer_size = fstat(query->answer_fd, &status) < 0 ? 0 : (uint64_t)status.st_size;
    AUTO(proto_free)
    Profd__QueryFindings *findings =
        read_trailer(query->answer_fd, &profd__query_findings__descriptor, &query->answer_size);
    if (!findings)
        return fail(query, PROFD__FAILURE__CODE__FAILED, "the worker's answer is malformed");
    Session *history = query->sessions->history;
    for (size_t i = 0; history && i < findings->n_damaged_segments; i++)
        session_set_aside(history, findings->damaged_segments[i]);
    send_answer(query);
}

static void start_job(PendingQuery *query)
{
    Connection *connection = query->operation.connection;
    query->input_fd = query->input.failed ? -ENOMEM : io_memory_file(query->input.bytes, query->input.size);
    JobSpec spec = {.kind = JOB_QUERY,
                    .argument = query->sessions->config->db,
                    .input_fd = query->input_fd,
                    .done = on_done,
                    .answerer_fd = query->answerer_fd < 0 ? NULL : &query->answerer_fd,
                    .context = query};
    if (connection && query->input_fd >= 0 && job_start(query->sessions->services->jobs, &spec, &query->job) == 0)
        return;
    fail(query, PROFD__FAILURE__CODE__BUSY, "profd is out of memory or descriptors; try again shortly");
}

static void on_searched(DebugFileWaiter *waiter, DebugFileResult result)
{
    PendingQuery *query = CONTAINER_OF(waiter, PendingQuery, search_waiter);
    if (result == DEBUG_FILE_NOTHING)
        return send_answer(query);
    if (result == DEBUG_FILE_GOES_ON)
        append_note(query, &(Error){"debug files are still being fetched or read; ask again shortly for their names"});
    fd_close(&query->answer_fd);
    fd_close(&query->input_fd);
    start_job(query);
}

static void consider(PendingQuery *query, Session *session)
{
    if (!session || !session_is_open(session))
        return;
    bool is_synced = session->started_ns <= query->synced_start_ns;
    if (is_synced || query->until_ns <= session_unstored_since_ns(session))
        return;
    if (!query->syncing || session->started_ns < query->syncing->started_ns)
        query->syncing = session;
}

static void sync_next(PendingQuery *query)
{
    query->syncing = NULL;
    consider(query, query->sessions->history);
    for (size_t i = 0; query->may_read_recordings && i < query->sessions->recordings.count; i++)
        consider(query, query->sessions->recordings.items[i]->session);
    if (!query->syncing)
        return start_job(query);
    query->synced_start_ns = query->syncing->started_ns;
    session_sync(query->syncing, &query->waiter);
}

static void on_synced(SyncWaiter *waiter)
{
    PendingQuery *query = CONTAINER_OF(waiter, PendingQuery, waiter);
    const Error *problem = &query->syncing->archive.problem;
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
        append_note(query, &note);
    sync_next(query);
}

static void on_interrupt(Operation *operation)
{
    PendingQuery *query = CONTAINER_OF(operation, PendingQuery, operation);
    if (!operation->connection && (query->job || query->search_waiter.search))
        pending_query_free(query);
}

/* The root process parses no selector, so this errs towards no. */
static bool wants_only_cpu(const char *selector)
{
    const char *rest = string_after(selector, profile_type_cpu.name) ?: selector;
    return (!*rest || *rest == '{') && !strstr(rest, "__name__") && !strstr(rest, LABEL_RECORDING);
}

static void plan_sync(PendingQuery *query, const Profd__Request *request, const Profd__Selection *selection)
{
    Profd__Request__CommandCase command = request->command_case;
    bool is_profile = command == PROFD__REQUEST__COMMAND_QUERY || command == PROFD__REQUEST__COMMAND_DIFF ||
                      (command == PROFD__REQUEST__COMMAND_SERIES && !request->series->counters);
    query->until_ns = MAXIMUM(query->until_ns, selection->until_ns ?: INT64_MAX);
    query->waiter.needs_flush |= !is_profile || !wants_only_cpu(selection->selector);
    query->may_read_recordings |= command == PROFD__REQUEST__COMMAND_LIST ||
                                  command == PROFD__REQUEST__COMMAND_EXPLAIN ||
                                  strstr(selection->selector, LABEL_RECORDING);
}

void request_query(const Sessions *sessions, const Clients *clients, DebugFileFinder *finder, Connection *connection,
                   Profd__Request *request, const IntArray *fds)
{
    /* The outbox has only windows that have ended, so it waits for none. */
    Profd__Selection *unused = NULL;
    bool is_outbox = request->command_case == PROFD__REQUEST__COMMAND_OUTBOX;
    Profd__Selection **place = is_outbox ? &unused : request_selection(request);
    if (!place)
        return connection_fail(connection, PROFD__FAILURE__CODE__INVALID, "the request lacks its query; set one");
    PendingQuery *query = malloc(sizeof *query);
    if (!query)
        return connection_fail(connection, PROFD__FAILURE__CODE__BUSY, "profd is out of memory");
    *query = (PendingQuery){.operation.interrupt = on_interrupt,
                            .waiter.synced = on_synced,
                            .sessions = sessions,
                            .clients = clients,
                            .finder = finder,
                            .search_waiter.done = on_searched,
                            .may_search = request->command_case == PROFD__REQUEST__COMMAND_QUERY ||
                                          request->command_case == PROFD__REQUEST__COMMAND_DIFF,
                            .answer_fd = -1,
                            .input_fd = -1,
                            .answerer_fd = -1};
    bool may_write_files = request->command_case == PROFD__REQUEST__COMMAND_SPANS ||
                           request->command_case == PROFD__REQUEST__COMMAND_REPORT;
    if (may_write_files && fds->count) {
        query->answerer_fd = fcntl(fds->items[0], F_DUPFD_CLOEXEC, 0);
        if (query->answerer_fd < 0) {
            pending_query_free(query);
            return connection_fail(connection, PROFD__FAILURE__CODE__BUSY,
                                   "profd is out of descriptors; try again shortly");
        }
    }

    Profd__Selection *given = *place, selection = given ? *given : (Profd__Selection)PROFD__SELECTION__INIT;
    selection.now_ns = selection.now_ns ?: clock_wall_ns();
    Profd__QueryJob job = PROFD__QUERY_JOB__INIT;
    job.request = request;
    job.wakeup_cost_ns = sessions->config->wakeup_cost_ns;
    job.started_ns = sessions->history ? sessions->history->started_ns : 0;
    *place = &selection;
    proto_append(&query->input, &job.base);
    *place = given;

    connection_begin(connection, &query->operation);
    if (!is_outbox)
        plan_sync(query, request, &selection);
    if (request->command_case == PROFD__REQUEST__COMMAND_DIFF && request->diff->baseline)
        plan_sync(query, request, request->diff->baseline);
    sync_next(query);
}
