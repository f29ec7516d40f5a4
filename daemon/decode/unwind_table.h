/* An unwind table from a worker (the format is in bpf/unwind.h), checked once and then searched in place. */
#pragma once

#include "base/macros.h"
#include "bpf/unwind.h"

typedef struct UnwindTable {
    const UnwindTableHeader *header;
    size_t size;
    const UnwindRule *rules;
    const uint32_t *first_row, *rows;
} UnwindTable;

/* Maps a table; -EBADMSG if it is malformed. */
int unwind_table_open(int fd, UnwindTable **ret);
int unwind_table_copy(const void *bytes, size_t size, UnwindTable **ret);
void unwind_table_free(UnwindTable *table);
DEFINE_AUTO(UnwindTable, unwind_table_free);

UnwindRule unwind_table_find(const UnwindTable *table, uint32_t offset);
