/* The sessions that are running: the history's, and one for each recording. */
#pragma once

#include "server/config/config.h"
#include "server/session/session.h"
#include "server/user_watch.h"

/* A recording's entry in the list. Its request owns it, and its session. */
typedef struct ActiveRecording {
    Session *session;
    const char *name;
    /* The daemon is stopping. It must not remove the recording before it returns. */
    void (*cut_short)(struct ActiveRecording *recording, int64_t timeout_ns);
} ActiveRecording;

/* Set the first group of members, and zero the rest. */
typedef struct Sessions {
    const Services *services;
    const Config *config;
    void (*on_ended)(void *context); /* the history has finished, or a recording has been removed */
    void *context;
    WindowWatcher *watcher; /* of the history, or NULL */

    Session *history;  /* NULL in a private profd, and once it has finished */
    Session *retiring; /* the history before it, during a handover */
    ARRAY(ActiveRecording *) recordings;
    Totals totals;                         /* of the history, across reloads */
    uint64_t past_bpf_ns, past_idle_ticks; /* of sessions that have ended */
    StringArray missing_privileges;        /* found at the start, or at the last reload */
    UserWatch *user_watch;                 /* NULL until something is collected */
    bool has_lost_last_window;             /* the history could not store it as it finished */
} Sessions;

/* Frees the history. The list of recordings and the totals stay, since the threads' last tasks may still use them. */
void sessions_shut_down(Sessions *sessions);

/* Once the threads have ended. */
void sessions_release(Sessions *sessions);

/* Keeps the names of users up to date from now on. Call it before anything is collected. */
int sessions_watch_users(Sessions *sessions, Error *error);

/* Both prepare a history. `config` is the daemon's, or what that will be when the session starts. */
Session *sessions_new_history(Sessions *sessions, const Config *config);
int sessions_set_history_scope(const Sessions *sessions, const Config *config, Session *history, Error *error);

/* Makes `next`, which is started and paused, the history. `done` is called later, and must end the handover. */
void sessions_begin_handover(Sessions *sessions, Session *next, ArchiveCallback done, void *context);
void sessions_end_handover(Sessions *sessions);

/* Tells the log what the history collects, and what it cannot. */
void sessions_log_history(const Sessions *sessions, const char *socket_path);

int sessions_add_recording(Sessions *sessions, ActiveRecording *recording);

/* Call it before the recording's session is freed. The recording need not have been added. */
void sessions_remove_recording(Sessions *sessions, ActiveRecording *recording);

bool sessions_is_recording(const Sessions *sessions, const char *name);

/* Has every session store what it has. `on_ended` follows for each. */
void sessions_finish(Sessions *sessions);
bool sessions_have_ended(const Sessions *sessions);
