/* The packed columns: a chunk's entries, and a block of stack nodes. docs/store.md gives their bytes. */
#pragma once

#include "base/buffer.h"
#include "model/profile.h"

/* A window's chunks have the ids from its own id times this. */
#define CHUNKS_PER_WINDOW ((int64_t)1 << 20)

typedef struct ChunkEntry {
    uint32_t stack;
    uint64_t value, samples;
} ChunkEntry;

/* Appends entries, which are sorted by stack, with no stack twice and none without samples. */
void chunk_encode(const ChunkEntry *entries, size_t count, Buffer *out);

typedef struct ChunkReader {
    Cursor bytes; /* failed, at the end, if the chunk is malformed */
    uint64_t weight, stack;
} ChunkReader;

static inline ChunkReader chunk_reader(Cursor bytes)
{
    ChunkReader reader = {.bytes = bytes};
    reader.weight = cursor_varint(&reader.bytes);
    return reader;
}

static inline bool chunk_next(ChunkReader *reader, ChunkEntry *ret)
{
    if (!cursor_has_more(&reader->bytes))
        return false;
    uint64_t step = cursor_varint(&reader->bytes);
    reader->stack += step >> 1;
    ret->stack = (uint32_t)reader->stack;
    ret->samples = step & 1 ? cursor_varint(&reader->bytes) : 1;
    ret->value = reader->weight ? ret->samples * reader->weight : cursor_varint(&reader->bytes);
    reader->bytes.failed |= reader->stack > UINT32_MAX;
    return !reader->bytes.failed;
}

void stack_node_encode(uint32_t id, StackNode node, Buffer *out);

/* False at the end, and for a malformed node, which also fails the cursor. */
static inline bool stack_node_decode(Cursor *bytes, uint32_t id, StackNode *ret)
{
    if (!cursor_has_more(bytes))
        return false;
    uint64_t head = cursor_varint(bytes), back = head & 1 ? cursor_varint(bytes) : 1;
    bytes->failed |= back == 0 || back > id || head >> 1 >= UINT32_MAX;
    *ret = (StackNode){.parent = id - (uint32_t)back, .location = (uint32_t)(head >> 1)};
    return !bytes->failed;
}
