#include "server/requests/reply.h"

#include "base/log.h"

static Profd__Failure__Code failure_code_for(int result)
{
    switch (result) {
    case -EINVAL:
        return PROFD__FAILURE__CODE__INVALID;
    case -EPERM:
        return PROFD__FAILURE__CODE__DENIED;
    case -EBUSY:
    case -EAGAIN:
        return PROFD__FAILURE__CODE__BUSY;
    default:
        return PROFD__FAILURE__CODE__FAILED;
    }
}

void request_fail(Connection *connection, int result, const Error *error)
{
    if (connection)
        log_debug("the request of pid %d has failed: %s", connection_peer(connection).pid, error->message);
    if (result == -ENODATA)
        return connection_fail_for_want_of_data(connection, error->message);
    connection_fail(connection, failure_code_for(result), error->message);
}

void request_fail_memory(Connection *connection)
{
    Error error;
    int r = error_memory(&error);
    request_fail(connection, r, &error);
}
