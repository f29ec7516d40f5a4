/* Deleting a recording, on the writer thread. */
#include "server/requests/requests.h"

typedef struct Deletion {
    Operation operation;
    Task task;
    const char *store;
    char name[RECORDING_NAME_MAX + 1];
    int result;
    Error error;
} Deletion;

static void deletion_run(Task *task)
{
    Deletion *deletion = CONTAINER_OF(task, Deletion, task);
    deletion->result = recording_delete(deletion->store, deletion->name, &deletion->error);
}

static void deletion_done(Task *task)
{
    AUTO(free) Deletion *deletion = CONTAINER_OF(task, Deletion, task);
    if (deletion->result < 0)
        request_fail(deletion->operation.connection, deletion->result, &deletion->error);
    else
        connection_finish(deletion->operation.connection, &(Profd__Done)PROFD__DONE__INIT);
}

void request_delete(Server *server, Connection *connection, const Profd__Delete *request)
{
    Error error;
    int r = recording_check_name(request->name, &error);
    /* Even opening its file a second time in this process would drop the locks that SQLite holds on it. */
    ARRAY_EACH(recorder, &server->recorders)
        if (string_equal(recorder_name(*recorder), request->name))
            r = error_set(&error, -EBUSY, "'%s' is still being recorded; stop that first", request->name);
    Deletion *deletion = r < 0 ? NULL : malloc(sizeof *deletion);
    if (!deletion)
        return request_fail(connection, r < 0 ? r : error_memory(&error), &error);

    *deletion = (Deletion){.task = {.run = deletion_run, .done = deletion_done}, .store = server->config->db};
    snprintf(deletion->name, sizeof deletion->name, "%s", request->name);
    connection_begin(connection, &deletion->operation);
    pool_submit(server->services.writer, &deletion->task);
}
