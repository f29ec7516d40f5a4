/* profctl web: the service's own address, or that of a gateway which lasts as long as the request. */
#pragma once

#include "server/gateway/service_gateway.h"

/* It keeps the temporary gateways counted in `*running`. A profd that collects is sure to have a store. */
void request_web(const ServiceGateway *service, bool is_collecting, size_t *running, Connection *connection,
                 const Profd__Web *request, const IntArray *fds);
