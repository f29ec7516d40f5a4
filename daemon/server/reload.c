#include "server/reload.h"

#include <assert.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "server/privileges.h"
#include "server/server.h"

/* Queries wait while the old session gets its last names. */
#define HANDOVER_PATIENCE_NS (5 * NS_PER_S)

typedef enum ReloadState {
    RELOAD_READING,
    RELOAD_LOADING,
    RELOAD_ENDING_GATEWAY,
    RELOAD_STARTING_GATEWAY,
    RELOAD_HANDING_OVER,
} ReloadState;

struct Reload {
    Server *server; /* NULL if it has stopped during the reading */
    ReloadState state;
    Task reading;

    /* The thread's, while it reads. */
    Config config; /* the new one. In the handover it has the old values, to which the old session refers */
    Buffer gateway_setup, token;
    int result;
    Error error;

    unsigned changes;     /* the kinds of settings that are taken up */
    Buffer fixed_names;   /* of those that differ, and are not */
    StringArray problems; /* with privileges */
    bool replaces_gateway;
    Session *next;       /* or NULL */
    Supervisor *gateway; /* the new one, or NULL */
};

static void reload_free(Reload *reload)
{
    supervisor_free(reload->gateway);
    session_free(reload->next);
    config_release(&reload->config);
    buffer_release(&reload->gateway_setup);
    buffer_release(&reload->token);
    buffer_release(&reload->fixed_names);
    strings_release(&reload->problems);
    free(reload);
}

/* Tells the service manager, and goes on with whatever has waited for the end. */
static void conclude(Server *server)
{
    if (server->is_stopping)
        return server_exit_if_idle(server);
    server_announce(server);
    if (server->reloads.is_due)
        reload_begin(server);
}

static void note_failure(Reloads *reloads, const Error *error)
{
    reloads->failure = *error;
    reloads->failed++;
    log_error("the config was not reloaded, and the old one still runs: %s", error->message);
}

static void fail(Reload *reload, const Error *error)
{
    Server *server = reload->server;
    note_failure(&server->reloads, error);
    reload_free(TAKE(server->reloads.current));
    supervisor_resume(server->gateway);
    conclude(server);
}

static void succeed(Reload *reload)
{
    Server *server = reload->server;
    server->reloads.applied++;
    log_info("reloaded the config");
    if (server->reloads.pending.message[0])
        log_warning("%s", server->reloads.pending.message);
    reload_free(TAKE(server->reloads.current));
    conclude(server);
}

static void on_handed_over(void *context)
{
    Reload *reload = context;
    Server *server = reload->server;
    history_set_retention(server->history->archive.target, server->config->retention);
    session_free(TAKE(server->retiring));
    succeed(reload);
}

static void hand_over(Reload *reload)
{
    Server *server = reload->server;
    reload->state = RELOAD_HANDING_OVER;
    server->retiring = server->history;
    server->history = TAKE(reload->next);
    SourceCost cost = collector_cost(server->retiring->collector);
    server->past_bpf_ns += cost.sampling_ns + cost.hooks_ns;
    server->past_idle_ticks += cost.idle_ticks;
    session_hand_over(server->retiring, server->history, HANDOVER_PATIENCE_NS, on_handed_over, reload);
    server_log_collection(server);
}

/* Nothing can fail any more. */
static void take_up_settings(Reload *reload)
{
    Server *server = reload->server;
    const Config *config = server->config;
    reload->problems = EXCHANGE(server->problems, reload->problems);
    if (reload->replaces_gateway) {
        supervisor_free(server->gateway);
        server->gateway = TAKE(reload->gateway);
        reload->token = EXCHANGE(server->token, reload->token);
        server_log_gateway(server);
    }
    log_set_level(config->log_level);
    if (server->ledger && config->push.url)
        push_ledger_set_url(server->ledger, config->push.url);

    server->reloads.failure = (Error){""};
    server->reloads.pending = (Error){""};
    if (reload->fixed_names.size)
        error_format(&server->reloads.pending, 0, "a change to %s takes effect only at a restart; restart profd",
                     buffer_text(&reload->fixed_names));
}

/* The next session starts only now, so that it has no time to collect anything before it takes over. */
static void commit(Reload *reload)
{
    Config *config = reload->server->config;
    config_exchange(config, &reload->config, reload->changes);
    Error error;
    if (reload->next && session_start(reload->next, &error) < 0) {
        config_exchange(config, &reload->config, reload->changes);
        return fail(reload, &error);
    }

    take_up_settings(reload);
    if (reload->next)
        hand_over(reload);
    else
        succeed(reload);
}

static void start_new_gateway(Reload *reload)
{
    reload->state = RELOAD_STARTING_GATEWAY;
    Error error;
    int r = server_start_gateway(reload->server, &reload->config, &reload->gateway_setup, &reload->gateway, &error);
    if (r < 0)
        return fail(reload, &error);
    if (!reload->gateway)
        commit(reload);
}

/* The files of tokens and keys were read again, so a new one is taken up even where no setting has changed. */
static void renew_gateway(Reload *reload)
{
    Supervisor *old = reload->server->gateway;
    reload->replaces_gateway = !buffer_equal(&reload->gateway_setup, old ? &old->setup : &(Buffer){0});
    if (!reload->replaces_gateway)
        return commit(reload);

    reload->state = RELOAD_ENDING_GATEWAY;
    if (old)
        supervisor_suspend(old);
    if (!old || old->state == GATEWAY_ENDED)
        start_new_gateway(reload);
}

void reload_notice_gateway(void *context)
{
    Server *server = context;
    Reload *reload = server->reloads.current;
    if (!reload)
        return;
    if (reload->state == RELOAD_ENDING_GATEWAY && server->gateway->state == GATEWAY_ENDED)
        start_new_gateway(reload);
    else if (reload->state == RELOAD_STARTING_GATEWAY && reload->gateway->state == GATEWAY_READY)
        commit(reload);
    else if (reload->state == RELOAD_STARTING_GATEWAY && reload->gateway->state == GATEWAY_ENDED)
        fail(reload, &reload->gateway->failure);
}

static void on_loaded(void *context, int result, const Error *error)
{
    Reload *reload = context;
    Server *server = reload->server;
    if (server->is_stopping) {
        reload_free(TAKE(server->reloads.current));
        conclude(server);
    } else if (result < 0)
        fail(reload, error);
    else
        renew_gateway(reload);
}

static int load_next_session(Reload *reload, Error *error)
{
    Server *server = reload->server;
    /* What the server's config will be. It owns nothing. */
    Config future = *server->config, spare = reload->config;
    config_exchange(&future, &spare, reload->changes);

    reload->next = server_new_history(server, &future);
    if (!reload->next)
        return error_memory(error);
    int r = session_take_control(reload->next, -1, true, error);
    if (r < 0)
        return r;
    r = server_set_scope(server, &future, reload->next, error);
    if (r < 0)
        return r;
    reload->state = RELOAD_LOADING;
    session_load_in_background(reload->next, on_loaded, reload);
    return 0;
}

static int compare_configs(Reload *reload, Error *error)
{
    const Config *config = reload->server->config;
    SCOPED(buffer_release) Buffer collection = {0};
    config_name_changes(config, &reload->config, CHANGE_AT_RESTART, &reload->fixed_names);
    /* A capture is the input of one session. */
    config_name_changes(config, &reload->config, CHANGE_COLLECTION,
                        config->capture ? &reload->fixed_names : &collection);
    if (reload->fixed_names.failed || collection.failed)
        return error_memory(error);

    /* A session refers to its settings' lists, so those stay where they are unless it is replaced. */
    reload->changes = CHANGE_AT_ONCE;
    SourceSet wanted = config->sources.wanted;
    if (collection.size) {
        reload->changes |= CHANGE_COLLECTION;
        wanted = reload->config.sources.wanted;
    }
    return privileges_check(wanted, &reload->problems, error);
}

/* A pipe that was read to its end would now give the defaults, and those profile the whole system. */
static int check_readable_again(const char *file, Error *error)
{
    struct stat status;
    if (!file || string_equal(file, "/dev/null") || stat(file, &status) < 0 || S_ISREG(status.st_mode))
        return 0;
    return error_set(error, -ESPIPE, "%s is no regular file, so it cannot be read again; restart profd", file);
}

static int read_files(Reload *reload, Error *error)
{
    Config *config = &reload->config;
    int r = check_readable_again(config->file, error);
    if (r < 0)
        return r;
    r = config_load(config->argc, config->argv, config, error);
    if (r < 0)
        return r;
    return gateway_config_pack(&config->http, &config->push, &reload->gateway_setup, &reload->token, error);
}

static void reading_run(Task *task)
{
    Reload *reload = CONTAINER_OF(task, Reload, reading);
    reload->result = read_files(reload, &reload->error);
}

static void reading_done(Task *task)
{
    Reload *reload = CONTAINER_OF(task, Reload, reading);
    if (!reload->server)
        return reload_free(reload);
    if (reload->result < 0)
        return fail(reload, &reload->error);

    Error error;
    if (compare_configs(reload, &error) < 0)
        return fail(reload, &error);
    if (!(reload->changes & CHANGE_COLLECTION))
        return renew_gateway(reload);
    if (load_next_session(reload, &error) < 0)
        fail(reload, &error);
}

void reload_begin(Server *server)
{
    Reloads *reloads = &server->reloads;
    reloads->is_due = reloads->current != NULL;
    if (server->is_stopping || reloads->current)
        return;
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_monotonic_ns() / NS_PER_US);

    Reload *reload = malloc(sizeof *reload);
    if (!reload) {
        note_failure(reloads, &(Error){"out of memory"});
        return server_announce(server);
    }
    const Config *config = server->config;
    *reload = (Reload){.server = server,
                       .state = RELOAD_READING,
                       .reading = {.run = reading_run, .done = reading_done},
                       .config = {.argc = config->argc, .argv = config->argv, .file = config->file}};
    reloads->current = reload;
    pool_submit(server->services.readers, &reload->reading);
}

void reload_abandon(Server *server)
{
    assert(server->is_stopping);
    Reload *reload = server->reloads.current;
    if (!reload)
        return;
    switch (reload->state) {
    case RELOAD_READING: /* it may never end */
        reload->server = NULL;
        server->reloads.current = NULL;
        break;
    case RELOAD_ENDING_GATEWAY:
    case RELOAD_STARTING_GATEWAY:
        reload_free(TAKE(server->reloads.current));
        break;
    case RELOAD_LOADING: /* these end by themselves, and soon */
    case RELOAD_HANDING_OVER:
        break;
    }
}
