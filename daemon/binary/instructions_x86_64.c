#include "binary/instructions.h"

#ifdef __x86_64__

#include <Zydis/Zydis.h>

typedef struct Decoded {
    ZydisDecodedInstruction it;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
} Decoded;

static uint32_t register_bit(ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ? 1u << (whole - ZYDIS_REGISTER_RAX) : 0;
}

/* `sums` has the registers that an addition wrote last: code adds to a label's offset, and never to a function's. */
static void read_jump(const Decoded *decoded, uint32_t sums, Instruction *out)
{
    const ZydisDecodedOperand *to = &decoded->operands[0];
    uint8_t opcode = decoded->it.opcode;
    out->may_go_on = decoded->it.meta.category == ZYDIS_CATEGORY_COND_BR;
    if (to->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        out->flow = FLOW_JUMP;
        out->target = out->address + out->size + to->imm.value.u;
        bool tests_flags = out->may_go_on && (opcode >> 4 == 7 || opcode >> 4 == 8);
        out->condition = tests_flags ? 1 + (opcode & 15) : 0;
        out->is_emulated = tests_flags || !out->may_go_on;
        out->can_be_probed &= out->is_emulated;
    } else if (decoded->it.attributes & ZYDIS_ATTRIB_HAS_NOTRACK ||
               (to->type == ZYDIS_OPERAND_TYPE_REGISTER && sums & register_bit(to->reg.value)))
        out->flow = FLOW_SWITCH;
    else if (to->type == ZYDIS_OPERAND_TYPE_MEMORY && to->mem.index != ZYDIS_REGISTER_NONE) {
        out->flow = FLOW_INDEXED;
        out->target = to->mem.base == ZYDIS_REGISTER_NONE ? (uint64_t)to->mem.disp.value : 0;
    } else
        out->flow = out->operand ? FLOW_IMPORT : FLOW_INDIRECT;
}

/* The kernel refuses these prefixes, without a word, and some versions take vector opcodes for jumps. */
static bool kernel_can_run(const ZydisDecodedInstruction *it)
{
    static const uint8_t refused[] = {0x26, 0x2e, 0x36, 0x3e, 0xf0};
    for (size_t i = 0; i < it->raw.prefix_count; i++)
        if (memchr(refused, it->raw.prefixes[i].value, sizeof refused))
            return false;
    return it->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && !(it->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) &&
           it->meta.category != ZYDIS_CATEGORY_INTERRUPT && it->meta.category != ZYDIS_CATEGORY_IO &&
           it->meta.category != ZYDIS_CATEGORY_SYSCALL && it->mnemonic != ZYDIS_MNEMONIC_UD2;
}

/* Returns the general registers that it writes. */
static uint32_t read_operands(const Decoded *decoded, Instruction *out)
{
    uint32_t written = 0;
    out->is_transparent = true;
    for (const ZydisDecodedOperand *each = decoded->operands; each < decoded->operands + decoded->it.operand_count;
         each++) {
        bool writes = each->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
        if (each->type == ZYDIS_OPERAND_TYPE_REGISTER && writes)
            written |= register_bit(each->reg.value);
        if (each->type != ZYDIS_OPERAND_TYPE_MEMORY)
            continue;
        out->is_transparent &= !writes;
        if (each->mem.base == ZYDIS_REGISTER_RIP) {
            out->operand = out->address + out->size + (uint64_t)each->mem.disp.value;
            out->reads_operand = each->mem.type == ZYDIS_MEMOP_TYPE_MEM;
        }
    }
    uint32_t scratch =
        register_bit(ZYDIS_REGISTER_RAX) | register_bit(ZYDIS_REGISTER_R10) | register_bit(ZYDIS_REGISTER_R11);
    out->is_transparent &= !(written & ~scratch) && decoded->it.meta.category != ZYDIS_CATEGORY_SYSCALL;
    return written;
}

static Instruction describe(const Decoded *decoded, uint64_t address, uint32_t *sums)
{
    const ZydisDecodedInstruction *it = &decoded->it;
    Instruction out = {.address = address,
                       .size = it->length,
                       .may_go_on = true,
                       .has_prefix = it->attributes & ZYDIS_ATTRIB_HAS_LOCK,
                       .can_be_probed = kernel_can_run(it)};
    uint32_t written = read_operands(decoded, &out);
    if (it->meta.category == ZYDIS_CATEGORY_COND_BR || it->meta.category == ZYDIS_CATEGORY_UNCOND_BR) {
        /* xend and xabort are in those categories, and go on. */
        if (it->operand_count_visible && it->mnemonic != ZYDIS_MNEMONIC_XABORT)
            read_jump(decoded, *sums, &out);
    } else if (it->meta.category == ZYDIS_CATEGORY_CALL) {
        out.flow = FLOW_CALL;
        out.is_emulated = decoded->operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    } else if (it->mnemonic == ZYDIS_MNEMONIC_RET)
        out.flow = FLOW_RETURN;
    else if (it->mnemonic == ZYDIS_MNEMONIC_INT3 || it->mnemonic == ZYDIS_MNEMONIC_UD2 ||
             it->mnemonic == ZYDIS_MNEMONIC_HLT)
        out.flow = FLOW_STOP;
    else
        out.is_emulated = (it->mnemonic == ZYDIS_MNEMONIC_NOP && it->length == 1) ||
                          (it->mnemonic == ZYDIS_MNEMONIC_PUSH && it->opcode >> 3 == 0x50 >> 3);
    out.may_go_on &= out.flow != FLOW_RETURN && out.flow != FLOW_STOP;
    out.is_transparent &= out.flow == FLOW_ON;
    if (!out.may_go_on)
        *sums = 0;
    else if (it->mnemonic == ZYDIS_MNEMONIC_ADD)
        *sums |= written;
    else
        *sums &= ~written;
    return out;
}

int instructions_decode(Cursor code, uint64_t address, Instructions *out)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    uint32_t sums = 0;
    while (cursor_has_more(&code)) {
        Decoded decoded;
        if (ZYAN_FAILED(
                ZydisDecoderDecodeFull(&decoder, code.at, (size_t)(code.end - code.at), &decoded.it, decoded.operands)))
            return -EILSEQ;
        if (ARRAY_PUSH(out, describe(&decoded, address, &sums)) < 0)
            return -ENOMEM;
        code.at += decoded.it.length;
        address += decoded.it.length;
    }
    return 0;
}

#endif
