#include "binary/derive/effects.h"

#ifdef __aarch64__

#include "bpf/arch/arm64_code.h"

/* As what is stored or loaded, that number is the zero register. */
static bool is_of_words(const Arm64Access *access)
{
    return access->is_of_words && (!access->is_load || (access->first != ARM64_ZERO_OR_SP &&
                                                        (!access->is_pair || access->second != ARM64_ZERO_OR_SP)));
}

static uint8_t stored(uint8_t number)
{
    return number == ARM64_ZERO_OR_SP ? NO_REGISTER : number;
}

static void describe_access(const Arm64Access *access, Effect *effect)
{
    if (is_of_words(access)) {
        effect->kind = access->is_load ? EFFECT_LOAD : EFFECT_STORE;
        effect->to = access->is_load ? access->first : access->base;
        effect->from = access->is_load ? access->base : stored(access->first);
        effect->value = access->distance;
        effect->is_pair = access->is_pair;
        effect->second = stored(access->second);
        effect->step = (int16_t)access->step;
    } else if (effect->written == 1u << access->base && access->step) {
        effect->kind = EFFECT_ADD;
        effect->from = access->base;
        effect->to = access->base;
        effect->value = access->step;
    }
}

static Effect describe(uint32_t it, uint32_t at)
{
    Effect effect = {.at = at, .size = ARM64_BYTES, .written = arm64_written(it), .to = it & 31, .from = it >> 5 & 31};
    Arm64Access access;
    int32_t value;
    if (it == ARM64_NOP)
        effect.kind = EFFECT_PADDING;
    else if (arm64_is_return(it))
        effect.kind = EFFECT_RETURN;
    else if (arm64_stops(it) || it >> 10 == ARM64_RET >> 10) /* that return is through another register */
        effect.kind = EFFECT_STOP;
    else if (arm64_branches(it, &value) || arm64_is_call(it) || arm64_is_computed_jump(it)) {
        bool goes_on = !arm64_is_plain_jump(it) && !arm64_is_computed_jump(it);
        if (arm64_is_call(it))
            effect.kind = EFFECT_CALL;
        else
            effect.kind = goes_on ? EFFECT_BRANCH : EFFECT_JUMP;
        effect.value = arm64_branches(it, &value) ? (int32_t)(at + (uint32_t)value) : 0;
    } else if (arm64_adds(it, &value)) {
        effect.kind = EFFECT_ADD;
        effect.value = value;
    } else if (arm64_accesses(it, &access))
        describe_access(&access, &effect);
    return effect;
}

int effects_decode(Cursor code, uint32_t offset, Effects *out)
{
    cursor_take(&code, -offset % ARM64_BYTES);
    for (offset = ALIGN_UP(offset, ARM64_BYTES); code.end - code.at >= ARM64_BYTES; offset += ARM64_BYTES)
        if (ARRAY_PUSH(out, describe((uint32_t)cursor_fixed(&code, ARM64_BYTES), offset)) < 0)
            return -ENOMEM;
    return 0;
}

#endif
