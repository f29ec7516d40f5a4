#include "store/chunk.h"

/* The value of every sample, if they all have the same; otherwise 0. */
static uint64_t common_weight(const TallyItem *entries, size_t count)
{
    uint64_t weight = count && entries[0].samples ? entries[0].value / entries[0].samples : 0;
    for (size_t i = 0; i < count; i++)
        if (entries[i].value != entries[i].samples * weight)
            return 0;
    return weight;
}

void chunk_encode(const TallyItem *entries, size_t count, Buffer *out)
{
    uint64_t weight = common_weight(entries, count);
    buffer_varint(out, weight);
    for (size_t i = 0; i < count; i++) {
        uint64_t step = entries[i].stack - (i ? entries[i - 1].stack : 0);
        buffer_varint(out, step << 1 | (entries[i].samples != 1));
        if (entries[i].samples != 1)
            buffer_varint(out, entries[i].samples);
        if (!weight)
            buffer_varint(out, entries[i].value);
    }
}

void chunk_insert(Database *database, int64_t id, uint32_t series, const TallyItem *entries, size_t count,
                  Buffer *scratch)
{
    uint64_t total = 0, samples = 0;
    for (size_t i = 0; i < count; i++) {
        total += entries[i].value;
        samples += entries[i].samples;
    }
    buffer_clear(scratch);
    chunk_encode(entries, count, scratch);
    if (scratch->failed)
        database_fail(database, -ENOMEM, "out of memory");
    database_run(database, "INSERT INTO chunk VALUES (?, ?, ?, ?, ?)", NUMBER(id), NUMBER(series), NUMBER(total),
                 NUMBER(samples), BLOB(scratch->bytes, scratch->size));
}

void stack_node_encode(uint32_t id, PathNode node, Buffer *out)
{
    bool follows_parent = node.parent + 1 == id;
    buffer_varint(out, (uint64_t)node.step << 1 | !follows_parent);
    if (!follows_parent)
        buffer_varint(out, id - node.parent);
}

/*
 * A state machine whose state is the place of its successor in a byte's row, so that a step is one shift. Only the
 * state between nodes is odd.
 */
size_t stack_nodes_find(Cursor bytes, uint32_t *starts)
{
    enum {
        BETWEEN = 1,
        IN_FIRST_OF_TWO = 8,
        IN_LAST = 16,
        GOING_ON = IN_FIRST_OF_TWO << IN_FIRST_OF_TWO | IN_LAST << IN_LAST,
        ENDING = IN_LAST << IN_FIRST_OF_TWO | BETWEEN << IN_LAST,
    };
    static const uint32_t rows[0x82] = {[0x00] = ENDING | BETWEEN << BETWEEN,
                                        [0x01] = ENDING | IN_LAST << BETWEEN,
                                        [0x80] = GOING_ON | IN_LAST << BETWEEN,
                                        [0x81] = GOING_ON | IN_FIRST_OF_TWO << BETWEEN};
    size_t count = 0;
    uint32_t state = BETWEEN, size = (uint32_t)(bytes.end - bytes.at);
#pragma GCC unroll 4
    for (uint32_t at = 0; at < size; at++) {
        starts[count] = at;
        count += state & 1;
        state = rows[bytes.at[at] & 0x81] >> (state & 31);
    }
    return count;
}

void location_encode(const StoredLocation *location, Buffer *out)
{
    buffer_varint(out, location->file);
    buffer_varint(out, location->offset);
    buffer_varint(out, location->line_count ? (uint64_t)location->line_count << 1 | 1
                                            : (uint64_t)location->into_function << 1);
    for (uint32_t i = 0; i < location->line_count; i++) {
        buffer_varint(out, location->lines[i].function);
        buffer_varint(out, location->lines[i].line);
    }
}
