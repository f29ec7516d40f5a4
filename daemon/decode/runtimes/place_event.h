/*
 * What the daemon asks a worker about a running virtual machine, and what the worker reports. A place is where a frame
 * can be: an address in compiled code, or a position in a function that is interpreted.
 */
#pragma once

#include "base/buffer.h"
#include "bpf/unwind.h"
#include "decode/runtimes/payload.h"

/* Flags of a key's address. */
#define PLACE_IS_LEAF (1ull << 63) /* it is of the next instruction, and not the last byte of a call */
#define PLACE_IS_INTERPRETED (1ull << 62)

typedef struct PlaceKey {
    uint64_t address;
    uint64_t owner; /* what else the runtime's parser needs, such as the frame's function; or 0 */
} PlaceKey;

static inline uint64_t place_address(PlaceKey key)
{
    return key.address & ~(PLACE_IS_LEAF | PLACE_IS_INTERPRETED);
}

/* Lets a parser see cheaply that a place is as it was. Zeros if it has to be read again. */
typedef struct PlaceStamp {
    uint64_t object, identity;
} PlaceStamp;

typedef struct PlaceQuestion {
    PlaceKey key;
    PlaceStamp stamp;
} PlaceQuestion;

typedef enum PlaceKind {
    PLACE_UNCHANGED,
    PLACE_INVALID, /* no frame can be there */
    PLACE_NAMED,
} PlaceKind;

/* Its frames follow, innermost first: two varints and two texts that end in NUL, as in a PlaceFrame. */
typedef struct PlaceAnswer {
    PlaceKey key;
    PlaceStamp stamp;
    UnwindRule rule;
    uint32_t size; /* with its frames, a multiple of 8 */
    uint16_t kind, frame_count;
} PlaceAnswer;

typedef struct PlaceFrame {
    uint32_t line, first_line; /* 0 if not known */
    const char *name, *source;
} PlaceFrame;

static inline Cursor place_frames(const PlaceAnswer *place)
{
    return cursor_over(place + 1, place->size - sizeof *place);
}

/* Fails the cursor if no whole frame is left. */
PlaceFrame place_frame_read(Cursor *frames);

/* What does not change once a running machine has it. Its runtime's module and parser lay it out, and may each add to
 * it. */
typedef struct MachineFacts {
    uint64_t words[80];
} MachineFacts;

/* A request is MachineFacts, and then PlaceQuestions. */

typedef enum MachineFinding {
    MACHINE_READ,
    MACHINE_UNREADABLE, /* it has ended, or has yet to start */
    MACHINE_UNKNOWN,    /* its structures are not those of a known version */
    MACHINE_FINDING_COUNT,
} MachineFinding;

/* PlaceAnswers follow. */
typedef struct PlaceReport {
    uint32_t finding;
    uint32_t has_facts; /* they are complete, even if the machine has ended since */
    MachineFacts facts;
} PlaceReport;

typedef struct PlaceEvent {
    MemoryAnswer memory;
    PlaceReport report; /* only with MEMORY_PARSED */
} PlaceEvent;

bool place_event_is_valid(const RuntimeRecord *record);
