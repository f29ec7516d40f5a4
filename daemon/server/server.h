/* The running daemon: its parts, its clients, and its orderly end. */
#pragma once

#include "server/config.h"
#include "server/connection.h"
#include "server/listener.h"
#include "server/seeker.h"
#include "server/session.h"
#include "server/supervisor.h"

/* What the connections of a gateway have for a user. */
#define GATEWAY_UID ((uid_t)-1)

typedef struct Recorder Recorder;

typedef struct Server {
    const Config *config;
    Services services;
    char *cache_directory;
    int lock_fd;
    Session *history; /* NULL in a private profd, and once it has finished */
    ARRAY(Recorder *) recorders;
    uint64_t past_bpf_ns; /* the CPU time of recordings that have ended */
    Seeker *seeker;
    Listener *listener;
    ConnectionHandler handler;
    ARRAY(Connection *) connections;
    Totals totals;
    Supervisor *gateway; /* NULL without http and push */
    PushLedger *ledger;  /* NULL without push */
    Buffer token;
    size_t import_count;
    size_t page_count;    /* of gateways for profctl web */
    StringArray problems; /* found at the start */
    bool is_stopping, has_failed;
} Server;

/* Runs until it is stopped, a replay ends, or a private profd's client leaves. */
int server_run(const Config *config, Error *error);

/* For a recording that has ended: the server may have been waiting for that to exit. */
void server_forget_recorder(Server *server, Recorder *recorder);

/* Takes over a connection for a gateway. The context is the server. */
void server_accept_gateway(void *context, int fd, pid_t pid);
