#include "decode/unwind_table.h"

#include <sys/mman.h>

#include "base/io.h"

/* Callers are few, and come again and again. A search is a chain of loads that wait for each other. */
#define RECENT_BITS 8

bool unwind_rule_is_valid(UnwindRule rule)
{
    return rule.kind < UNWIND_KIND_COUNT && rule.cfa_register < ARCH_REGISTER_COUNT &&
           (rule.return_register < ARCH_REGISTER_COUNT || rule.return_register == UNWIND_ON_STACK) &&
           rule.frame_saved <= UNWIND_SAVED_LOST && rule.base_saved <= UNWIND_SAVED_LOST;
}

static bool rules_are_valid(const UnwindTable *table)
{
    for (uint32_t i = 0; i < table->header->rule_count; i++)
        if (!unwind_rule_is_valid(table->rules[i]))
            return false;
    return true;
}

/* The first row is at offset 0, so that every search finds one. */
static bool rows_are_valid(const UnwindTable *table)
{
    const UnwindTableHeader *header = table->header;
    if (!header->page_count || !header->row_count || table->first_row[0] != 0 || table->first_row[1] == 0 ||
        table->rows[0] >> 16 != 0 || table->first_row[header->page_count] != header->row_count)
        return false;
    for (uint32_t page = 0; page < header->page_count; page++) {
        uint32_t first = table->first_row[page], past = table->first_row[page + 1];
        if (first > past || past > header->row_count)
            return false;
        for (uint32_t i = first; i < past; i++)
            if ((table->rows[i] & 0xffff) >= header->rule_count ||
                (i > first && table->rows[i] >> 16 <= table->rows[i - 1] >> 16))
                return false;
    }
    return true;
}

/* Takes over a mapping. */
static int adopt(const void *bytes, size_t size, UnwindTable **ret)
{
    AUTO(unwind_table_free) UnwindTable *table = calloc(1, sizeof *table + (sizeof *table->recent << RECENT_BITS));
    if (!table) {
        munmap((void *)bytes, size);
        return -ENOMEM;
    }
    table->recent = (uint64_t *)(table + 1);
    table->size = size;
    table->header = bytes;
    const UnwindTableHeader *header = table->header;

    Cursor cursor = cursor_over(bytes, table->size);
    cursor_take(&cursor, sizeof *header);
    if (cursor.failed || header->magic != UNWIND_TABLE_MAGIC || header->rule_count > UNWIND_MAX_RULES)
        return -EBADMSG;
    table->rules = (const void *)cursor_take(&cursor, header->rule_count * sizeof(UnwindRule)).at;
    table->first_row = (const void *)cursor_take(&cursor, (header->page_count + (uint64_t)1) * sizeof(uint32_t)).at;
    table->rows = (const void *)cursor_take(&cursor, header->row_count * sizeof(uint32_t)).at;
    table->runtime = (const void *)cursor_take(&cursor, sizeof(RuntimeFacts)).at;
    table->calls = cursor_take(&cursor, header->call_bytes).at;
    if (cursor.failed || cursor_has_more(&cursor) || !rules_are_valid(table) || !rows_are_valid(table))
        return -EBADMSG;

    *ret = TAKE(table);
    return 0;
}

int unwind_table_open(int fd, UnwindTable **ret)
{
    const void *bytes;
    size_t size;
    int r = io_map_file(fd, &bytes, &size);
    if (r < 0)
        return r == -EINVAL ? -EBADMSG : r;
    return adopt(bytes, size, ret);
}

int unwind_table_copy(const void *bytes, size_t size, UnwindTable **ret)
{
    int r = io_map_copy(bytes, size, &bytes);
    if (r < 0)
        return r;
    return adopt(bytes, size, ret);
}

void unwind_table_free(UnwindTable *table)
{
    if (table && table->header)
        munmap((void *)table->header, table->size);
    free(table);
}

UnwindRule unwind_table_find(const UnwindTable *table, uint32_t offset)
{
    uint64_t *recent = &table->recent[offset * 0x9e3779b1u >> (32 - RECENT_BITS)], tag = (uint64_t)offset + 1;
    if (*recent >> 16 == tag)
        return table->rules[*recent & 0xffff];
    uint32_t page = offset >> UNWIND_PAGE_BITS;
    if (page >= table->header->page_count)
        return (UnwindRule){.kind = UNWIND_UNKNOWN};

    /* The row before the page's first holds until then. The search has no branch that could be guessed wrong. */
    uint32_t low = table->first_row[page], key = offset << 16 | 0xffff;
    for (uint32_t count = table->first_row[page + 1] - low + 1; count > 1; count -= count / 2)
        low += table->rows[low + count / 2 - 1] <= key ? count / 2 : 0;
    *recent = tag << 16 | (table->rows[low - 1] & 0xffff);
    return table->rules[*recent & 0xffff];
}
