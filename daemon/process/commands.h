/* The label `command` of each process, for as long as its samples may come. */
#pragma once

#include "base/map.h"
#include "bpf/record.h"

/* One run of one program. The pid comes first, so that it can serve as a key by itself. */
typedef struct ProgramRun {
    uint32_t pid, padding;
    uint64_t start_ns, exec_id;
} ProgramRun;

static inline ProgramRun program_run_of(const SampleRecord *sample)
{
    return (ProgramRun){sample->pid, 0, sample->process_start_ns, sample->exec_id};
}

/* A zeroed one is empty. */
typedef struct Commands {
    Map by_run;
} Commands;

void commands_release(Commands *commands);

/* Without memory, the run has none. */
void commands_set(Commands *commands, ProgramRun run, const char *command);

/* "" if it is unknown. */
const char *commands_get(const Commands *commands, ProgramRun run);

/* A sweep forgets the runs that have ended a while before. */
void commands_end(Commands *commands, ProgramRun run, uint64_t time_ns);
void commands_sweep(Commands *commands, uint64_t time_ns);
