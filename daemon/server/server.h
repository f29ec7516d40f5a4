/* The running daemon: its parts, its clients, and its orderly end. */
#pragma once

#include "server/config.h"
#include "server/connection.h"
#include "server/listener.h"
#include "server/session.h"

typedef struct Recorder Recorder;

typedef struct Server {
    const Config *config;
    Services services;
    char *cache_directory;
    int lock_fd;
    Session *history; /* NULL in a private profd, and once it has finished */
    ARRAY(Recorder *) recorders;
    uint64_t past_bpf_ns; /* the CPU time of recordings that have ended */
    Listener *listener;
    ConnectionHandler handler;
    ARRAY(Connection *) connections;
    StringArray problems; /* found at the start */
    bool is_stopping, has_failed;
} Server;

/* Runs until it is stopped, a replay ends, or a private profd's client leaves. */
int server_run(const Config *config, Error *error);

/* For a recording that has ended: the server may have been waiting for that to exit. */
void server_forget_recorder(Server *server, Recorder *recorder);
