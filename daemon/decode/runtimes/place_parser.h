/* Answers questions about the places in a virtual machine's code, in a worker, with the parser of its runtime. */
#pragma once

#include "decode/runtimes/place_event.h"
#include "decode/runtimes/remote_memory.h"

/* One answer while it is made. It starts out zeroed. */
typedef struct PlaceDraft {
    PlaceStamp stamp;
    UnwindRule rule;
    uint16_t frame_count;
    Buffer frames;
} PlaceDraft;

/* Innermost first. */
void place_draft_add(PlaceDraft *draft, const PlaceFrame *frame);

/* The start of a parser's own, larger state, which is zeroed for each request. */
typedef struct MachineReading {
    RemoteMemory *memory;
    MachineFacts *facts;
} MachineReading;

typedef struct PlaceParser {
    size_t state_bytes;

    /* Completes the facts, unless that was done for an earlier request. It may be NULL. */
    MachineFinding (*begin)(MachineReading *reading);

    /* A place counts as invalid if a read has failed, so this clears the failures that it can do without. */
    PlaceKind (*read)(MachineReading *reading, const PlaceQuestion *question, PlaceDraft *draft);

    /* It may be NULL. */
    void (*end)(MachineReading *reading);
} PlaceParser;

extern const PlaceParser jvm_parser, v8_parser, dotnet_parser;

/*
 * Appends a PlaceReport and its answers. It leaves out the last questions once the answer is large, or was much work.
 * `memory_fd` is for a RemoteMemory. 0, -EINVAL or -ENOMEM.
 */
int places_answer(const PlaceParser *parser, int memory_fd, Cursor request, Buffer *out);
