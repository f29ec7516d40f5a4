#include "binary/derive/effects.h"

#ifdef __x86_64__

#include <Zydis/Zydis.h>

static uint8_t number_of(ZydisRegister name)
{
    static const uint8_t first[] = {0, 2, 1, 3, 7, 6, 4, 5};
    if (name < ZYDIS_REGISTER_RAX || name > ZYDIS_REGISTER_R15)
        return NO_REGISTER;
    size_t encoded = name - ZYDIS_REGISTER_RAX;
    return encoded < COUNT_OF(first) ? first[encoded] : (uint8_t)encoded;
}

static uint8_t register_of(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value) : NO_REGISTER;
}

/* Of an address that is a register and a constant. */
static uint8_t base_of(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index == ZYDIS_REGISTER_NONE &&
                   operand->mem.segment != ZYDIS_REGISTER_FS && operand->mem.segment != ZYDIS_REGISTER_GS
               ? number_of(operand->mem.base)
               : NO_REGISTER;
}

static bool set_move(Effect *effect, EffectKind kind, uint8_t to, uint8_t from, int64_t value)
{
    if (to == NO_REGISTER || from == NO_REGISTER)
        return false;
    *effect = (Effect){effect->at, (int32_t)value, .size = effect->size, .kind = kind, .to = to, .from = from};
    return true;
}

static void read_move(ZydisMnemonic mnemonic, const ZydisDecodedOperand *to, const ZydisDecodedOperand *from,
                      Effect *out)
{
    uint8_t target = register_of(to);
    if (mnemonic == ZYDIS_MNEMONIC_LEA)
        set_move(out, EFFECT_ADD, target, base_of(from), from->mem.disp.value);
    else if (mnemonic != ZYDIS_MNEMONIC_MOV && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        set_move(out, EFFECT_ADD, target, target,
                 mnemonic == ZYDIS_MNEMONIC_ADD ? from->imm.value.s : -from->imm.value.s);
    else if (mnemonic == ZYDIS_MNEMONIC_MOV && !set_move(out, EFFECT_ADD, target, register_of(from), 0) &&
             !set_move(out, EFFECT_LOAD, target, base_of(from), from->mem.disp.value))
        set_move(out, EFFECT_STORE, base_of(to), register_of(from), to->mem.disp.value);
}

static EffectKind kind_of(const ZydisDecodedInstruction *it)
{
    switch (it->mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
        return EFFECT_PADDING;
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        return it->operand_width == 64 ? EFFECT_PUSH : EFFECT_OTHER;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        return it->operand_width == 64 ? EFFECT_POP : EFFECT_OTHER;
    case ZYDIS_MNEMONIC_LEAVE:
        return EFFECT_LEAVE;
    case ZYDIS_MNEMONIC_CALL:
        return EFFECT_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return EFFECT_JUMP;
    case ZYDIS_MNEMONIC_RET:
        return EFFECT_RETURN;
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return EFFECT_STOP;
    default:
        return it->meta.category == ZYDIS_CATEGORY_COND_BR && it->raw.imm[0].is_relative ? EFFECT_BRANCH : EFFECT_OTHER;
    }
}

static void describe(const ZydisDecodedInstruction *it, const ZydisDecodedOperand *operands, Effect *out)
{
    out->size = it->length;
    out->kind = kind_of(it);
    out->from = it->operand_count_visible ? register_of(operands) : NO_REGISTER;
    out->to = out->from;
    if (out->kind >= EFFECT_CALL && it->raw.imm[0].is_relative)
        out->value = (int32_t)(out->at + it->length + (uint32_t)it->raw.imm[0].value.s);
    if (out->kind != EFFECT_OTHER)
        return;
    for (const ZydisDecodedOperand *each = operands; each < operands + it->operand_count; each++) {
        uint8_t number = each->type == ZYDIS_OPERAND_TYPE_REGISTER && each->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE
                             ? number_of(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, each->reg.value))
                             : NO_REGISTER;
        out->written |= number == NO_REGISTER ? 0 : 1u << number;
    }
    if (it->mnemonic == ZYDIS_MNEMONIC_MOV || it->mnemonic == ZYDIS_MNEMONIC_LEA ||
        it->mnemonic == ZYDIS_MNEMONIC_ADD || it->mnemonic == ZYDIS_MNEMONIC_SUB)
        read_move(it->mnemonic, &operands[0], &operands[1], out);
}

int effects_decode(Cursor code, uint32_t offset, Effects *out)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    while (cursor_has_more(&code)) {
        ZydisDecodedInstruction it;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
        Effect effect = {.at = offset, .size = 1, .kind = EFFECT_STOP};
        /* Zeros between functions would decode, and take the first byte of the next one along. */
        bool is_fill = code.at[0] == 0 && (code.end - code.at < 2 || code.at[1] == 0 || offset % 16 == 15);
        if (!is_fill &&
            ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.at, (size_t)(code.end - code.at), &it, operands)))
            describe(&it, operands, &effect);
        if (ARRAY_PUSH(out, effect) < 0)
            return -ENOMEM;
        code.at += effect.size;
        offset += effect.size;
    }
    return 0;
}

#endif
