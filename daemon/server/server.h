/* The running daemon: its parts, its clients, and its orderly end. */
#pragma once

#include "server/config/config.h"
#include "server/gateway/supervisor.h"
#include "server/reload.h"
#include "server/session/session.h"
#include "server/socket/connection.h"
#include "server/socket/listener.h"
#include "server/symbols/debug_file_finder.h"
#include "server/user_watch.h"

/* What the connections of a gateway have for a user. */
#define GATEWAY_UID ((uid_t)-1)

typedef struct Recorder Recorder;

typedef struct Server {
    Config *config; /* only a reload changes it */
    Services services;
    char *cache_directory;
    int lock_fd;
    Session *history;  /* NULL in a private profd, and once it has finished */
    Session *retiring; /* the one before it, during a handover */
    Reloads reloads;
    ARRAY(Recorder *) recorders;
    uint64_t past_bpf_ns, past_idle_ticks; /* of sessions that have ended */
    DebugFileFinder *debug_file_finder;
    UserWatch *user_watch;                /* NULL until something is collected */
    Listener *listener, *passed_listener; /* either may be NULL */
    ConnectionHandler handler;
    ARRAY(Connection *) connections;
    Totals totals;
    Supervisor *gateway; /* NULL without http and push */
    PushLedger *ledger;  /* NULL until push is first set */
    Buffer token;
    size_t import_count;
    size_t page_count;    /* of gateways for profctl web */
    StringArray problems; /* found at the start, or at the last reload */
    bool is_stopping, has_failed;
} Server;

/* Runs until it is stopped, a replay ends, or a private profd's client leaves. `passed_fd` is a listening socket, or
 * -1. */
int server_run(Config *config, int passed_fd, Error *error);

/* The steps that starting and reloading share. `config` is the server's, or what that will be once they start. */
Session *server_new_history(Server *server, const Config *config);
int server_set_scope(Server *server, const Config *config, Session *history, Error *error);

/* Takes over the setup's bytes. For an empty setup it starts none, and leaves `*ret` alone. */
int server_start_gateway(Server *server, const Config *config, Buffer *setup, Supervisor **ret, Error *error);

/* Before anything is collected. */
int server_watch_users(Server *server, Error *error);

/* They tell the log what runs now, and the service manager that it does. */
void server_log_collection(const Server *server);
void server_log_gateway(const Server *server);
void server_announce(const Server *server);

/* Ends the event loop if the server is stopping, and nothing is left to wait for. */
void server_exit_if_idle(Server *server);

/* For a recording that has ended: the server may have been waiting for that to exit. */
void server_forget_recorder(Server *server, Recorder *recorder);

/* Takes over a connection for a gateway. The context is the server. */
void server_accept_gateway(void *context, int fd, pid_t pid);
