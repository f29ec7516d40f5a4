/* What the ESP32 semihosting profiler counts: pairs of a calling and a called place, for the samples that had them. */
#pragma once

#include "import/edges.h"

typedef enum PairValue {
    PAIR_CAPTURES,
    PAIR_CYCLES,
    PAIR_INSTRUCTIONS,
    PAIR_VALUE_COUNT,
} PairValue;

/* An address or a source line. Each function that is inlined there is a node of its own. */
typedef struct PairPlace {
    EdgeEnd innermost, outermost;
    uint64_t received[PAIR_VALUE_COUNT], spent[PAIR_VALUE_COUNT];
} PairPlace;

typedef struct Pairs {
    Edges edges;
    Interner keys;
    ARRAY(PairPlace) places;
    ARRAY(Frame) frames; /* for each node */
} Pairs;

void pairs_init(Pairs *pairs, Import *import);
void pairs_release(Pairs *pairs);

/* Whether a place has this key. If not, it is new, and pairs_name has to follow. */
bool pairs_find(Pairs *pairs, const void *key, size_t size, uint32_t *ret_place);

/* Names the newest place, with the innermost function first. There is at least one. */
void pairs_name(Pairs *pairs, Word module, const CodeName *names, size_t count);

void pairs_add(Pairs *pairs, uint32_t caller, uint32_t callee, const uint64_t values[PAIR_VALUE_COUNT]);

/* A place's own cost is what it receives less what it passes on. */
void pairs_deliver(Pairs *pairs);
