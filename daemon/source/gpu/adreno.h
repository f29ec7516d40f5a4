/* Qualcomm's Adreno GPUs: their names, and what their counter groups can count. */
#pragma once

#include "base/text.h"
#include "model/answer/table.h"

typedef enum AdrenoFamily {
    ADRENO_A6XX,
    ADRENO_A7XX,
    ADRENO_UNKNOWN,
} AdrenoFamily;

typedef struct AdrenoChip {
    AdrenoFamily family;
    ShortText name; /* empty if it is not known */
} AdrenoChip;

AdrenoChip adreno_identify(uint32_t chip_id);

/* What a register of a group can be set to count. */
typedef struct Countable {
    uint32_t group, number;
} Countable;

/* By a name such as SP_BUSY_CYCLES, or on any chip as GROUP:NUMBER. False if the family has no such counter. */
bool adreno_find_counter(AdrenoFamily family, const char *name, Countable *ret);

/* The name at a place in the table; empty past its end. */
ShortText adreno_counter_name(size_t index);

const char *adreno_group_name(uint32_t group);

void adreno_list_counters(Table *table);
