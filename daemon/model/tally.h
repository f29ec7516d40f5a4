/* Sums values by stack and label set. Most stacks occur with one label set, which is found without hashing. */
#pragma once

#include "base/interner.h"

typedef struct TallyItem {
    uint32_t stack, labels;
    uint64_t value, samples;
} TallyItem;

/* A zeroed one is empty. Once its items have been changed or moved, nothing more can be added. */
typedef struct Tally {
    TallyItem *items; /* an ARRAY, in order of first appearance */
    size_t count, capacity;
    IdArray first_of; /* for each stack: its first item + 1 */
    Interner other_keys;
    IdArray others; /* for each of those: its item */
} Tally;

void tally_release(Tally *tally);

/* Empties it, and keeps the room. Its items may have been reordered. */
void tally_clear(Tally *tally);

int tally_add_slowly(Tally *tally, TallyItem item);

/* 0 or -ENOMEM. */
static inline int tally_add(Tally *tally, TallyItem item)
{
    uint32_t first = item.stack < tally->first_of.count ? tally->first_of.items[item.stack] : 0;
    if (!first || tally->items[first - 1].labels != item.labels)
        return tally_add_slowly(tally, item);
    tally->items[first - 1].value += item.value;
    tally->items[first - 1].samples += item.samples;
    return 0;
}
