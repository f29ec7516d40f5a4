/* A call tree as indented rows, parents first. Each row's own cost becomes a sample. */
#pragma once

#include "import/samples.h"

#define OUTLINE_MAX_TYPES 2

typedef struct OutlineRow {
    size_t depth;
    Frame frame; /* without a file for a row that is no function, such as a thread's */
    uint64_t values[OUTLINE_MAX_TYPES];
} OutlineRow;

/* Set the first three members, and zero the rest. */
typedef struct Outline {
    Import *import;
    ImportedType *types[OUTLINE_MAX_TYPES]; /* the second may be NULL */
    bool is_inclusive;                      /* a row's values include those of its children */
    ARRAY(OutlineRow) open;
} Outline;

void outline_release(Outline *outline);

/* Ends the rows of at least that depth. They get the import's labels, so call it before those change. */
void outline_close(Outline *outline, size_t depth);

void outline_add(Outline *outline, const OutlineRow *row);
