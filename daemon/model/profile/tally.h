/* Sums values by stack and label set. Most stacks occur with one label set, whose sum is found without hashing. */
#pragma once

#include "base/interner.h"

typedef struct TallyItem {
    uint32_t stack, labels;
    uint64_t value, samples;
} TallyItem;

typedef ARRAY(TallyItem) TallyItems;

typedef struct TallySum {
    uint64_t value;
    uint32_t samples, labels;
} TallySum;

/* A zeroed one is empty. */
typedef struct Tally {
    size_t stack_count;
    TallySum *sums;   /* for each stack, with its first label set */
    uint64_t *in_use; /* a bit for each of those */
    Interner other_keys;
    TallyItems others;
} Tally;

void tally_release(Tally *tally);

/* Makes room for the stacks below this number. */
int tally_reserve(Tally *tally, size_t stack_count);

/* 0 or -ENOMEM. An item without samples is ignored. */
int tally_add_all(Tally *tally, const TallyItems *items);

/* Replaces `items` with the sums, and empties the tally. With one label set they are in the order of their stacks. */
int tally_take(Tally *tally, TallyItems *items);
