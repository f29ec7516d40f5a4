#include "server/reload.h"

#include <assert.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "server/privileges.h"

typedef enum ReloadState {
    RELOAD_READING,
    RELOAD_LOADING,
    RELOAD_ENDING_GATEWAY,
    RELOAD_STARTING_GATEWAY,
    RELOAD_HANDING_OVER,
} ReloadState;

struct Reload {
    Reloader *reloader; /* NULL if it has stopped during the reading */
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

static void set_state(Reload *reload, ReloadState state)
{
    static const char *const steps[] = {[RELOAD_READING] = "reading the config",
                                        [RELOAD_LOADING] = "loading the next session",
                                        [RELOAD_ENDING_GATEWAY] = "ending the old gateway",
                                        [RELOAD_STARTING_GATEWAY] = "starting the new gateway",
                                        [RELOAD_HANDING_OVER] = "handing the history over"};
    assert(state >= reload->state);
    log_debug("reload: %s", steps[state]);
    reload->state = state;
}

void reloader_announce_ready(const Reloader *reloader)
{
    sd_notifyf(0, "READY=1\nSTATUS=Sampling at %u Hz%s", reloader->config->sources.frequency_hz,
               reloader->outcomes.failure.message[0] ? "; the last reload failed" : "");
}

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
static void conclude(Reloader *reloader)
{
    if (reloader->is_stopped)
        return reloader->on_stopped(reloader->context);
    reloader_announce_ready(reloader);
    if (reloader->is_due)
        reloader_begin(reloader);
}

static void note_failure(ReloadOutcomes *reloads, const Error *error)
{
    reloads->failure = *error;
    reloads->failed++;
    log_error("the config was not reloaded, and the old one still runs: %s", error->message);
}

static void fail(Reload *reload, const Error *error)
{
    Reloader *reloader = reload->reloader;
    note_failure(&reloader->outcomes, error);
    reload_free(TAKE(reloader->current));
    supervisor_resume(reloader->gateway->supervisor);
    conclude(reloader);
}

static void succeed(Reload *reload)
{
    Reloader *reloader = reload->reloader;
    reloader->outcomes.applied++;
    log_info("reloaded the config");
    if (reloader->outcomes.pending.message[0])
        log_warning("%s", reloader->outcomes.pending.message);
    reload_free(TAKE(reloader->current));
    conclude(reloader);
}

static void on_handed_over(void *context)
{
    Reload *reload = context;
    sessions_end_handover(reload->reloader->sessions);
    succeed(reload);
}

static void hand_over(Reload *reload)
{
    Reloader *reloader = reload->reloader;
    set_state(reload, RELOAD_HANDING_OVER);
    sessions_begin_handover(reloader->sessions, TAKE(reload->next), on_handed_over, reload);
    sessions_log_history(reloader->sessions, clients_socket_path(reloader->clients));
}

/* Nothing can fail any more. */
static void take_up_settings(Reload *reload)
{
    Reloader *reloader = reload->reloader;
    const Config *config = reloader->config;
    reload->problems = EXCHANGE(reloader->sessions->missing_privileges, reload->problems);
    if (reload->replaces_gateway) {
        service_gateway_replace(reloader->gateway, TAKE(reload->gateway), &reload->token);
        service_gateway_log(reloader->gateway);
    }
    log_set_level(config->log_level);
    if (reloader->gateway->push_progress && config->push.url)
        push_progress_set_url(reloader->gateway->push_progress, config->push.url);

    reloader->outcomes.failure = (Error){""};
    reloader->outcomes.pending = (Error){""};
    if (reload->fixed_names.size)
        error_format(&reloader->outcomes.pending, 0, "a change to %s takes effect only at a restart; restart profd",
                     buffer_text(&reload->fixed_names));
}

/* The next session starts only now, so that it has no time to collect anything before it takes over. */
static void commit(Reload *reload)
{
    Config *config = reload->reloader->config;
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
    set_state(reload, RELOAD_STARTING_GATEWAY);
    Error error;
    int r = service_gateway_launch(reload->reloader->gateway, &reload->config, &reload->gateway_setup, &reload->gateway,
                                   &error);
    if (r < 0)
        return fail(reload, &error);
    if (!reload->gateway)
        commit(reload);
}

/* The files of tokens and keys were read again, so a new one is taken up even where no setting has changed. */
static void renew_gateway(Reload *reload)
{
    Supervisor *old = reload->reloader->gateway->supervisor;
    reload->replaces_gateway = !buffer_equal(&reload->gateway_setup, old ? &old->setup : &(Buffer){0});
    if (!reload->replaces_gateway)
        return commit(reload);

    set_state(reload, RELOAD_ENDING_GATEWAY);
    if (old)
        supervisor_suspend(old);
    if (!old || old->state == GATEWAY_ENDED)
        start_new_gateway(reload);
}

void reloader_notice_gateway(Reloader *reloader)
{
    Reload *reload = reloader->current;
    if (!reload)
        return;
    if (reload->state == RELOAD_ENDING_GATEWAY && reloader->gateway->supervisor->state == GATEWAY_ENDED)
        start_new_gateway(reload);
    else if (reload->state == RELOAD_STARTING_GATEWAY && reload->gateway->state == GATEWAY_READY)
        commit(reload);
    else if (reload->state == RELOAD_STARTING_GATEWAY && reload->gateway->state == GATEWAY_ENDED)
        fail(reload, &reload->gateway->failure);
}

static void on_loaded(void *context, int result, const Error *error)
{
    Reload *reload = context;
    Reloader *reloader = reload->reloader;
    if (reloader->is_stopped) {
        reload_free(TAKE(reloader->current));
        conclude(reloader);
    } else if (result < 0)
        fail(reload, error);
    else
        renew_gateway(reload);
}

static int load_next_session(Reload *reload, Error *error)
{
    Reloader *reloader = reload->reloader;
    /* What the daemon's config will be. It owns nothing. */
    Config future = *reloader->config, spare = reload->config;
    config_exchange(&future, &spare, reload->changes);

    reload->next = sessions_new_history(reloader->sessions, &future);
    if (!reload->next)
        return error_memory(error);
    int r = session_take_control(reload->next, -1, true, error);
    if (r < 0)
        return r;
    r = sessions_set_history_scope(reloader->sessions, &future, reload->next, error);
    if (r < 0)
        return r;
    set_state(reload, RELOAD_LOADING);
    session_load_in_background(reload->next, on_loaded, reload);
    return 0;
}

static int compare_configs(Reload *reload, Error *error)
{
    const Config *config = reload->reloader->config;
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
    if (!reload->reloader)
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

void reloader_begin(Reloader *reloader)
{
    reloader->is_due = reloader->current != NULL;
    if (reloader->is_stopped || reloader->current)
        return;
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_monotonic_ns() / NS_PER_US);

    Reload *reload = malloc(sizeof *reload);
    if (!reload) {
        note_failure(&reloader->outcomes, &(Error){"out of memory"});
        return reloader_announce_ready(reloader);
    }
    const Config *config = reloader->config;
    *reload = (Reload){.reloader = reloader,
                       .reading = {.run = reading_run, .done = reading_done},
                       .config = {.argc = config->argc, .argv = config->argv, .file = config->file}};
    reloader->current = reload;
    set_state(reload, RELOAD_READING);
    pool_submit(reloader->readers, &reload->reading);
}

void reloader_stop(Reloader *reloader)
{
    reloader->is_stopped = true;
    Reload *reload = reloader->current;
    if (!reload)
        return;
    switch (reload->state) {
    case RELOAD_READING: /* it may never end */
        reload->reloader = NULL;
        reloader->current = NULL;
        break;
    case RELOAD_ENDING_GATEWAY:
    case RELOAD_STARTING_GATEWAY:
        reload_free(TAKE(reloader->current));
        break;
    case RELOAD_LOADING: /* these end by themselves, and soon */
    case RELOAD_HANDING_OVER:
        break;
    }
}
