#include "source/registry.h"

extern const SourceKind source_cpu, source_sched, source_power, source_idle, source_counts, source_events,
    source_uncore, source_ibs, source_gpu, source_uprobes, source_processes, source_pressure;

const SourceKind *const source_kinds[] = {
    &source_cpu, &source_sched, &source_power,   &source_idle,      &source_counts,   &source_events, &source_uncore,
    &source_ibs, &source_gpu,   &source_uprobes, &source_processes, &source_pressure, NULL,
};

_Static_assert(COUNT_OF(source_kinds) <= SOURCE_MAX_KINDS + 1, "raise SOURCE_MAX_KINDS");

void source_list_handlers(const EventHandlerKind *handlers[SOURCE_MAX_KINDS + 1])
{
    size_t count = 0;
    for (const SourceKind *const *kind = source_kinds; *kind; kind++)
        if ((*kind)->handler)
            handlers[count++] = (*kind)->handler;
    handlers[count] = NULL;
}
