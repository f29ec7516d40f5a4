#include "server/requests.h"

void request_import(UNUSED Server *server, Connection *connection, UNUSED const Profd__Import *request,
                    UNUSED const IntArray *fds)
{
    connection_fail(connection, PROFD__FAILURE__CODE__INVALID, "there is no importer");
}
