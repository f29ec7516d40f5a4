#include "binary/derive/prologue.h"

#define WORD_BYTES 8
#define CALL_ALIGNMENT 16
#define MAX_FRAME_BYTES (1 << 30)

/* Indices of `below_cfa`, and of `saved`. */
enum {
    STACK_POINTER,
    FRAME_POINTER,
};
enum {
    SAVED_FRAME_POINTER,
    SAVED_SECOND,
};

static const uint8_t kept[] = {[SAVED_FRAME_POINTER] = ARCH_FP, [SAVED_SECOND] = WAY_SECOND};

/* How far `base` + `value` is below the CFA. */
static int32_t depth_of(const Prologue *prologue, uint8_t base, int32_t value)
{
    if (base != ARCH_SP && base != ARCH_FP)
        return PROLOGUE_UNKNOWN;
    int32_t base_depth = prologue->below_cfa[base == ARCH_SP ? STACK_POINTER : FRAME_POINTER];
    int64_t depth = (int64_t)base_depth - value;
    if (base_depth == PROLOGUE_UNKNOWN || llabs(depth) > MAX_FRAME_BYTES)
        return PROLOGUE_UNKNOWN;
    return (int32_t)depth;
}

static void assign(Prologue *prologue, uint8_t to, int32_t depth)
{
    if (to == ARCH_SP)
        prologue->below_cfa[STACK_POINTER] = depth;
    if (to == ARCH_FP)
        prologue->below_cfa[FRAME_POINTER] = depth;
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (to == kept[i] && prologue->saved[i] == WAY_SAME)
            prologue->saved[i] = WAY_LOST;
}

static void add(Prologue *prologue, uint8_t to, uint8_t from, int32_t value)
{
    assign(prologue, to, depth_of(prologue, from, value));
}

static void store(Prologue *prologue, uint8_t from, int32_t depth)
{
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (from == kept[i] && prologue->saved[i] == WAY_SAME && depth > 0 && depth <= INT16_MAX)
            prologue->saved[i] = (int16_t)-depth;
}

static void pop(Prologue *prologue, uint8_t to)
{
    add(prologue, ARCH_SP, ARCH_SP, WORD_BYTES);
    assign(prologue, to, PROLOGUE_UNKNOWN);
}

void prologue_apply(Prologue *prologue, const Effect *effect)
{
    switch (effect->kind) {
    case EFFECT_ADD:
        add(prologue, effect->to, effect->from, effect->value);
        break;
    case EFFECT_LOAD:
        if (effect->step)
            add(prologue, effect->from, effect->from, effect->step);
        assign(prologue, effect->to, PROLOGUE_UNKNOWN);
        if (effect->is_pair)
            assign(prologue, effect->second, PROLOGUE_UNKNOWN);
        break;
    case EFFECT_STORE:
        store(prologue, effect->from, depth_of(prologue, effect->to, effect->value));
        if (effect->is_pair)
            store(prologue, effect->second, depth_of(prologue, effect->to, effect->value + WORD_BYTES));
        if (effect->step)
            add(prologue, effect->to, effect->to, effect->step);
        break;
    case EFFECT_PUSH:
        add(prologue, ARCH_SP, ARCH_SP, -WORD_BYTES);
        store(prologue, effect->from, depth_of(prologue, ARCH_SP, 0));
        break;
    case EFFECT_POP:
        pop(prologue, effect->to);
        break;
    case EFFECT_LEAVE:
        add(prologue, ARCH_SP, ARCH_FP, 0);
        pop(prologue, ARCH_FP);
        break;
    default:
        for (uint8_t number = 0; number < 32; number++)
            if (effect->written >> number & 1)
                assign(prologue, number, PROLOGUE_UNKNOWN);
    }
}

Way prologue_way(const Prologue *prologue)
{
    int32_t stack_depth = prologue->below_cfa[STACK_POINTER];
    int32_t frame_depth = prologue->below_cfa[FRAME_POINTER];
    if (stack_depth != PROLOGUE_UNKNOWN && stack_depth < ARCH_CALL_PUSHES_BYTES)
        return (Way){.kind = WAY_IMPOSSIBLE};

    Way way = {.saved = {prologue->saved[0], prologue->saved[1]}, .kind = WAY_REGISTER};
    /* A frame pointer is the safer base: a callee may pop its own arguments, which cannot be seen here. */
    if (frame_depth > 0 && prologue->saved[SAVED_FRAME_POINTER] == -frame_depth) {
        /* On x86-64 a frame pointer is set up first of all. If this one seems not to be, another function starts here.
         */
        if (!ARCH_HAS_LINK_REGISTER && frame_depth != 2 * WORD_BYTES)
            return (Way){.kind = WAY_IMPOSSIBLE};
        way.base = ARCH_FP;
        way.offset = frame_depth;
        return way;
    }
    if (stack_depth == PROLOGUE_UNKNOWN)
        return (Way){.kind = WAY_UNKNOWN};
    way.base = ARCH_SP;
    way.offset = stack_depth;
    return way;
}

bool prologue_allows_call(const Prologue *prologue)
{
    int32_t stack_depth = prologue->below_cfa[STACK_POINTER];
    if (stack_depth != PROLOGUE_UNKNOWN && stack_depth % CALL_ALIGNMENT)
        return false;
    return !ARCH_HAS_LINK_REGISTER || prologue->saved[SAVED_SECOND] < 0;
}
