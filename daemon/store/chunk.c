#include "store/chunk.h"

/* The value of every sample, if they all have the same; otherwise 0. */
static uint64_t common_weight(const ChunkEntry *entries, size_t count)
{
    uint64_t weight = count ? entries[0].value / entries[0].samples : 0;
    for (size_t i = 0; i < count; i++)
        if (entries[i].value != entries[i].samples * weight)
            return 0;
    return weight;
}

void chunk_encode(const ChunkEntry *entries, size_t count, Buffer *out)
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

void stack_node_encode(uint32_t id, StackNode node, Buffer *out)
{
    bool follows_parent = node.parent + 1 == id;
    buffer_varint(out, (uint64_t)node.location << 1 | !follows_parent);
    if (!follows_parent)
        buffer_varint(out, id - node.parent);
}
