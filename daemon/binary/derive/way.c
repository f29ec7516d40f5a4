#include "binary/derive/way.h"

#define MAX_FRAME_BYTES (1 << 30)

static const uint8_t kept[] = {ARCH_FP, WAY_SECOND};

static void lose(Way *way, uint32_t written)
{
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if ((written >> kept[i] & 1 && way->saved[i] == WAY_SAME) ||
            (written >> ARCH_FP & 1 && way->saved[i] == WAY_AT_FP))
            way->saved[i] = WAY_LOST;
}

/* The distance from the CFA of `base` + `value`, or WAY_LOST. */
static int16_t slot_of(const Way *way, uint8_t base, int32_t value)
{
    int64_t distance = (int64_t)value - way->offset;
    return way->kind == WAY_REGISTER && way->base == base && distance < 0 && distance >= INT16_MIN ? (int16_t)distance
                                                                                                   : WAY_LOST;
}

static void undo_add(Way *way, uint8_t to, uint8_t from, int32_t value)
{
    if (to == ARCH_FP && way->saved[0] == WAY_AT_FP)
        way->saved[0] = slot_of(way, from, value);
    lose(way, 1u << to);
    if (way->base != to)
        return;
    int64_t offset = (int64_t)way->offset + value;
    way->base = from;
    way->offset = (int32_t)offset;
    if (llabs(offset) > MAX_FRAME_BYTES)
        way->kind = WAY_UNKNOWN;
}

/* A stack pointer that is loaded from outside the stack is another context's. */
static void undo_load(Way *way, uint8_t to, uint8_t from, int32_t value)
{
    if (way->base == to) {
        bool can_follow =
            way->kind == WAY_REGISTER && way->offset == (int16_t)way->offset && (from == ARCH_SP || from == ARCH_FP);
        *way = (Way){
            value, (int16_t)way->offset, {way->saved[0], way->saved[1]}, can_follow ? WAY_LOAD : WAY_UNKNOWN, from};
    }
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (to == kept[i] && way->saved[i] == WAY_SAME)
            way->saved[i] = to == ARCH_FP && from == ARCH_FP && !value ? WAY_AT_FP : slot_of(way, from, value);
        else if (to == ARCH_FP && way->saved[i] == WAY_AT_FP)
            way->saved[i] = WAY_LOST;
}

static void undo_store(Way *way, uint8_t to, uint8_t from, int32_t value)
{
    if (way->kind == WAY_LOAD && way->base == to && way->offset == value)
        *way = (Way){
            way->addend, 0, {way->saved[0], way->saved[1]}, from == NO_REGISTER ? WAY_UNKNOWN : WAY_REGISTER, from};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (from == kept[i] && way->saved[i] < 0 && way->saved[i] == slot_of(way, to, value))
            way->saved[i] = WAY_SAME;
}

static void undo_pop(Way *way, uint8_t to)
{
    if (to != ARCH_SP)
        undo_add(way, ARCH_SP, ARCH_SP, 8);
    if (to != NO_REGISTER)
        undo_load(way, to, ARCH_SP, 0);
}

Way way_before(const Effect *effect, Way way)
{
    switch (effect->kind) {
    case EFFECT_ADD:
        undo_add(&way, effect->to, effect->from, effect->value);
        break;
    case EFFECT_LOAD:
        if (effect->step)
            undo_add(&way, effect->from, effect->from, effect->step);
        if (effect->is_pair)
            undo_load(&way, effect->second, effect->from, effect->value + 8);
        undo_load(&way, effect->to, effect->from, effect->value);
        break;
    case EFFECT_STORE:
        if (effect->step)
            undo_add(&way, effect->to, effect->to, effect->step);
        if (effect->is_pair)
            undo_store(&way, effect->to, effect->second, effect->value + 8);
        undo_store(&way, effect->to, effect->from, effect->value);
        break;
    case EFFECT_PUSH:
        undo_store(&way, ARCH_SP, effect->from, 0);
        undo_add(&way, ARCH_SP, ARCH_SP, -8);
        break;
    case EFFECT_POP:
        undo_pop(&way, effect->to);
        break;
    case EFFECT_LEAVE:
        undo_pop(&way, ARCH_FP);
        undo_add(&way, ARCH_SP, ARCH_FP, 0);
        break;
    default:
        lose(&way, effect->written);
        if (effect->written >> way.base & 1)
            way.kind = WAY_UNKNOWN;
    }
    if (way.kind != WAY_REGISTER || way.base != ARCH_SP)
        return way;
    /* What lies below the stack pointer has yet to be saved. */
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (way.saved[i] < -way.offset && effect->kind == EFFECT_PUSH)
            way.saved[i] = WAY_SAME;
    way.kind = way.offset < ARCH_CALL_PUSHES_BYTES ? WAY_IMPOSSIBLE : way.kind;
    return way;
}

bool ways_conflict(Way a, Way b)
{
    return a.kind == WAY_IMPOSSIBLE || b.kind == WAY_IMPOSSIBLE ||
           (a.kind == WAY_REGISTER && b.kind == WAY_REGISTER && a.base == b.base && a.offset != b.offset);
}

static uint8_t saving_of(int16_t saved)
{
    if (saved == WAY_SAME)
        return UNWIND_SAVED_SAME;
    return saved == WAY_LOST ? UNWIND_SAVED_LOST : UNWIND_SAVED_AT_CFA;
}

UnwindRule way_rule(Way way)
{
    /* Such a frame is found by its pointer. V8 moves the stack pointer across calls, in ways that cannot be seen here.
     */
    if (way.saved[0] == WAY_AT_FP)
        way = (Way){.offset = 16, .saved = {-16, way.saved[1]}, .kind = WAY_REGISTER, .base = ARCH_FP};
    UnwindRule rule = unwind_rule_pushed(0);
    rule.kind = way.kind == WAY_LOAD ? UNWIND_LOAD : UNWIND_REGISTER;
    rule.is_derived = 1;
    rule.cfa_register = way.base;
    rule.cfa_offset = way.offset;
    rule.cfa_addend = way.addend;
    rule.frame_saved = saving_of(way.saved[0]);
    rule.frame_offset = (int16_t)MINIMUM(way.saved[0], 0);
    rule.base_saved = saving_of(way.saved[1]);
    rule.base_offset = (int16_t)MINIMUM(way.saved[1], 0);
    if (!ARCH_HAS_LINK_REGISTER)
        return rule;
    if (way.saved[1] == WAY_LOST)
        return (UnwindRule){.kind = UNWIND_UNKNOWN};
    if (way.saved[1] != WAY_SAME)
        rule.return_register = UNWIND_ON_STACK;
    rule.return_offset = EXCHANGE(rule.base_offset, 0);
    rule.base_saved = UNWIND_SAVED_LOST;
    return rule;
}
