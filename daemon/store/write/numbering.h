/* The ids of the entries of a table from which some have been taken out. In a zeroed one, each id is its index. */
#pragma once

#include "base/array.h"

/* From this index on, the ids follow each other. */
typedef struct NumberRun {
    uint32_t index, id;
} NumberRun;

typedef ARRAY(NumberRun) Numbering;

static inline uint32_t numbering_id(const Numbering *numbering, uint32_t index)
{
    size_t low = ARRAY_FIRST_PAST(numbering, run, run->index > index);
    return low ? numbering->items[low - 1].id + (index - numbering->items[low - 1].index) : index;
}

/* Places come in rising order. 0 or -ENOMEM. */
static inline int numbering_set(Numbering *numbering, uint32_t index, uint32_t id)
{
    NumberRun last = numbering->count ? numbering->items[numbering->count - 1] : (NumberRun){0};
    return last.id + (index - last.index) == id ? 0 : ARRAY_PUSH(numbering, (NumberRun){index, id});
}
