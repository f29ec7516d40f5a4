#include "server/gateway/service_gateway.h"

#include "base/log.h"

static void on_accept(void *context, int fd, pid_t pid)
{
    ServiceGateway *gateway = context;
    clients_add_gateway(gateway->clients, fd, pid);
}

static void on_changed(void *context)
{
    ServiceGateway *gateway = context;
    gateway->on_changed(gateway->context);
}

int service_gateway_launch(ServiceGateway *gateway, const Config *config, Buffer *setup, Supervisor **ret, Error *error)
{
    const Services *services = gateway->services;
    const char *url = config->push.url;
    if (url && !gateway->push_progress) {
        int r = push_progress_open(gateway->config->db, url, services->writer, &gateway->push_progress, error);
        if (r < 0)
            return r;
    }
    if (!setup->size)
        return 0;

    SupervisorOptions options = {.loop = services->loop,
                                 .user = jobs_user(services->jobs),
                                 .progress = url ? gateway->push_progress : NULL,
                                 .restarts = true,
                                 .accept = on_accept,
                                 .changed = on_changed,
                                 .context = gateway};
    return supervisor_start(&options, setup, ret, error);
}

int service_gateway_start(ServiceGateway *gateway, Error *error)
{
    const Config *config = gateway->config;
    SCOPED(buffer_release) Buffer setup = {0};
    int r = gateway_config_pack(&config->http, &config->push, &setup, &gateway->token, error);
    if (r < 0)
        return r;
    r = service_gateway_launch(gateway, config, &setup, &gateway->supervisor, error);
    if (r < 0)
        return r;
    return gateway->supervisor ? supervisor_await(gateway->supervisor, error) : 0;
}

void service_gateway_replace(ServiceGateway *gateway, Supervisor *next, Buffer *token)
{
    supervisor_free(gateway->supervisor);
    gateway->supervisor = next;
    buffer_release(&gateway->token);
    gateway->token = EXCHANGE(*token, (Buffer){0});
}

void service_gateway_log(const ServiceGateway *gateway)
{
    const HttpConfig *http = &gateway->config->http;
    if (http->address)
        log_info("serving %s on %s", http->certificate_file ? "HTTPS" : "HTTP", gateway->supervisor->address.text);
}

void service_gateway_shut_down(ServiceGateway *gateway)
{
    supervisor_shut_down(TAKE(gateway->supervisor));
}

void service_gateway_release(ServiceGateway *gateway)
{
    push_progress_free(TAKE(gateway->push_progress));
    buffer_release(&gateway->token);
}
