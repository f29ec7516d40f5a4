/*
 * The processes seen so far, kept current by events in time order. It only records: nothing is read or opened until a
 * sample needs it. Forgetting a process is always safe, since its next sample has it scanned.
 */
#pragma once

#include "base/map.h"
#include "decode/address_space.h"
#include "model/window/sink.h"

/* What the walker's pool remembers of a process. */
typedef struct WalkerMemo {
    uint64_t copies, offers; /* samples that BPF could not finish, and attempts to put the process into the pool */
    uint64_t offered_ns, pool_resets;
    bool is_needed; /* a copy has been too little for its stack */
} WalkerMemo;

typedef struct Process {
    uint32_t pid, parent_pid;
    uint64_t start_ns, exec_id; /* from its first sample */
    bool is_identified;         /* by a sample since its last exec */
    bool is_sampled, leader_exited;
    int threads;       /* less those that predate the table */
    uint64_t born_ns;  /* when its space began: a fork, an exec, or being found */
    uint64_t ended_ns; /* or 0 */
    uint64_t active_ns;
    uint64_t rescan_pause_ns;
    AddressSpace *space;
    WalkerMemo walker;
} Process;

typedef struct ProcessTable {
    Map by_pid;
} ProcessTable;

#define PROCESS_TABLE_EMPTY ((ProcessTable){MAP_KEYED_BY(uint32_t)})

void process_table_release(ProcessTable *table);

/* Applies a map, fork, exec, exit, reset, forget or scan event. */
void process_table_apply(ProcessTable *table, const Event *event);

Process *process_table_get(const ProcessTable *table, uint32_t pid);

/* The process that a sample is of, added if it is new. NULL if the table has moved past that program. */
Process *process_table_match(ProcessTable *table, const SampleRecord *sample);

/* Notes the start of a process that a record without a stack is of, so that process_table_was_alive knows it. */
void process_table_notice(ProcessTable *table, const SampleRecord *record);

/* After an address was in none of its mappings: has the next such address scan it anew, less and less often. */
void process_doubt(Process *process, uint64_t now_ns);

/* Whether a process that has been sampled was still running at `time_ns`, which is recent. */
bool process_table_was_alive(const ProcessTable *table, ProcessId id, uint64_t time_ns);

/* Forgets processes that have ended or have long been idle. */
void process_table_sweep(ProcessTable *table, uint64_t now_ns);
