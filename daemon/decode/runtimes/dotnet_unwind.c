#include "decode/runtimes/dotnet_unwind.h"

#define WORD_BYTES 8
#define MOST_FRAME_BYTES (16 * MIB)

/* As instructions number them. */
#define RBX 3
#define RBP 5

typedef struct UnwindHeader {
    uint8_t version, prologue_bytes, slot_count, frame_register;
} UnwindHeader;

typedef enum UnwindOperation {
    PUSH = 0,
    ALLOCATE_LARGE = 1,
    ALLOCATE_SMALL = 2,
    SET_FRAME_POINTER = 3,
    SAVE = 4,
    SAVE_VECTOR = 8,
    SET_FRAME_POINTER_LARGE = 11,
} UnwindOperation;

/* What lies between the stack pointer and the return address. A register that is not there has the place -1. */
typedef struct FrameShape {
    int64_t bytes, rbp_at, rbx_at;
} FrameShape;

static void add_register(FrameShape *shape, unsigned number)
{
    if (number == RBP)
        shape->rbp_at = shape->bytes;
    else if (number == RBX)
        shape->rbx_at = shape->bytes;
    shape->bytes += WORD_BYTES;
}

static UnwindRule rule_of(FrameShape shape)
{
    if (shape.bytes > (int64_t)MOST_FRAME_BYTES)
        return (UnwindRule){.kind = UNWIND_UNKNOWN};
    UnwindRule rule = unwind_rule_pushed((int)shape.bytes);
    if (shape.rbp_at >= 0) {
        rule.frame_saved = UNWIND_SAVED_AT_CFA;
        rule.frame_offset = (int16_t)(shape.rbp_at - rule.cfa_offset);
    }
    if (shape.rbx_at >= 0) {
        rule.base_saved = UNWIND_SAVED_AT_CFA;
        rule.base_offset = (int16_t)(shape.rbx_at - rule.cfa_offset);
    }
    return rule;
}

/* The data says nothing of an epilogue. Once the stack pointer is back, that is pops and then a return or a jump. */
static bool read_epilogue(RemoteMemory *memory, uint64_t address, FrameShape *shape)
{
    const uint8_t pop = 0x58, high_register = 0x41, ret = 0xc3, jump = 0xe9, indirect = 0xff, wide = 0x48;
    uint8_t before = (uint8_t)remote_number(memory, address - 1, 1);
    for (int count = 0; count <= 8; count++) {
        uint8_t bytes[2];
        remote_read(memory, address, bytes, sizeof bytes);
        bool is_high = bytes[0] == high_register;
        if ((bytes[is_high] & ~7) != pop) {
            bool is_jump =
                bytes[0] == jump || bytes[0] == indirect || ((bytes[0] & ~1) == wide && bytes[1] == indirect);
            return bytes[0] == ret || (is_jump && (count || before == (pop | RBP)));
        }
        add_register(shape, (bytes[is_high] & 7u) + (is_high ? 8 : 0));
        address += 1 + is_high;
    }
    return false;
}

/* The operations are in slots of two bytes, the last of the prologue first. Each begins with the offset of its end. */
UnwindRule dotnet_unwind_rule(RemoteMemory *memory, const DotnetFrame *frame)
{
    const FrameShape empty = {0, -1, -1};
    FrameShape shape = empty;
    if (frame->is_leaf && read_epilogue(memory, frame->next_instruction, &shape))
        return rule_of(shape);

    UnwindHeader header;
    remote_read(memory, frame->unwind_data, &header, sizeof header);
    if ((header.version & 7) != 1)
        return (UnwindRule){.kind = UNWIND_UNKNOWN};
    shape = empty;
    for (uint64_t slot = 0; slot < header.slot_count; slot++) {
        uint64_t at = frame->unwind_data + sizeof header + 2 * slot, word = remote_number(memory, at, 2);
        UnwindOperation operation = word >> 8 & 15;
        unsigned operand = (unsigned)(word >> 12);
        bool is_done = (word & 0xff) <= frame->next_instruction - frame->function;
        int64_t bytes = 0;
        switch (operation) {
        case PUSH:
            if (is_done)
                add_register(&shape, operand);
            break;
        case ALLOCATE_LARGE:
            bytes =
                (int64_t)(operand ? remote_number(memory, at + 2, 4) : remote_number(memory, at + 2, 2) * WORD_BYTES);
            slot += operand ? 2 : 1;
            break;
        case ALLOCATE_SMALL:
            bytes = ((int64_t)operand + 1) * WORD_BYTES;
            break;
        case SET_FRAME_POINTER:
        case SET_FRAME_POINTER_LARGE:
            /* Only a method whose frame can grow says so. */
            if (is_done)
                return unwind_rule_frame_pointer();
            slot += operation == SET_FRAME_POINTER ? 0 : 2;
            break;
        case SAVE:
        case SAVE_VECTOR:
            slot++;
            break;
        default:
            return (UnwindRule){.kind = UNWIND_UNKNOWN};
        }
        shape.bytes += is_done ? bytes : 0;
    }
    return rule_of(shape);
}
