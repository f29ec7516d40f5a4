#include "server/requests/dispatch.h"

#include "base/log.h"
#include "server/requests/catalog.h"
#include "server/requests/delete.h"
#include "server/requests/doctor.h"
#include "server/requests/import.h"
#include "server/requests/query.h"
#include "server/requests/record.h"
#include "server/requests/status.h"
#include "server/requests/symbols.h"
#include "server/requests/web.h"

static void request_cut(Session *history, Connection *connection)
{
    if (!history)
        return connection_fail(connection, PROFD__FAILURE__CODE__INVALID,
                               "this profd only reads a store, and collects nothing; ask the service");
    Profd__Done done = PROFD__DONE__INIT;
    done.time_ns = session_cut(history);
    connection_finish(connection, &done);
}

static bool changes_store(const Profd__Request *request)
{
    return request->command_case == PROFD__REQUEST__COMMAND_RECORD ||
           request->command_case == PROFD__REQUEST__COMMAND_IMPORT ||
           request->command_case == PROFD__REQUEST__COMMAND_ADD_SYMBOLS ||
           request->command_case == PROFD__REQUEST__COMMAND_REMOVE;
}

static const char *command_name(const Profd__Request *request)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&profd__request__descriptor, request->command_case);
    return field ? field->name : "unknown";
}

void dispatch_request(Dispatcher *dispatcher, Connection *connection, Profd__Request *request, const IntArray *fds)
{
    struct ucred peer = connection_peer(connection);
    log_debug("request '%s' from pid %d, uid %d", command_name(request), peer.pid, (int)peer.uid);
    if (changes_store(request) && peer.uid != 0 && peer.uid != geteuid())
        return connection_fail(connection, PROFD__FAILURE__CODE__DENIED,
                               "only root may record, import, add symbols or delete; run it with sudo");

    const Services *services = dispatcher->services;
    const Config *config = dispatcher->config;
    Sessions *sessions = dispatcher->sessions;
    DaemonView view = {services, config, sessions, dispatcher->gateway, dispatcher->reloads};
    if (request->command_case == PROFD__REQUEST__COMMAND_LIST && request_is_for_catalog(request->list))
        return request_catalog(config->sources.sysfs, connection, request->list);

    switch (request->command_case) {
    case PROFD__REQUEST__COMMAND_STATUS:
        return request_status(&view, connection, request->status);
    case PROFD__REQUEST__COMMAND_DOCTOR:
        return request_doctor(&view, connection, request->doctor);
    case PROFD__REQUEST__COMMAND_QUERY:
    case PROFD__REQUEST__COMMAND_LIST:
    case PROFD__REQUEST__COMMAND_REPORT:
    case PROFD__REQUEST__COMMAND_COUNTERS:
    case PROFD__REQUEST__COMMAND_PS:
    case PROFD__REQUEST__COMMAND_EXPLAIN:
    case PROFD__REQUEST__COMMAND_EXPORT:
    case PROFD__REQUEST__COMMAND_OVERVIEW:
    case PROFD__REQUEST__COMMAND_SPANS:
    case PROFD__REQUEST__COMMAND_TIMELINE:
    case PROFD__REQUEST__COMMAND_DIFF:
    case PROFD__REQUEST__COMMAND_SERIES:
    case PROFD__REQUEST__COMMAND_OUTBOX:
        return request_query(sessions, dispatcher->clients, dispatcher->debug_file_finder, connection, request, fds);
    case PROFD__REQUEST__COMMAND_CUT:
        return request_cut(sessions->history, connection);
    case PROFD__REQUEST__COMMAND_WEB:
        return request_web(dispatcher->gateway, sessions->history != NULL, &dispatcher->running_pages, connection,
                           request->web, fds);
    case PROFD__REQUEST__COMMAND_RECORD:
        return request_record(sessions, connection, request->record, fds);
    case PROFD__REQUEST__COMMAND_IMPORT:
        return request_import(services, config->db, &dispatcher->running_imports, connection, request->import, fds);
    case PROFD__REQUEST__COMMAND_ADD_SYMBOLS:
        return request_add_symbols(services, config, connection, request->add_symbols, fds);
    case PROFD__REQUEST__COMMAND_REMOVE:
        return request_delete(sessions, services->writer, config->db, connection, request->remove);
    default:
        return connection_fail(connection, PROFD__FAILURE__CODE__INVALID,
                               "the request has no command that profd " PROFD_VERSION
                               " knows; set one, or upgrade profd");
    }
}
