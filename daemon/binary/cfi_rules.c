#include "binary/cfi_rules.h"

#include <dwarf.h>

#define MAX_REMEMBERED 16

typedef enum RegisterPlace {
    PLACE_SAME,
    PLACE_UNDEFINED,
    PLACE_AT_CFA,
    PLACE_AT_FP,
    PLACE_IN_REGISTER,
    PLACE_OTHER,
} RegisterPlace;

typedef struct Saved {
    RegisterPlace place;
    int64_t value; /* an offset or a register */
} Saved;

typedef struct CfiRow {
    UnwindKind kind;
    uint64_t cfa_register;
    int64_t cfa_offset, cfa_addend;
    Saved saved[ARCH_REGISTER_COUNT];
} CfiRow;

typedef struct Machine {
    const CfiFunction *function;
    uint64_t at; /* bytes into the function */
    CfiRow row, initial, remembered[MAX_REMEMBERED];
    size_t remembered_count;
} Machine;

static bool fits(int64_t value, int bits)
{
    return value >= -((int64_t)1 << (bits - 1)) && value < (int64_t)1 << (bits - 1);
}

static UnwindSaved encode_saved(Saved saved, __s16 *ret_offset)
{
    if (saved.place == PLACE_SAME)
        return UNWIND_SAVED_SAME;
    if ((saved.place != PLACE_AT_CFA && saved.place != PLACE_AT_FP) || !fits(saved.value, 16))
        return UNWIND_SAVED_LOST;
    *ret_offset = (__s16)saved.value;
    return saved.place == PLACE_AT_CFA ? UNWIND_SAVED_AT_CFA : UNWIND_SAVED_AT_FP;
}

static UnwindRule encode_row(const CfiRow *row, const CfiCommon *common)
{
    const UnwindRule unknown = {.kind = UNWIND_UNKNOWN};
    if (common->is_signal_frame)
        return (UnwindRule){.kind = UNWIND_SIGNAL};
    if (common->return_column >= ARCH_REGISTER_COUNT)
        return unknown;

    Saved caller = row->saved[common->return_column], sp = row->saved[ARCH_SP];
    if (caller.place == PLACE_UNDEFINED)
        return (UnwindRule){.kind = UNWIND_ROOT};
    if (row->kind == UNWIND_UNKNOWN || row->cfa_register >= ARCH_REGISTER_COUNT || !fits(row->cfa_offset, 32) ||
        !fits(row->cfa_addend, 16) || sp.place != PLACE_SAME)
        return unknown;

    UnwindRule rule = {
        .kind = row->kind,
        .cfa_register = (__u8)row->cfa_register,
        .cfa_offset = (__s32)row->cfa_offset,
        .cfa_addend = (__s16)row->cfa_addend,
        .return_register = UNWIND_ON_STACK,
    };
    if (caller.place == PLACE_SAME && common->return_column == ARCH_LINK)
        caller = (Saved){PLACE_IN_REGISTER, ARCH_LINK};
    if (caller.place == PLACE_IN_REGISTER && (uint64_t)caller.value < ARCH_REGISTER_COUNT)
        rule.return_register = (__u8)caller.value;
    else if (encode_saved(caller, &rule.return_offset) != UNWIND_SAVED_AT_CFA)
        return unknown;
    rule.frame_saved = encode_saved(row->saved[ARCH_FP], &rule.frame_offset);
    rule.base_saved = encode_saved(row->saved[ARCH_BASE], &rule.base_offset);

    /* On arm64, glibc's description of lazy binding leaves out the two words that the PLT has pushed. */
    if (ARCH_HAS_LINK_REGISTER && rule.return_offset == 8 && rule.frame_saved == UNWIND_SAVED_SAME &&
        rule.base_saved == UNWIND_SAVED_SAME && fits(row->cfa_offset, 16)) {
        rule.cfa_offset += 16;
        rule.return_offset -= 16;
    }
    return rule;
}

static void save(Machine *machine, uint64_t column, RegisterPlace place, int64_t value)
{
    if (column < ARCH_REGISTER_COUNT)
        machine->row.saved[column] = (Saved){place, value};
}

static void restore(Machine *machine, uint64_t column)
{
    if (column < ARCH_REGISTER_COUNT)
        machine->row.saved[column] = machine->initial.saved[column];
}

static bool accept(Cursor *cursor, uint8_t operation)
{
    if (!cursor_has_more(cursor) || *cursor->at != operation)
        return false;
    cursor->at++;
    return true;
}

/* Recognises the expressions that linkers write for the PLT, and compilers for functions that realign their stack. */
static void define_cfa_by_expression(CfiRow *row, Cursor expression)
{
    UnwindKind kind = UNWIND_REGISTER;
    row->cfa_register = cursor_fixed(&expression, 1) - DW_OP_breg0;
    row->cfa_offset = cursor_signed_varint(&expression);
    row->cfa_addend = 0;
    if (accept(&expression, DW_OP_deref)) {
        kind = UNWIND_LOAD;
        if (accept(&expression, DW_OP_plus_uconst))
            row->cfa_addend = (int64_t)cursor_varint(&expression);
    } else if (accept(&expression, DW_OP_breg0 + ARCH_PC) && accept(&expression, 0) &&
               accept(&expression, DW_OP_lit15) && accept(&expression, DW_OP_and)) {
        row->cfa_addend = (int64_t)cursor_fixed(&expression, 1) - DW_OP_lit0;
        bool matches = accept(&expression, DW_OP_ge) && accept(&expression, DW_OP_lit3) &&
                       accept(&expression, DW_OP_shl) && accept(&expression, DW_OP_plus);
        kind = matches ? UNWIND_PLT : UNWIND_UNKNOWN;
    }
    row->kind = expression.failed || cursor_has_more(&expression) ? UNWIND_UNKNOWN : kind;
}

static void save_by_expression(Machine *machine, uint64_t column, Cursor expression)
{
    bool from_fp = accept(&expression, DW_OP_breg0 + ARCH_FP);
    int64_t offset = cursor_signed_varint(&expression);
    save(machine, column, from_fp && !expression.failed && !cursor_has_more(&expression) ? PLACE_AT_FP : PLACE_OTHER,
         offset);
}

static int64_t factored(const Machine *machine, uint64_t value)
{
    return (int64_t)(value * (uint64_t)machine->function->common->data_alignment);
}

static void define_cfa_register(CfiRow *row, uint64_t number)
{
    row->kind = UNWIND_REGISTER;
    row->cfa_register = number;
    row->cfa_addend = 0;
}

/* Runs an instruction whose first operand is a register. */
static void run_for_column(Machine *machine, uint8_t operation, Cursor *cursor)
{
    uint64_t column = cursor_varint(cursor);
    switch (operation) {
    case DW_CFA_offset_extended:
        return save(machine, column, PLACE_AT_CFA, factored(machine, cursor_varint(cursor)));
    case DW_CFA_offset_extended_sf:
        return save(machine, column, PLACE_AT_CFA, factored(machine, (uint64_t)cursor_signed_varint(cursor)));
    case DW_CFA_GNU_negative_offset_extended:
        return save(machine, column, PLACE_AT_CFA, factored(machine, -cursor_varint(cursor)));
    case DW_CFA_restore_extended:
        return restore(machine, column);
    case DW_CFA_undefined:
        return save(machine, column, PLACE_UNDEFINED, 0);
    case DW_CFA_same_value:
        return save(machine, column, PLACE_SAME, 0);
    case DW_CFA_register:
        return save(machine, column, PLACE_IN_REGISTER, (int64_t)cursor_varint(cursor));
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        /* Go spells out what is otherwise implied: the caller's stack pointer is the CFA. */
        return save(machine, column, cursor_varint(cursor) == 0 && column == ARCH_SP ? PLACE_SAME : PLACE_OTHER, 0);
    case DW_CFA_expression:
        return save_by_expression(machine, column, cursor_take(cursor, cursor_varint(cursor)));
    case DW_CFA_val_expression:
        cursor_take(cursor, cursor_varint(cursor));
        return save(machine, column, PLACE_OTHER, 0);
    case DW_CFA_def_cfa:
        machine->row.cfa_offset = (int64_t)cursor_varint(cursor);
        return define_cfa_register(&machine->row, column);
    case DW_CFA_def_cfa_sf:
        machine->row.cfa_offset = factored(machine, (uint64_t)cursor_signed_varint(cursor));
        return define_cfa_register(&machine->row, column);
    case DW_CFA_def_cfa_register:
        return define_cfa_register(&machine->row, column);
    default:
        cursor->failed = true;
    }
}

/* Runs one instruction, and returns how many bytes of code it advances over. */
static uint64_t run_instruction(Machine *machine, Cursor *cursor)
{
    const CfiFunction *function = machine->function;
    uint8_t operation = (uint8_t)cursor_fixed(cursor, 1), operand = operation & 0x3f;
    switch (operation & 0xc0 ? operation & 0xc0 : operation) {
    case DW_CFA_advance_loc:
        return operand * function->common->code_alignment;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        return cursor_fixed(cursor, 1u << (operation - DW_CFA_advance_loc1)) * function->common->code_alignment;
    case DW_CFA_set_loc:
        return cfi_read_pointer(function->section, cursor, function->common->pointer_encoding) - function->address -
               machine->at;
    case DW_CFA_offset:
        save(machine, operand, PLACE_AT_CFA, factored(machine, cursor_varint(cursor)));
        break;
    case DW_CFA_restore:
        restore(machine, operand);
        break;
    case DW_CFA_remember_state:
        cursor->failed |= machine->remembered_count == MAX_REMEMBERED;
        if (!cursor->failed)
            machine->remembered[machine->remembered_count++] = machine->row;
        break;
    case DW_CFA_restore_state:
        cursor->failed |= machine->remembered_count == 0;
        if (!cursor->failed)
            machine->row = machine->remembered[--machine->remembered_count];
        break;
    case DW_CFA_def_cfa_offset:
        machine->row.cfa_offset = (int64_t)cursor_varint(cursor);
        break;
    case DW_CFA_def_cfa_offset_sf:
        machine->row.cfa_offset = factored(machine, (uint64_t)cursor_signed_varint(cursor));
        break;
    case DW_CFA_def_cfa_expression:
        define_cfa_by_expression(&machine->row, cursor_take(cursor, cursor_varint(cursor)));
        break;
    case DW_CFA_GNU_args_size:
        cursor_varint(cursor);
        break;
    case DW_CFA_AARCH64_negate_ra_state: /* a signature is taken off every return address */
    case DW_CFA_nop:
        break;
    default:
        run_for_column(machine, operation, cursor);
    }
    return 0;
}

int cfi_rules_run(const CfiFunction *function, CfiEmit emit, void *context)
{
    Machine machine;
    machine.function = function;
    machine.at = 0;
    machine.remembered_count = 0;
    machine.row = (CfiRow){0};
    machine.initial = (CfiRow){0};

    Cursor cursor = function->common->instructions;
    while (cursor_has_more(&cursor))
        run_instruction(&machine, &cursor);
    machine.initial = machine.row;
    if (!cursor.failed)
        cursor = function->instructions;

    uint64_t size = function->end - function->start;
    while (cursor_has_more(&cursor)) {
        uint64_t advance = run_instruction(&machine, &cursor);
        if (advance >= size - machine.at)
            break;
        if (advance == 0)
            continue;
        int r = emit(context, function->start + (uint32_t)machine.at, encode_row(&machine.row, function->common));
        if (r < 0)
            return r;
        machine.at += advance;
    }
    UnwindRule last = cursor.failed ? (UnwindRule){.kind = UNWIND_UNKNOWN} : encode_row(&machine.row, function->common);
    return emit(context, function->start + (uint32_t)machine.at, last);
}
