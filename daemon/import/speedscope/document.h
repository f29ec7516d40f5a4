/* What is of use in a file of speedscope's format, read from its JSON, whose keys come in any order. */
#pragma once

#include "import/import.h"

#define SPEEDSCOPE_MAX_SAMPLES 20000000

/* Texts are ids in the document's strings, where 0 is empty. */
typedef struct SpeedscopeFrame {
    uint32_t name, file, line;
} SpeedscopeFrame;

/* A stack is 0 if it is empty, and otherwise 1 more than the id of its innermost node. */
typedef struct SpeedscopeNode {
    uint32_t parent; /* a stack */
    uint32_t frame;  /* not yet checked against the number of frames */
} SpeedscopeNode;

/* A sample, or the time between two events. A long double holds any whole number of 63 bits, and fractions too. */
typedef struct SpeedscopeSample {
    long double weight; /* not negative */
    uint32_t stack;
} SpeedscopeSample;

typedef struct SpeedscopeProfile {
    uint32_t name, unit;
    bool is_evented;
    size_t first_sample, end_sample;
} SpeedscopeProfile;

/* A zeroed one is empty. */
typedef struct SpeedscopeDocument {
    Interner strings;
    Interner nodes;
    ARRAY(SpeedscopeFrame) frames;
    ARRAY(SpeedscopeSample) samples;
    ARRAY(SpeedscopeProfile) profiles;
} SpeedscopeDocument;

void speedscope_document_release(SpeedscopeDocument *document);

/* Weights and frames may come last, so a file that is cut off is refused. */
int speedscope_document_read(Input *input, SpeedscopeDocument *document, Error *error);

static inline Word speedscope_text(const SpeedscopeDocument *document, uint32_t id)
{
    return (Word){interner_key(&document->strings, id), interner_key_size(&document->strings, id)};
}

/* Of a stack that is not empty. */
static inline const SpeedscopeNode *speedscope_node(const SpeedscopeDocument *document, uint32_t stack)
{
    return interner_key(&document->nodes, stack - 1);
}
