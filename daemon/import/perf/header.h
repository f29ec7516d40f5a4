/* What a perf.data file says about itself: its events, its machine, and the build ids of its files. */
#pragma once

#include <linux/perf_event.h>

#include "import/import.h"

#define PERF_MAX_EVENTS 256

/* Records that perf itself writes. */
enum {
    PERF_RECORD_ATTRIBUTES = 64,
    PERF_RECORD_TRACING_DATA = 66,
    PERF_RECORD_BUILD_ID = 67,
    PERF_RECORD_ROUND = 68,
    PERF_RECORD_AUXTRACE = 71,
    PERF_RECORD_EVENT_UPDATE = 78,
    PERF_RECORD_FEATURE = 80,
    PERF_RECORD_COMPRESSED = 81,
    PERF_RECORD_COMPRESSED2 = 83,
};

typedef struct PerfEvent {
    struct perf_event_attr attributes;
    char name[200]; /* or empty */
} PerfEvent;

/* A zeroed one is empty. */
/* A large server has some hundred, most of them outside the cores. */
#define PERF_MAX_PMUS 4096

typedef struct PerfPmu {
    uint32_t type; /* that its events have */
    char name[32];
} PerfPmu;

typedef struct PerfHeader {
    bool is_pipe;
    uint64_t data_end; /* in the file; UINT64_MAX if the records go on to its end */
    ARRAY(PerfEvent) events;
    Interner ids;
    IdArray event_of_id;
    Interner paths;
    StringArray build_ids; /* for each of those */
    ShortText architecture, cpu_id;
    char release[128];
    ARRAY(PerfPmu) pmus;
    bool has_clock;
    int64_t wall_offset_ns;
} PerfHeader;

void perf_header_release(PerfHeader *header);

/* Reads up to the first record. */
int perf_header_read(Import *import, PerfHeader *header, Error *error);

/* For the records that a pipe has in place of the header. Others are ignored. */
int perf_header_take(PerfHeader *header, uint32_t type, uint16_t misc, Cursor body, Error *error);

/* By a sample's id; NULL if it is unknown. */
const PerfEvent *perf_header_event(const PerfHeader *header, uint64_t id);

/* Whether the file says that events of this type are of that PMU. */
bool perf_header_is_pmu(const PerfHeader *header, uint32_t type, const char *name);

/* Empty if it is unknown. */
const char *perf_header_build_id(const PerfHeader *header, const char *path);

/* Copies a text that ends at a NUL or with the bytes. */
void perf_copy_text(Cursor bytes, char *text, size_t capacity);
