/* The answers to what the runtimes' modules ask about a process. Each has the time at which its reading began. */
#pragma once

#include "bpf/unwind.h"
#include "decode/event.h"
#include "model/jit_batch.h"

/* One run of a program. */
typedef struct ProgramKey {
    uint64_t start_ns, exec_id;
    uint32_t pid, uid;
} ProgramKey;

static inline ProgramKey program_key_of(const SampleRecord *sample)
{
    return (ProgramKey){sample->process_start_ns, sample->exec_id, sample->pid, sample->uid};
}

typedef enum JitFinding {
    JIT_NO_FILE,
    JIT_FOREIGN_FILE, /* another user owns it */
    JIT_PROCESS_GONE,
    JIT_UNCHANGED,
    JIT_CHANGED, /* a JitBatch and its entries follow, unless the worker has failed */
} JitFinding;

typedef struct JitEvent {
    Event header;
    ProgramKey program;
    uint32_t finding, own_pid; /* in the process's namespace */
    uint64_t inode, version;
    uint64_t changed_ns; /* when the file was last written, at the latest */
} JitEvent;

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

typedef enum JvmFinding {
    JVM_READ,
    JVM_UNREADABLE, /* it has ended, or has yet to make its interpreter */
    JVM_FORBIDDEN,
    JVM_UNKNOWN,
} JvmFinding;

/* Places follow. */
typedef struct JvmEvent {
    Event header;
    ProgramKey program;
    uint64_t finding;
    JvmLayout layout;
} JvmEvent;

/* The part of event_is_valid for these, and for Python's code. */
bool runtime_event_is_valid(const Event *event);

/* Goes through the items, each with a `size`, that lie from `first` to the event's end. */
#define TAIL_EACH(Type, item, event, first)                                                                            \
    for (const Type *item = (const void *)(first); (const char *)item < (const char *)(event) + (event)->header.size;  \
         item = (const void *)((const char *)item + item->size))
