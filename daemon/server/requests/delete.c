#include "server/requests/delete.h"

#include "server/requests/reply.h"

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

void request_delete(const Sessions *sessions, Pool *writer, const char *store, Connection *connection,
                    const Profd__Delete *request)
{
    Error error;
    int r = recording_check_name(request->name, &error);
    /* Even opening its file a second time in this process would drop the locks that SQLite holds on it. */
    if (sessions_is_recording(sessions, request->name))
        r = error_set(&error, -EBUSY, "'%s' is still being recorded; stop that first", request->name);
    if (r < 0)
        return request_fail(connection, r, &error);
    Deletion *deletion = malloc(sizeof *deletion);
    if (!deletion)
        return request_fail_memory(connection);

    *deletion = (Deletion){.task = {.run = deletion_run, .done = deletion_done}, .store = store};
    snprintf(deletion->name, sizeof deletion->name, "%s", request->name);
    connection_begin(connection, &deletion->operation);
    pool_submit(writer, &deletion->task);
}
