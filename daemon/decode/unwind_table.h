/* An unwind table from a worker (the format is in bpf/unwind.h), checked once and then searched in place. */
#pragma once

#include "base/macros.h"
#include "bpf/runtimes.h"
#include "bpf/unwind.h"

typedef struct UnwindTable {
    const UnwindTableHeader *header;
    size_t size;
    const UnwindRule *rules;
    const uint32_t *first_row, *rows;
    const RuntimeFacts *runtime;
    const uint8_t *calls;
    uint64_t *recent; /* by a hash of an offset: that + 1, above the 16 bits of its rule */
} UnwindTable;

/* Maps a table; -EBADMSG if it is malformed. */
int unwind_table_open(int fd, UnwindTable **ret);
int unwind_table_copy(const void *bytes, size_t size, UnwindTable **ret);
void unwind_table_free(UnwindTable *table);
DEFINE_AUTO(UnwindTable, unwind_table_free);

/* For one thread at a time. */
UnwindRule unwind_table_find(const UnwindTable *table, uint32_t offset);

bool unwind_rule_is_valid(UnwindRule rule);

/* How much of it a walk needs. */
static inline size_t unwind_table_walk_bytes(const UnwindTable *table)
{
    return (size_t)((const char *)table->runtime - (const char *)table->header);
}

/* Whether a call may end with the byte at this offset. Only a table with `call_bytes` knows of any. */
static inline bool unwind_table_has_call(const UnwindTable *table, uint32_t offset)
{
    uint32_t bit = offset - table->header->calls_start;
    return bit / 8 < table->header->call_bytes && table->calls[bit / 8] >> bit % 8 & 1;
}
