#include "decode/process_event.h"

#define PAGE_LEAST_BITS 12
#define PAGE_MOST_BITS 16

static bool are_sizes(const ProcessRecord *record)
{
    uint64_t all = record->cpu_ns | record->peak_bytes | record->overall_peak_bytes;
    for (MemoryKind kind = 0; kind < MEMORY_KIND_COUNT; kind++)
        all |= record->sizes[kind];
    return all < TRACK_MAX_NUMBER;
}

static bool process_is_valid(const ProcessRecord *record)
{
    const SampleRecord *identity = &record->identity;
    if (record->header.size < sizeof *record || record->step >= PROCESS_STEP_COUNT || identity->kernel_frames ||
        identity->walked_frames || identity->runtime_frames || identity->cgroup_bytes > SAMPLE_MAX_CGROUP_BYTES ||
        record->path_bytes > PROCESS_MAX_PATH_BYTES || record->argument_bytes > PROCESS_MAX_ARGUMENT_BYTES ||
        sizeof *record + identity->cgroup_bytes + record->path_bytes + record->argument_bytes > record->header.size)
        return false;
    return (!identity->cgroup_bytes || !process_record_path(record)[-1]) &&
           (!record->path_bytes || !process_record_arguments(record)[-1]) && are_sizes(record) &&
           identity->process_start_ns <= record->header.time_ns;
}

static bool touch_is_valid(const TouchRecord *touch)
{
    return touch->header.size == sizeof *touch && touch->block_count <= TOUCH_MAX_BLOCKS &&
           touch->page_bits >= PAGE_LEAST_BITS && touch->page_bits <= PAGE_MOST_BITS &&
           touch->anonymous_bytes < TRACK_MAX_NUMBER;
}

bool process_event_is_valid(const Event *event)
{
    const ScanEndEvent *scan = (const void *)event;
    const PagesEvent *pages = (const void *)event;
    if (event->time_ns >= TRACK_MAX_NUMBER)
        return false;
    switch (event->kind) {
    case EVENT_PROCESS:
        return process_is_valid((const void *)event);
    case EVENT_TOUCH:
        return touch_is_valid((const void *)event);
    case EVENT_FREED:
        return event->size == sizeof(FreedRecord) && ((const FreedRecord *)event)->cpu_ns < TRACK_MAX_NUMBER;
    case EVENT_PAGES:
        return event->size >= sizeof *pages && event->size == sizeof *pages + pages->count * sizeof *pages->pages;
    default:
        return event->size == sizeof *scan && scan->since_ns <= scan->began_ns && scan->began_ns < event->time_ns;
    }
}
