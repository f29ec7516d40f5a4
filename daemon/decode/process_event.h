/* The events of the sources processes and memory. */
#pragma once

#include "bpf/process_records.h"
#include "decode/event.h"

/* A scan of all processes has ended, which began at began_ns. The one before it ended at since_ns. */
typedef struct ScanEndEvent {
    Event header;
    uint64_t since_ns, began_ns;
} ScanEndEvent;

/* In the low bits of a page's address. */
typedef enum PageFinding {
    PAGE_ABSENT, /* or no anonymous page */
    PAGE_OWN,
    PAGE_SHARED, /* with another process after a fork, or the page of zeros */
    PAGE_SWAPPED,
} PageFinding;

#define PAGE_FINDING_MASK 3u

/* What some pages of a process were found to be, after began_ns. */
typedef struct PagesEvent {
    Event header;
    uint64_t began_ns, process_start_ns;
    uint32_t pid, count;
    uint64_t pages[];
} PagesEvent;

/* For the kinds of event that these two sources have. */
bool process_event_is_valid(const Event *event);

static inline const char *process_record_path(const ProcessRecord *record)
{
    return sample_cgroup(&record->identity) + record->identity.cgroup_bytes;
}

static inline const char *process_record_arguments(const ProcessRecord *record)
{
    return process_record_path(record) + record->path_bytes;
}
