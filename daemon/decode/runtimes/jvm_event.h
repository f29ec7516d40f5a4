/* What the daemon asks a worker about a running HotSpot, and what the worker reports. */
#pragma once

#include "bpf/unwind.h"
#include "decode/runtimes/payload.h"
#include "model/jvm_symbols.h"

#define JVM_MAX_HEAPS 4
#define JVM_MAX_MEMBERS 48

typedef struct JvmHeap {
    uint64_t start, end, segment_map, segment_bits;
} JvmHeap;

/* What does not change while a JVM runs. */
typedef struct JvmLayout {
    uint64_t interpreter_start, interpreter_end, call_stub_return;
    JvmHeap heaps[JVM_MAX_HEAPS];
    uint32_t major;
    uint16_t block_size, pc_desc_size, pool_size, padding[3];
    struct {
        uint16_t offset, size; /* a size of 0 if this version has no such member */
    } members[JVM_MAX_MEMBERS];
} JvmLayout;

static inline const JvmHeap *jvm_heap_of(const JvmLayout *layout, uint64_t address)
{
    for (const JvmHeap *heap = layout->heaps; heap < layout->heaps + JVM_MAX_HEAPS; heap++)
        if (address >= heap->start && address < heap->end)
            return heap;
    return NULL;
}

/* A place is an address in code, or with JVM_KEY_METHOD that of a Method. */
#define JVM_KEY_LEAF (1ull << 63)
#define JVM_KEY_METHOD (1ull << 62)

typedef enum JvmPlaceKind {
    JVM_PLACE_UNCHANGED,
    JVM_PLACE_INVALID, /* no frame can be there */
    JVM_PLACE_NAMED,
} JvmPlaceKind;

/* The compiled method that a place was found in; zeros for any other. */
typedef struct JvmStamp {
    uint64_t blob, compile_id;
} JvmStamp;

typedef struct JvmPlace {
    uint64_t key;
    JvmStamp stamp;
    UnwindRule rule;
    uint32_t size; /* with its names, a multiple of 8 */
    uint16_t kind, name_count;
    char names[]; /* innermost first, each ending in NUL */
} JvmPlace;

typedef struct JvmQuestion {
    uint64_t key;
    JvmStamp stamp; /* if it still holds, the place is not read again */
} JvmQuestion;

/* JvmQuestions follow. */
typedef struct JvmRequest {
    JvmLayout layout;                       /* from the last report, or zeros */
    uint64_t symbols[HOTSPOT_SYMBOL_COUNT]; /* their addresses in the process */
} JvmRequest;

typedef enum JvmFinding {
    JVM_READ,
    JVM_UNREADABLE, /* it has ended, or has yet to make its interpreter */
    JVM_UNKNOWN,
    JVM_FINDING_COUNT,
} JvmFinding;

/* JvmPlaces follow. */
typedef struct JvmReport {
    uint64_t finding;
    JvmLayout layout;
} JvmReport;

typedef struct JvmEvent {
    MemoryAnswer memory;
    JvmReport report; /* only with MEMORY_PARSED */
} JvmEvent;

bool jvm_event_is_valid(const RuntimeRecord *record);
