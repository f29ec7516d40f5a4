/*
 * Starts a recording of a service when one of the setting `trigger` fires at the end of a window of the history.
 *
 * The recording is made by a profctl that the daemon runs, as an operator would. That finds the files for probes, and
 * may hang on them without harm. At most one runs at a time.
 *
 *                a rule fires                 its duration is over, or the disk share is full
 *     WATCHING --------------> RECORDING -------------------------------------------------------> STOPPING
 *        ^                         |                                                                  |
 *        '-------------------------'--------------------- profctl has ended --------------------------'
 */
#pragma once

#include "server/config/config.h"
#include "server/services.h"
#include "server/session/session.h"
#include "server/socket/clients.h"
#include "server/triggers/signals.h"
#include "store/write/target.h"

#define TRIGGERS_REMEMBERED 64

typedef enum TriggersState {
    TRIGGERS_WATCHING,
    TRIGGERS_RECORDING,
    TRIGGERS_STOPPING,
} TriggersState;

/* Deletes the oldest triggered recordings, on the writer thread. */
typedef struct Pruning {
    Task task;
    bool is_running, is_due_again;
    char spared[RECORDING_NAME_MAX + 1];
    uint64_t max_bytes;
    bool is_full; /* the spared one alone takes all the room */
} Pruning;

/* Others use only `watcher`. */
typedef struct Triggers {
    WindowWatcher watcher;
    const Services *services;
    const Config *config;
    const Clients *clients;

    TriggersState state;
    Signals last;
    uint64_t fired_ns, deadline_ns;
    uint64_t recorded[TRIGGERS_REMEMBERED]; /* hashes of the services that were, the latest first */
    char name[RECORDING_NAME_MAX + 1];
    sd_event_source *child, *timer;
    Pruning pruning;
    bool has_shut_down;
} Triggers;

void triggers_init(Triggers *triggers, const Services *services, const Config *config, const Clients *clients);

/* Fires no more, and ends its profctl. The daemon itself finishes that one's recording. The struct outlasts the pools.
 */
void triggers_shut_down(Triggers *triggers);
