#include "binary/instructions.h"

#ifdef __aarch64__

#include "bpf/arch/arm64_code.h"

/* x9 to x17, which hold no arguments and which no caller keeps. */
#define SCRATCH_REGISTERS 0x3fe00u

/* What each register was last given, since the last jump. */
typedef struct Origins {
    uint64_t page[32], slot[32]; /* by adrp; by a load from that page */
    uint32_t sums;               /* by adding two registers: code adds to a label's offset, and never to a function's */
    uint32_t elements;           /* by a load with an index */
} Origins;

static bool is_literal_load(uint32_t it)
{
    return (it & 0x3b000000) == 0x18000000;
}

/* The kernel emulates what depends on its own address, and refuses system and exclusive instructions, and signed jumps.
 */
static void read_probing(uint32_t it, Instruction *out)
{
    bool is_plain_register_jump = (it & 0xff9ffc1f) == 0xd61f0000;
    out->is_emulated = arm64_branches(it, &(int32_t){0}) || is_plain_register_jump || (it & 0x1f000000) == 0x10000000;
    bool is_special = (it & 0x1c000000) == 0x14000000 || (it & 0x3f000000) == 0x08000000 || it >> 16 == 0;
    bool signs_or_marks = it == ARM64_NOP || (it & 0xffffffbf) == 0xd503233f || (it & 0xffffff3f) == 0xd503241f;
    /* Kernels before 6.12 read a literal with their own rights. */
    out->can_be_probed = (out->is_emulated || !is_special || signs_or_marks) && !is_literal_load(it);
}

static void read_flow(uint32_t it, const Origins *origins, Instruction *out)
{
    int32_t distance;
    unsigned through = it >> 5 & 31;
    if (arm64_is_call(it))
        out->flow = FLOW_CALL;
    else if (arm64_branches(it, &distance)) {
        out->flow = FLOW_JUMP;
        out->target = out->address + (uint64_t)(int64_t)distance;
        if (arm64_is_plain_jump(it))
            out->condition = 0;
        else
            out->condition = it >> 24 == 0x54 ? 1 + (it & 15) : CONDITION_UNKNOWN;
    } else if (arm64_is_return(it))
        out->flow = FLOW_RETURN;
    else if (arm64_stops(it))
        out->flow = FLOW_STOP;
    else if (arm64_is_computed_jump(it) || it >> 10 == ARM64_RET >> 10) {
        out->operand = origins->slot[through];
        if (origins->sums >> through & 1)
            out->flow = FLOW_SWITCH;
        else if (origins->elements >> through & 1)
            out->flow = FLOW_INDEXED;
        else if (out->operand)
            out->flow = FLOW_IMPORT;
        else
            out->flow = FLOW_INDIRECT;
    }
    out->may_go_on = out->flow == FLOW_ON || out->flow == FLOW_CALL || out->condition;
}

static void note_origins(uint32_t it, uint64_t address, Origins *origins)
{
    Arm64Access access;
    unsigned to = it & 31;
    bool loads_word = arm64_accesses(it, &access) && access.is_load && access.is_of_words && !access.is_pair;
    uint64_t slot =
        loads_word && origins->page[access.base] ? origins->page[access.base] + (uint64_t)access.distance : 0;
    if ((it & 0xffe0ffe0) == 0xaa0003e0) /* mov */
        slot = origins->slot[it >> 16 & 31];
    uint32_t written = arm64_written(it);
    origins->sums &= ~written;
    origins->elements &= ~written;
    for (; written; written &= written - 1)
        origins->page[__builtin_ctz(written)] = origins->slot[__builtin_ctz(written)] = 0;
    origins->page[to] =
        it >> 31 && arm64_address_taken(it, address) ? arm64_address_taken(it, address) : origins->page[to];
    origins->slot[to] = slot ?: origins->slot[to];
    origins->sums |= (uint32_t)(it >> 24 == 0x8b) << to;
    origins->elements |= (uint32_t)((it & 0xffe00c00) == 0xf8600800) << to;
}

static Instruction describe(uint32_t it, uint64_t address, Origins *origins)
{
    Instruction out = {.address = address, .size = ARM64_BYTES};
    read_probing(it, &out);
    read_flow(it, origins, &out);
    if (is_literal_load(it)) {
        out.operand = address + (uint64_t)((int64_t)arm64_signed_field(it, 5, 19) * ARM64_BYTES);
        out.reads_operand = true;
    } else if (!(it >> 31) && arm64_address_taken(it, address))
        out.operand = arm64_address_taken(it, address);

    Arm64Access access;
    bool computes = (it & 0x1c000000) == 0x10000000 || (it & 0x0e000000) == 0x0a000000;
    bool only_reads = arm64_accesses(it, &access) && access.is_load && access.is_of_words;
    bool only_marks = it == ARM64_NOP || (it & 0xffffff3f) == 0xd503241f; /* bti */
    out.is_transparent = only_marks || ((computes || only_reads) && !(arm64_written(it) & ~SCRATCH_REGISTERS));
    note_origins(it, address, origins);
    if (!out.may_go_on)
        *origins = (Origins){0};
    return out;
}

int instructions_decode(Cursor code, uint64_t address, Instructions *out)
{
    Origins origins = {0};
    for (; cursor_has_more(&code); address += ARM64_BYTES) {
        uint32_t it = (uint32_t)cursor_fixed(&code, ARM64_BYTES);
        if (code.failed || address % ARM64_BYTES)
            return -EILSEQ;
        if (ARRAY_PUSH(out, describe(it, address, &origins)) < 0)
            return -ENOMEM;
    }
    return 0;
}

#endif
