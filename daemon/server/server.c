#include "server/server.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "base/cgroup.h"
#include "base/io.h"
#include "base/log.h"
#include "process/user_names.h"
#include "server/privileges.h"
#include "server/requests/requests.h"
#include "source/capture.h"
#include "store/layout.h"

/* Enough for a hung sensor in every session, and every import and probe, to leave some for status and the task scan. */
#define READER_THREADS 24

/* Root may always have a few more, so that the group cannot lock it out. */
#define MAX_CLIENTS 256
#define MAX_ROOT_CLIENTS 272

/* At the end: for names that are still being read, for the last commit, and for readers stuck in a driver. */
#define STOP_PATIENCE_NS (5 * NS_PER_S)
#define WRITER_PATIENCE_NS (30 * NS_PER_S)
#define READER_PATIENCE_NS NS_PER_S

void server_exit_if_idle(Server *server)
{
    if (server->is_stopping && !server->history && !server->recorders.count && !server->reloads.current)
        sd_event_exit(server->services.loop, 0);
}

void server_forget_recorder(Server *server, Recorder *recorder)
{
    ARRAY_REMOVE(&server->recorders, recorder);
    server_exit_if_idle(server);
}

static void on_history_finished(void *context)
{
    Server *server = context;
    server->has_failed = server->history->archive.problem.message[0];
    session_free(TAKE(server->history));
    server_exit_if_idle(server);
}

static bool is_service(const Server *server)
{
    return server->config->private_fd < 0 && !server->config->replay;
}

static void stop(Server *server)
{
    if (EXCHANGE(server->is_stopping, true))
        return;
    if (is_service(server))
        sd_notify(0, "STOPPING=1");
    listener_free(TAKE(server->listener));
    listener_free(TAKE(server->passed_listener));
    reload_abandon(server);
    if (server->history)
        session_finish(server->history, STOP_PATIENCE_NS, on_history_finished, server);
    ARRAY_EACH(recorder, &server->recorders)
        recorder_stop(*recorder, STOP_PATIENCE_NS);
    server_exit_if_idle(server);
}

static int on_signal(UNUSED sd_event_source *source, const struct signalfd_siginfo *info, void *context)
{
    if (info->ssi_signo == SIGHUP && is_service(context))
        reload_begin(context);
    else if (info->ssi_signo != SIGHUP || !io_signal_is_ignored(SIGHUP)) {
        log_info("stopping on SIG%s", sigabbrev_np((int)info->ssi_signo));
        stop(context);
    }
    return 0;
}

static void on_request(ConnectionHandler *handler, Connection *connection, Profd__Request *request, const IntArray *fds)
{
    request_handle(CONTAINER_OF(handler, Server, handler), connection, request, fds);
}

static void on_closed(ConnectionHandler *handler, Connection *connection)
{
    Server *server = CONTAINER_OF(handler, Server, handler);
    ARRAY_REMOVE(&server->connections, connection);
    if (server->config->private_fd >= 0 && connection_peer(connection).uid != GATEWAY_UID)
        stop(server);
}

static void on_client(void *context, int fd, struct ucred peer)
{
    Server *server = context;
    if (server->connections.count >= (peer.uid == 0 ? MAX_ROOT_CLIENTS : MAX_CLIENTS) ||
        ARRAY_RESERVE(&server->connections, server->connections.count + 1) < 0)
        return connection_refuse(fd, PROFD__FAILURE__CODE__BUSY, "profd has too many clients; try again shortly");
    Connection *connection =
        connection_new(server->services.loop, fd, peer, server->config->private_fd >= 0, &server->handler);
    if (connection)
        server->connections.items[server->connections.count++] = connection;
}

void server_accept_gateway(void *context, int fd, pid_t pid)
{
    on_client(context, fd, (struct ucred){pid, GATEWAY_UID, (gid_t)-1});
}

static int start_services(Server *server, Error *error)
{
    Services *services = &server->services;
    int r = sd_event_new(&services->loop);
    if (r < 0 || (r = sd_event_add_signal(services->loop, NULL, SIGTERM, on_signal, server)) < 0 ||
        (r = sd_event_add_signal(services->loop, NULL, SIGINT, on_signal, server)) < 0 ||
        (r = sd_event_add_signal(services->loop, NULL, SIGHUP, on_signal, server)) < 0 ||
        (r = pool_new(services->loop, "profd-reader", READER_THREADS, &services->readers)) < 0 ||
        (r = pool_new(services->loop, "profd-writer", 1, &services->writer)) < 0)
        return error_set(error, r, "cannot start: %m; check the limits on threads and open files");
    if ((r = jobs_new(services->loop, services->readers, &services->jobs, error)) < 0)
        return r;

    user_names_read();

    const Config *config = server->config;
    if (!store_is_one_file(config->db) && asprintf(&server->cache_directory, "%s/" CACHE_DIRECTORY, config->db) < 0)
        return error_memory(error);
    services->binaries =
        binaries_new(&(BinariesOptions){services->jobs,
                                        services->readers,
                                        {server->cache_directory, retention_cache_bytes(config->retention)},
                                        &config->debug_directories});
    server->debug_file_finder = debug_file_finder_new(services, config);
    return services->binaries && server->debug_file_finder ? 0 : error_memory(error);
}

Session *server_new_history(Server *server, const Config *config)
{
    double budget_cpus = config->cpu_budget * (double)sysconf(_SC_NPROCESSORS_ONLN);
    return session_new(&server->services,
                       (SessionOptions){config->sources, config->window_ns, budget_cpus, &server->totals});
}

static int claim_store(Server *server, Error *error)
{
    const Config *config = server->config;
    int r = store_check_directory(config->db, error) ?: store_create(config->db, error);
    if (r < 0 || (r = server->lock_fd = store_lock(config->db, error)) < 0)
        return r;
    index_cache_prune(&(IndexCache){server->cache_directory, retention_cache_bytes(config->retention)});
    server->history = server_new_history(server, config);
    return server->history ? 0 : error_memory(error);
}

static int open_history(Server *server, Error *error)
{
    Target *target;
    int r = history_open(
        (HistoryOptions){server->config->db, server->config->retention, (size_t)sysconf(_SC_NPROCESSORS_ONLN)}, &target,
        error);
    if (r == 0)
        session_set_target(server->history, target);
    return r;
}

int server_set_scope(Server *server, const Config *config, Session *history, Error *error)
{
    SCOPED(fds_release) IntArray cgroup_fds = {0};
    ARRAY_EACH(path, &config->cgroups) {
        SCOPED(fd_close) int fd = cgroup_open(*path, error);
        if (fd < 0 || ARRAY_PUSH(&cgroup_fds, TAKE_FD(fd)) < 0)
            return fd < 0 ? fd : error_memory(error);
    }
    /* The paths are not looked at before the start, and by then they are the server's. */
    Scope scope = {config->pids, cgroup_fds, &server->config->cgroups};
    return session_set_scope(history, &scope, config->capture, error);
}

int server_start_gateway(Server *server, const Config *config, Buffer *setup, Supervisor **ret, Error *error)
{
    const Services *services = &server->services;
    const char *url = config->push.url;
    if (url && !server->ledger) {
        int r = push_ledger_open(server->config->db, url, services->writer, &server->ledger, error);
        if (r < 0)
            return r;
    }
    if (!setup->size)
        return 0;

    SupervisorOptions options = {.loop = services->loop,
                                 .user = jobs_user(services->jobs),
                                 .ledger = url ? server->ledger : NULL,
                                 .restarts = true,
                                 .accept = server_accept_gateway,
                                 .changed = reload_notice_gateway,
                                 .context = server};
    return supervisor_start(&options, setup, ret, error);
}

int server_watch_users(Server *server, Error *error)
{
    if (!server->user_watch)
        server->user_watch = user_watch_new(server->services.loop, server->services.readers);
    return server->user_watch ? 0 : error_memory(error);
}

static bool is_same_file(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* A socket that was passed stands in for the default one. Another that the config names is served beside it. */
static int start_listening(Server *server, int passed_fd, Error *error)
{
    sd_event *loop = server->services.loop;
    const char *path = server->config->socket;
    if (passed_fd >= 0) {
        int r = listener_adopt(loop, passed_fd, on_client, server, &server->passed_listener, error);
        if (r < 0 || string_equal(path, PROFD_DEFAULT_SOCKET) ||
            is_same_file(path, listener_path(server->passed_listener)))
            return r;
    }
    return listener_open(loop, path, on_client, server, &server->listener, error);
}

void server_log_collection(const Server *server)
{
    const Config *config = server->config;
    SCOPED(strings_release) StringArray problems = {0};
    collector_list_problems(server->history->collector, &problems);
    ARRAY_EACH(problem, &server->problems)
        log_warning("%s", *problem);
    ARRAY_EACH(problem, &problems)
        log_warning("%s", *problem);
    log_info("sampling %s at %u Hz into %s; listening on %s",
             config->pids.count || config->cgroups.count ? "its scope" : "the whole system",
             config->sources.frequency_hz, config->db, listener_path(server->listener ?: server->passed_listener));
}

void server_log_gateway(const Server *server)
{
    const HttpConfig *http = &server->config->http;
    if (http->address)
        log_info("serving %s on %s", http->certificate_file ? "HTTPS" : "HTTP", server->gateway->address.text);
}

void server_announce(const Server *server)
{
    sd_notifyf(0, "READY=1\nSTATUS=Sampling at %u Hz%s", server->config->sources.frequency_hz,
               server->reloads.failure.message[0] ? "; the last reload failed" : "");
}

/* The event loop does not run yet, so these two may wait. */
static int start_first_gateway(Server *server, Error *error)
{
    const Config *config = server->config;
    SCOPED(buffer_release) Buffer setup = {0};
    int r = gateway_config_pack(&config->http, &config->push, &setup, &server->token, error);
    if (r < 0)
        return r;
    r = server_start_gateway(server, config, &setup, &server->gateway, error);
    if (r < 0 || !server->gateway)
        return r;
    return supervisor_await(server->gateway, error);
}

static int start_history(Server *server, Error *error)
{
    int r = server_watch_users(server, error);
    if (r < 0)
        return r;
    r = server_set_scope(server, server->config, server->history, error);
    if (r < 0)
        return r;
    r = session_load(server->history, error);
    if (r < 0)
        return r;
    r = session_start(server->history, error);
    if (r < 0)
        return r;
    return open_history(server, error);
}

static int start_service(Server *server, int passed_fd, Error *error)
{
    int r = privileges_check(server->config->sources.wanted, &server->problems, error);
    if (r < 0)
        return r;
    r = claim_store(server, error);
    if (r < 0)
        return r;
    r = start_listening(server, passed_fd, error);
    if (r < 0)
        return r;
    r = start_first_gateway(server, error);
    if (r < 0)
        return r;
    r = start_history(server, error);
    if (r < 0)
        return r;
    if ((r = sd_event_set_watchdog(server->services.loop, true)) < 0)
        log_warning("cannot feed the watchdog: %s; check WATCHDOG_USEC", strerror(-r));

    server_log_collection(server);
    server_log_gateway(server);
    server_announce(server);
    return 0;
}

static int start_private(Server *server, Error *error)
{
    int fd = server->config->private_fd;
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return error_set(error, -errno, "--private-fd: %m; this flag is for profctl");
    on_client(server, fd, peer);
    return server->connections.count ? 0 : error_memory(error);
}

/* The feed pauses for workers and for the writer, so that the result does not depend on their speed. */
static int replay(Server *server, Error *error)
{
    AUTO(capture_free) Capture *capture = NULL;
    int r = capture_open(server->config->replay, &capture, error);
    if (r < 0 || (r = claim_store(server, error)) < 0 || (r = open_history(server, error)) < 0)
        return r;

    for (r = 1; r > 0 && !server->is_stopping;)
        if (binaries_are_busy(server->services.binaries) || server->history->archive.backlog > 2)
            r = sd_event_run(server->services.loop, UINT64_MAX) < 0 ? error_set(error, -EIO, "the event loop failed")
                                                                    : 1;
        else
            r = capture_replay_next(capture, server->history->tracker, server->services.binaries, error);
    if (server->history)
        tracker_give_up(server->history->tracker, UINT64_MAX);
    stop(server);
    sd_event_loop(server->services.loop);
    return r;
}

static void server_release(Server *server)
{
    server->is_stopping = true;
    while (server->connections.count)
        connection_free(server->connections.items[0]);
    listener_free(server->listener);
    listener_free(server->passed_listener);
    supervisor_shut_down(TAKE(server->gateway));
    user_watch_free(TAKE(server->user_watch));
    session_free(TAKE(server->retiring));
    session_free(TAKE(server->history));
    debug_file_finder_stop(server->debug_file_finder);
    pool_free(server->services.writer, WRITER_PATIENCE_NS);
    push_ledger_free(TAKE(server->ledger));
    pool_free(server->services.readers, READER_PATIENCE_NS);
    debug_file_finder_free(server->debug_file_finder);
    binaries_free(server->services.binaries);
    jobs_free(server->services.jobs);
    sd_event_unref(server->services.loop);
    array_release(&server->connections);
    array_release(&server->recorders);
    strings_release(&server->problems);
    totals_release(&server->totals);
    buffer_release(&server->token);
    free(server->cache_directory);
    fd_close(&server->lock_fd);
}

int server_run(Config *config, int passed_fd, Error *error)
{
    SCOPED(server_release) Server server = {.config = config, .lock_fd = -1, .handler = {on_request, on_closed}};
    int r = start_services(&server, error);
    if (r == 0 && config->replay)
        r = replay(&server, error);
    else if (r == 0 &&
             (r = config->private_fd >= 0 ? start_private(&server, error) : start_service(&server, passed_fd, error)) ==
                 0 &&
             (r = sd_event_loop(server.services.loop)) < 0)
        r = error_set(error, r, "the event loop failed: %m");
    return r == 0 && server.has_failed ? error_set(error, -EIO, "the last samples could not be stored") : r;
}
