/*
 * The MachineFacts of a running HotSpot. The key of an interpreted place has the address of its bytecode, or 0, and its
 * Method for an owner.
 */
#pragma once

#include "bpf/hotspot_records.h"
#include "decode/runtimes/place_event.h"
#include "model/jvm_symbols.h"

#define JVM_MAX_HEAPS 4
#define JVM_MAX_MEMBERS 48

typedef struct JvmHeap {
    uint64_t start, end, segment_map, segment_bits;
} JvmHeap;

typedef struct JvmLayout {
    uint64_t
        symbols[HOTSPOT_SYMBOL_COUNT]; /* their addresses in the process or 0, from which a worker learns the rest */
    uint64_t interpreter_start, interpreter_end, call_stub_return;
    JvmHeap heaps[JVM_MAX_HEAPS];
    JvmContinuations continuations;
    uint64_t entry_return; /* in enterSpecial, which runs a virtual thread */
    uint32_t major;
    uint16_t block_size, pc_desc_size, pool_size, constant_size, padding[2];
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

_Static_assert(sizeof(JvmLayout) <= sizeof(MachineFacts), "MachineFacts have room for it");
