#include "server/reload.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "server/privileges.h"
#include "server/server.h"

/* Queries wait while the old session gets its last names. */
#define HANDOVER_PATIENCE_NS (5 * NS_PER_S)

/* A pipe that was read to its end would now give the defaults, and those profile the whole system. */
static int check_readable_again(const char *file, Error *error)
{
    struct stat status;
    if (!file || string_equal(file, "/dev/null") || stat(file, &status) < 0 || S_ISREG(status.st_mode))
        return 0;
    return error_set(error, -ESPIPE, "%s is no regular file, so it cannot be read again; restart profd", file);
}

static void conclude(Server *server)
{
    Reloads *reloads = &server->reloads;
    if (reloads->failure.message[0]) {
        reloads->failed++;
        log_error("the config was not reloaded, and the old one still runs: %s", reloads->failure.message);
    } else {
        reloads->applied++;
        log_info("reloaded the config");
        if (reloads->pending.message[0])
            log_warning("%s", reloads->pending.message);
    }
    if (!server->is_stopping)
        server_announce(server);
}

static void on_handed_over(void *context)
{
    Server *server = context;
    history_set_retention(server->history->archive.target, server->config->retention);
    session_free(TAKE(server->retiring));
    config_release(&server->retired_config);
    conclude(server);
    if (EXCHANGE(server->reloads.is_due, false))
        reload_begin(server);
}

static void hand_over(Server *server, Session *next)
{
    server->retiring = EXCHANGE(server->history, next);
    SourceCost cost = collector_cost(server->retiring->collector);
    server->past_bpf_ns += cost.sampling_ns + cost.hooks_ns;
    server->past_idle_ticks += cost.idle_ticks;
    session_hand_over(server->retiring, next, HANDOVER_PATIENCE_NS, on_handed_over, server);
    server_log_collection(server);
}

/* The files of tokens and keys are read again, so a new one is taken up even where no setting has changed. */
static int renew_gateway(Server *server, Error *error)
{
    SCOPED(buffer_release) Buffer setup = {0}, token = {0};
    int r = gateway_config_pack(&server->config->http, &server->config->push, &setup, &token, error);
    if (r < 0 || buffer_equal(&setup, server->gateway ? &server->gateway->setup : &(Buffer){0}))
        return r;

    /* The new one may want the old one's port. */
    supervisor_suspend(server->gateway);
    Supervisor *gateway = NULL;
    if ((r = server_start_gateway(server, &setup, &gateway, error)) < 0) {
        supervisor_resume(server->gateway);
        return r;
    }
    supervisor_free(EXCHANGE(server->gateway, gateway));
    token = EXCHANGE(server->token, token);
    server_log_gateway(server);
    return 0;
}

/* Whatever can fail comes first, and the old session runs until then. */
static int apply(Server *server, bool changes_collection, Error *error)
{
    const Config *config = server->config;
    Session *next = NULL;
    SCOPED(strings_release) StringArray problems = {0};
    int r = privileges_check(config->sources.wanted, &problems, error);
    if (r == 0 && changes_collection && !(next = server_new_history(server)))
        r = error_memory(error);
    if (r == 0 && next)
        r = session_take_control(next, -1, true, error) ?: server_collect(server, next, error);
    if (r < 0 || (r = renew_gateway(server, error)) < 0) {
        session_free(next);
        return r;
    }

    problems = EXCHANGE(server->problems, problems);
    log_set_level(config->log_level);
    if (server->ledger && config->push.url)
        push_ledger_set_url(server->ledger, config->push.url);
    if (next)
        hand_over(server, next);
    return 0;
}

static int reload(Server *server, Error *error)
{
    Config *config = server->config;
    SCOPED(config_release) Config other = {0};
    int r = check_readable_again(config->file, error) ?: config_load(config->argc, config->argv, &other, error);
    if (r < 0)
        return r;

    SCOPED(buffer_release) Buffer fixed = {0}, collection = {0};
    config_name_changes(config, &other, CHANGE_AT_RESTART, &fixed);
    /* A capture is the input of one session. */
    config_name_changes(config, &other, CHANGE_COLLECTION, config->capture ? &fixed : &collection);
    if (fixed.failed || collection.failed)
        return error_memory(error);

    /* A session refers to its settings' lists, so those stay where they are unless it is replaced. */
    unsigned changes = CHANGE_AT_ONCE | (collection.size ? CHANGE_COLLECTION : 0);
    config_exchange(config, &other, changes);
    if ((r = apply(server, collection.size, error)) < 0) {
        config_exchange(config, &other, changes);
        return r;
    }
    if (server->retiring)
        server->retired_config = EXCHANGE(other, (Config){0});
    server->reloads.pending = (Error){""};
    if (fixed.size)
        error_format(&server->reloads.pending, 0, "a change to %s takes effect only at a restart; restart profd",
                     buffer_text(&fixed));
    return 0;
}

void reload_begin(Server *server)
{
    server->reloads.is_due = server->retiring;
    if (server->is_stopping || server->retiring)
        return;
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_monotonic_ns() / NS_PER_US);
    Error error;
    server->reloads.failure = reload(server, &error) < 0 ? error : (Error){""};
    if (!server->retiring)
        conclude(server);
}
