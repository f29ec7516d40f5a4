/* Learns a running HotSpot's structures from the tables that it exports for debuggers. */
#pragma once

#include "decode/runtimes/jvm_facts.h"
#include "decode/runtimes/place_parser.h"

typedef enum JvmMember {
    /* Every version has these. */
    BLOB_NAME,
    BLOB_SIZE,
    BLOB_FRAME_WORDS,
    BLOB_FRAME_COMPLETE,
    BLOCK_USED,
    COMPILED_METHOD,
    COMPILED_ID,
    COMPILED_PCS,
    PC_OFFSET,
    PC_SCOPE,
    METHOD_CONSTANT,
    CONSTANT_POOL,
    CONSTANT_NAME,
    POOL_HOLDER,
    CLASS_NAME,
    SYMBOL_LENGTH,
    SYMBOL_BODY,
    ARRAY_LENGTH,
    ARRAY_DATA,
    HEAP_MEMORY,
    HEAP_SEGMENT_MAP,
    HEAP_SEGMENT_BITS,
    SPACE_START,
    SPACE_END,
    QUEUE_START,
    QUEUE_SIZE,
    JVM_COMMON_MEMBERS,
    /* Before 23. */
    BLOB_CODE = JVM_COMMON_MEMBERS,
    COMPILED_SCOPES,
    COMPILED_DEPENDENCIES,
    /* Before 25. */
    COMPILED_METADATA,
    /* From 23, a method's tables lie elsewhere; and from 25 its metadata. */
    BLOB_CODE_OFFSET,
    BLOB_DATA_OFFSET,
    COMPILED_TABLES,
    COMPILED_SCOPES_OFFSET,
    BLOB_MUTABLE_DATA,
    BLOB_RELOCATION_SIZE,
    /* For lines, which a JVM can do without. */
    CONSTANT_FLAGS,
    CONSTANT_CODE_SIZE,
    POOL_SOURCE,
    CLASS_SOURCE,
    JVM_MEMBER_COUNT,
} JvmMember;

typedef struct Jvm {
    MachineReading reading;
    JvmLayout *layout; /* its facts */
} Jvm;

/* Fills in the layout from its symbols. */
MachineFinding jvm_read_layout(Jvm *jvm);

/* Fills in what virtual threads need. The JVM makes some of that only for the first of them. */
void jvm_read_continuations(Jvm *jvm);

static inline bool jvm_has(const Jvm *jvm, JvmMember member)
{
    return jvm->layout->members[member].size;
}

static inline uint64_t jvm_at(const Jvm *jvm, uint64_t object, JvmMember member)
{
    return object + jvm->layout->members[member].offset;
}

static inline uint64_t jvm_get(Jvm *jvm, uint64_t object, JvmMember member)
{
    return remote_number(jvm->reading.memory, jvm_at(jvm, object, member), jvm->layout->members[member].size);
}

static inline int64_t jvm_get_signed(Jvm *jvm, uint64_t object, JvmMember member)
{
    uint64_t value = jvm_get(jvm, object, member);
    return jvm->layout->members[member].size == 2 ? (int16_t)value : (int32_t)value;
}
