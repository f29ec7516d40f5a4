#include "server/requests/requests.h"

void request_fail(Connection *connection, int result, const Error *error)
{
    Profd__Failure__Code code = result == -EINVAL                       ? PROFD__FAILURE__CODE__INVALID
                                : result == -EPERM                      ? PROFD__FAILURE__CODE__DENIED
                                : result == -EBUSY || result == -EAGAIN ? PROFD__FAILURE__CODE__BUSY
                                                                        : PROFD__FAILURE__CODE__FAILED;
    connection_fail(connection, code, error->message);
}

static void request_cut(Server *server, Connection *connection)
{
    if (!server->history)
        return connection_fail(connection, PROFD__FAILURE__CODE__INVALID,
                               "this profd only reads a store, and collects nothing; ask the service");
    Profd__Done done = PROFD__DONE__INIT;
    done.time_ns = session_cut(server->history);
    connection_finish(connection, &done);
}

void request_handle(Server *server, Connection *connection, Profd__Request *request, const IntArray *fds)
{
    uid_t uid = connection_peer(connection).uid;
    bool writes = request->command_case == PROFD__REQUEST__COMMAND_RECORD ||
                  request->command_case == PROFD__REQUEST__COMMAND_IMPORT ||
                  request->command_case == PROFD__REQUEST__COMMAND_ADD_SYMBOLS ||
                  request->command_case == PROFD__REQUEST__COMMAND_REMOVE;
    if (server->is_stopping)
        return connection_fail(connection, PROFD__FAILURE__CODE__BUSY, "profd is stopping; try again when it is back");
    if (writes && uid != 0 && uid != geteuid())
        return connection_fail(connection, PROFD__FAILURE__CODE__DENIED,
                               "only root may record, import, add symbols or delete; run it with sudo");

    if (request->command_case == PROFD__REQUEST__COMMAND_LIST && request_catalog(server, connection, request->list))
        return;

    switch (request->command_case) {
    case PROFD__REQUEST__COMMAND_STATUS:
        return request_status(server, connection, request->status);
    case PROFD__REQUEST__COMMAND_DOCTOR:
        return request_doctor(server, connection, request->doctor);
    case PROFD__REQUEST__COMMAND_QUERY:
    case PROFD__REQUEST__COMMAND_LIST:
    case PROFD__REQUEST__COMMAND_REPORT:
    case PROFD__REQUEST__COMMAND_COUNTERS:
    case PROFD__REQUEST__COMMAND_SPANS:
    case PROFD__REQUEST__COMMAND_TIMELINE:
    case PROFD__REQUEST__COMMAND_DIFF:
    case PROFD__REQUEST__COMMAND_SERIES:
    case PROFD__REQUEST__COMMAND_OUTBOX:
        return request_query(server, connection, request, fds);
    case PROFD__REQUEST__COMMAND_CUT:
        return request_cut(server, connection);
    case PROFD__REQUEST__COMMAND_WEB:
        return request_web(server, connection, request->web);
    case PROFD__REQUEST__COMMAND_RECORD:
        return request_record(server, connection, request->record, fds);
    case PROFD__REQUEST__COMMAND_IMPORT:
        return request_import(server, connection, request->import, fds);
    case PROFD__REQUEST__COMMAND_ADD_SYMBOLS:
        return request_add_symbols(server, connection, request->add_symbols, fds);
    case PROFD__REQUEST__COMMAND_REMOVE:
        return request_delete(server, connection, request->remove);
    default:
        return connection_fail(connection, PROFD__FAILURE__CODE__INVALID,
                               "the request has no command that profd " PROFD_VERSION
                               " knows; set one, or upgrade profd");
    }
}
