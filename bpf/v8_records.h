/* What the reader of V8's frames (v8.h) is given, and how it fills a tail. */
#pragma once

#include "bpf/runtimes.h"

/* A pointer to an object of V8's heap is one more than its address. A small integer is in the upper half of its word.
 */
#define V8_TAG_MASK 3
#define V8_OBJECT_TAG 1
#define V8_MAP_TYPE_AT 12

/* The instance types that are told apart. */
typedef enum V8Type {
    V8_FUNCTION, /* the first of a range */
    V8_SHARED,
    V8_SCRIPT,
    V8_SCOPE,
    V8_BYTECODE,
    V8_BYTES, /* of a table of positions */
    V8_CODE,
    V8_INSTRUCTIONS,
    V8_DEBUG_INFO,
    V8_TYPE_COUNT,
} V8Type;

#define V8_FUNCTION_TYPES 17

/* The bytes of a RuntimeLayout. BPF needs little of it, and the worker that reads the heap the rest. */
typedef struct V8Layout {
    __u16 types[V8_TYPE_COUNT];
    __u16 bytecode_count;
    __u8 major;
    __u8 baseline_kind; /* of code */

    /* Offsets of members. */
    __u8 function_shared;
    __u8 shared_name, shared_script, shared_stamp;
    __u8 bytecode_positions, bytecode_start;
    __u8 code_details; /* its data for deoptimization, or its bytecode; its table of positions follows */
    __u8 code_flags, code_size;

    /* Indices. */
    __u8 scope_locals, deoptimization_literals, deoptimization_id, deoptimization_inlinings;
} V8Layout;

_Static_assert(sizeof(V8Layout) <= RUNTIME_LAYOUT_BYTES, "a RuntimeLayout has room for it");

/* Two words of a tail. */
typedef struct V8Frame {
    __u64 function;        /* see v8_function_key */
    __u32 address;         /* the low half of the address that its callee returns to */
    __u32 bytecode_offset; /* from its BytecodeArray's pointer, if the frame seems to be interpreted; or 0 */
} V8Frame;

#define V8_ADDRESS_BITS 48

/* A SharedFunctionInfo's pointer, and above it a part of a number of its own, since the collector may put another
 * there. */
static inline __u64 v8_function_key(__u64 shared, __u64 stamp)
{
    return shared | stamp << V8_ADDRESS_BITS;
}
