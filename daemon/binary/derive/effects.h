/* What an instruction does to the flow, the stack pointer and the registers. Each architecture has a decoder. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"

#define NO_REGISTER 0xff

/* Registers go by their DWARF numbers. */
typedef enum EffectKind {
    EFFECT_OTHER,   /* it changes the `written` registers */
    EFFECT_PADDING, /* nothing */
    EFFECT_ADD,     /* to = from + value */
    EFFECT_LOAD,    /* to = *(from + value) */
    EFFECT_STORE,   /* *(to + value) = from */
    EFFECT_PUSH,    /* from, or NO_REGISTER */
    EFFECT_POP,     /* to, or NO_REGISTER */
    EFFECT_LEAVE,
    EFFECT_CALL, /* `value` is the target of these three, as a file offset; 0 if it is computed */
    EFFECT_BRANCH,
    EFFECT_JUMP,
    EFFECT_RETURN,
    EFFECT_STOP, /* also for bytes that are no instruction */
} EffectKind;

typedef struct Effect {
    uint32_t at;
    int32_t value;
    uint32_t written;
    uint8_t size, kind, to, from;
    /* Of a load or a store: a register for the next word, if it is a pair; and what is then added to the address's. */
    bool is_pair;
    uint8_t second;
    int16_t step;
} Effect;

typedef ARRAY(Effect) Effects;

/* Appends all of `code`, which lies at this offset in its file. 0 or -ENOMEM. */
int effects_decode(Cursor code, uint32_t offset, Effects *out);
