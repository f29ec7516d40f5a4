/* The two kinds of line in perf script's output. */
#pragma once

#include "import/words.h"

/* Addresses from here on are the kernel's. */
#define PERF_KERNEL_START 0xffff000000000000

/* "comm [pid/]tid [[cpu]] [mode] [date time] [seconds:] [period] event:" */
typedef struct PerfHeading {
    Word name, event; /* the event has no final colon, and may be empty */
    Word rest;        /* a tracepoint's fields, or the one frame of a sample without a call chain */
    uint64_t pid, tid, cpu, time_ns, period;
    bool has_time, has_period;
} PerfHeading;

/* "address symbol+0x1f (module)" */
typedef struct PerfPlace {
    uint64_t address;
    Word symbol, module; /* either may be empty */
    bool has_module;
} PerfPlace;

bool perf_heading_parse(Word line, PerfHeading *ret);
bool perf_place_parse(Word line, PerfPlace *ret);

/* The one frame in a heading's rest, among whatever else -F has put there. */
bool perf_heading_place(const PerfHeading *heading, PerfPlace *ret);

/* Whether a line has only the fields that -F puts after a sample's frames, such as its instruction or its registers. */
bool perf_line_is_trailer(Word line);
