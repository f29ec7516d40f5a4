/* A worker reads the client's file, and a reader thread checks what it made and stores that in one transaction. */
#include <fcntl.h>

#include "model/dump.h"
#include "server/naming.h"
#include "server/requests.h"

/* Each may hold a reader thread while it is stored. */
#define MAX_IMPORTS 2

typedef struct Importing {
    Operation operation;
    Task storing;
    WindowFeed feed;
    Server *server;
    Naming naming;
    ShortText format;
    int input_fd, answerer_fd, dump_fd;
    Job *job;
    _Atomic bool is_cancelled;

    /* From the reader thread. */
    Dump dump;
    char name[RECORDING_NAME_MAX + 1];
    int result;
    Error error;
} Importing;

static void importing_free(Importing *importing)
{
    job_cancel(importing->job);
    importing->server->import_count--;
    naming_release(&importing->naming);
    fd_close(&importing->input_fd);
    fd_close(&importing->answerer_fd);
    fd_close(&importing->dump_fd);
    dump_release(&importing->dump);
    free(importing);
}

static int next_window(WindowFeed *feed, Window **ret, Error *error)
{
    Importing *importing = CONTAINER_OF(feed, Importing, feed);
    int r = importing->is_cancelled ? -ECANCELED : dump_next(&importing->dump, ret);
    return r < 0 ? error_set(error, r, "%s", r == -EBADMSG ? "its times or sizes are out of range" : strerror(-r)) : r;
}

static void store_run(Task *task)
{
    Importing *importing = CONTAINER_OF(task, Importing, storing);
    int *result = &importing->result;
    if ((*result = dump_open(importing->dump_fd, &importing->dump)) < 0)
        return error_format(&importing->error, *result, "the worker's result is unusable: %m");
    for (int attempt = 0; naming_next(&importing->naming, attempt, *result, importing->name); attempt++)
        *result = recording_import(importing->server->config->db, importing->name, labels_in(&importing->naming.labels),
                                   &importing->feed, &importing->error);
}

static void store_done(Task *task)
{
    Importing *importing = CONTAINER_OF(task, Importing, storing);
    Connection *connection = importing->operation.connection;
    Profd__Started started = PROFD__STARTED__INIT;
    started.recording = importing->name;
    Profd__Done done = PROFD__DONE__INIT;
    done.notes = importing->dump.notes.items;
    done.n_notes = importing->dump.notes.count;
    if (importing->result < 0)
        request_fail(connection, importing->result, &importing->error);
    else {
        connection_send_started(connection, &started);
        connection_finish(connection, &done);
    }
    importing_free(importing);
}

static void on_done(void *context, JobResult *result)
{
    Importing *importing = context;
    importing->job = NULL;
    if (result->code < 0) {
        request_fail(importing->operation.connection, error_set(&importing->error, result->code, "%s", result->message),
                     &importing->error);
        return importing_free(importing);
    }
    importing->dump_fd = TAKE_FD(result->output_fd);
    pool_submit(importing->server->services.readers, &importing->storing);
}

static void on_interrupt(Operation *operation)
{
    Importing *importing = CONTAINER_OF(operation, Importing, operation);
    importing->is_cancelled = !operation->connection;
    if (!operation->connection && importing->job)
        importing_free(importing);
}

static int start(Importing *importing, const Profd__Import *request, const IntArray *fds, Error *error)
{
    if (!fds->count || fds->count > 2)
        return error_set(error, -EINVAL,
                         "an import takes the descriptor of its file, and may take a socket for questions");
    if (importing->server->import_count > MAX_IMPORTS)
        return error_set(error, -EBUSY, "%d imports are running already; wait for one to end", MAX_IMPORTS);
    int r = naming_read(request->name, request->labels, request->n_labels, SOURCE_BIT(SOURCE_CPU), &importing->naming,
                        error);
    if (r < 0)
        return r;
    text_clean(request->format, importing->format.text, sizeof importing->format.text);
    importing->input_fd = fcntl(fds->items[0], F_DUPFD_CLOEXEC, 0);
    importing->answerer_fd = fds->count > 1 ? fcntl(fds->items[1], F_DUPFD_CLOEXEC, 0) : -1;
    JobSpec spec = {.kind = JOB_IMPORT,
                    .argument = importing->format.text,
                    .input_fd = importing->input_fd,
                    .done = on_done,
                    .answerer_fd = importing->answerer_fd < 0 ? NULL : &importing->answerer_fd,
                    .context = importing};
    if (importing->input_fd < 0 || job_start(importing->server->services.jobs, &spec, &importing->job) < 0)
        return error_set(error, -EBUSY, "profd is out of memory or descriptors; try again shortly");
    return 0;
}

void request_import(Server *server, Connection *connection, const Profd__Import *request, const IntArray *fds)
{
    Error error;
    Importing *importing = malloc(sizeof *importing);
    if (!importing)
        return request_fail(connection, error_memory(&error), &error);
    *importing = (Importing){.operation.interrupt = on_interrupt,
                             .storing = {.run = store_run, .done = store_done},
                             .feed = {next_window},
                             .server = server,
                             .input_fd = -1,
                             .answerer_fd = -1,
                             .dump_fd = -1};
    server->import_count++;
    int r = start(importing, request, fds, &error);
    if (r < 0) {
        request_fail(connection, r, &error);
        return importing_free(importing);
    }
    connection_begin(connection, &importing->operation);
}
