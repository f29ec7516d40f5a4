#include "binary/function_sites.h"

#include <inttypes.h>

#include "binary/cfi_rules.h"
#include "binary/instructions.h"

/* A jump to further code is where the function ends. */
#define MAX_BORROWED_PARTS 24

#define MAX_SLIDE 4
#define STUB_BYTES 24

typedef struct FunctionPart {
    CodeRange code;
    Instructions instructions;
    uint8_t *marks; /* for each instruction */
    bool is_borrowed;
} FunctionPart;

enum {
    IS_TARGET = 1 << 0,
    IS_REACHED = 1 << 1,
};

typedef struct FrameRow {
    uint32_t start;
    bool has_frame;
} FrameRow;

typedef struct FunctionSearch {
    const FunctionTable *table;
    const ProbedFunction *function;
    ProbeSpecKind kind;
    Sites *sites;
    ARRAY(FunctionPart) parts;
    size_t borrowed_count, returns, jumps_away;

    /* Of the unwind data that was last needed. */
    uint32_t row_offset, rows_start, rows_end;
    ARRAY(FrameRow) rows;
} FunctionSearch;

void function_release(ProbedFunction *function)
{
    array_release(&function->entries);
    array_release(&function->parts);
}

static void part_release(FunctionPart *part)
{
    array_release(&part->instructions);
    free(TAKE(part->marks));
}

static void search_release(FunctionSearch *search)
{
    ARRAY_EACH(part, &search->parts)
        part_release(part);
    array_release(&search->parts);
    array_release(&search->rows);
}

static bool holds(CodeRange code, uint64_t address)
{
    return address - code.address < code.size;
}

static int at_or_around(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const Instruction *instruction = item;
    return address < instruction->address ? -1 : address >= instruction->address + instruction->size;
}

/* NULL unless one starts there. */
static const Instruction *instruction_at(const FunctionPart *part, uint64_t address)
{
    const Instruction *found =
        bsearch(&address, part->instructions.items, part->instructions.count, sizeof *found, at_or_around);
    return found && address - found->address <= found->has_prefix ? found : NULL;
}

static uint8_t *marks_of(const FunctionPart *part, const Instruction *instruction)
{
    return &part->marks[instruction - part->instructions.items];
}

/*
 * Code that no jump leads to is the compiler's if a table or an exception can lead there. Otherwise it is padding, or
 * the data of hand-written code.
 */
static int mark_reached(const FunctionPart *part, bool is_entered_at_start)
{
    bool reaches_all = !is_entered_at_start;
    SCOPED(array_release) IdArray starts = {0};
    int r = ARRAY_PUSH(&starts, 0);
    while (r == 0 && starts.count)
        for (size_t i = starts.items[--starts.count]; i < part->instructions.count && !(part->marks[i] & IS_REACHED);
             i++) {
            const Instruction *it = &part->instructions.items[i];
            part->marks[i] |= IS_REACHED;
            reaches_all |= it->flow == FLOW_CALL || (it->flow >= FLOW_SWITCH && it->flow <= FLOW_INDIRECT) ||
                           (it->flow == FLOW_JUMP && !holds(part->code, it->target));
            if (it->flow == FLOW_JUMP && holds(part->code, it->target))
                r |= ARRAY_PUSH(&starts, (uint32_t)(instruction_at(part, it->target) - part->instructions.items));
            if (!it->may_go_on)
                break;
        }
    for (size_t i = 0; reaches_all && i < part->instructions.count; i++)
        part->marks[i] |= IS_REACHED;
    return r;
}

static int read_part(const FunctionSearch *search, uint64_t entered_at, FunctionPart *part, Error *error)
{
    CodeRange code = part->code;
    uint32_t start, end;
    Cursor bytes = elf_file_bytes_at(search->table->binary, code.address);
    bytes = cursor_take(&bytes, code.size);
    if (!code.size)
        return error_set(error, -ENOEXEC, "has neither a size nor unwind data, so its end is unknown");
    if (!elf_file_code_range(search->table->binary, code.address, code.size, &start, &end) ||
        end - start != code.size || (uint64_t)(bytes.end - bytes.at) != code.size)
        return error_set(error, -ENOEXEC, "is not in the file's code; a debug file has none, so name the program");
    int r = instructions_decode(bytes, code.address, &part->instructions);
    if (r == -EILSEQ)
        return error_set(error, -ENOEXEC, "holds bytes that are no instructions, so no probe in it would be safe");
    if (r < 0)
        return error_memory(error);
    part->marks = calloc(part->instructions.count, 1);
    if (!part->marks)
        return error_memory(error);

    bool is_certain = instruction_at(part, entered_at);
    ARRAY_EACH(it, &part->instructions) {
        uint64_t label = it->flow == FLOW_JUMP ? it->target : it->operand;
        const Instruction *target = instruction_at(part, label);
        is_certain &= !holds(code, label) || (target && !it->reads_operand);
        if (target)
            *marks_of(part, target) |= IS_TARGET;
    }
    if (!is_certain)
        return error_set(error, -ENOEXEC, "has data among its instructions, so no probe in it would be safe");
    return mark_reached(part, !part->is_borrowed) < 0 ? error_memory(error) : 0;
}

static int add_part(FunctionSearch *search, CodeRange code, uint64_t entered_at, bool is_borrowed, Error *error)
{
    SCOPED(part_release) FunctionPart part = {.code = code, .is_borrowed = is_borrowed};
    int r = read_part(search, entered_at, &part, error);
    if (r < 0 || ARRAY_PUSH(&search->parts, part) < 0)
        return r < 0 ? r : error_memory(error);
    search->borrowed_count += is_borrowed;
    part = (FunctionPart){0};
    return 0;
}

static uint32_t offset_of(const FunctionSearch *search, const Instruction *instruction)
{
    uint32_t start = 0, end;
    elf_file_code_range(search->table->binary, instruction->address, 1, &start, &end);
    return start;
}

static int add_site(FunctionSearch *search, const Instruction *at, SiteKind kind, uint8_t flags, Error *error)
{
    if (!at->can_be_probed || (kind != SITE_ENTRY && at->condition == CONDITION_UNKNOWN))
        return error_set(error, -ENOEXEC, "%s at 0x%" PRIx64 " with an instruction that the kernel cannot probe",
                         kind == SITE_ENTRY ? "begins" : "ends", at->address);
    flags |= (at->is_emulated ? 0 : SITE_IS_STEPPED) | (search->table->is_go ? SITE_IS_IN_GO : 0);
    Site site = {offset_of(search, at), .kind = kind, .flags = flags,
                 .condition = kind == SITE_ENTRY ? 0 : at->condition};
    return ARRAY_PUSH(search->sites, site) < 0 ? error_memory(error) : 0;
}

/* An instruction that the kernel emulates costs a fraction of one that it steps, so a later one may stand in. */
static int add_entry(FunctionSearch *search, const FunctionPart *part, Error *error)
{
    const Instruction *first = part->instructions.items, *best = first;
    for (const Instruction *it = first; it - first < MAX_SLIDE && it + 1 < first + part->instructions.count &&
                                        it->is_transparent && !(*marks_of(part, it + 1) & IS_TARGET);
         it++)
        if (!best->can_be_probed || (!best->is_emulated && it[1].is_emulated && it[1].can_be_probed))
            best = it + 1;
    return add_site(search, best, SITE_ENTRY, 0, error);
}

static int add_row(void *context, uint32_t start, UnwindRule rule)
{
    FunctionSearch *search = context;
    UnwindRule bare = unwind_rule_pushed(0);
    bool is_bare = rule.cfa_register == bare.cfa_register && rule.cfa_offset == bare.cfa_offset;
    return ARRAY_PUSH(&search->rows, (FrameRow){start, rule.kind != UNWIND_UNKNOWN && !is_bare});
}

static int read_rows(void *context, const CfiFunction *function)
{
    FunctionSearch *search = context;
    if (search->rows.count || search->row_offset < function->start || search->row_offset >= function->end)
        return 0;
    search->rows_start = function->start;
    search->rows_end = function->end;
    return cfi_rules_run(function, add_row, search);
}

/* A jump that leaves a frame behind is no tail call. */
static bool surely_has_frame(FunctionSearch *search, const Instruction *instruction)
{
    uint32_t offset = offset_of(search, instruction);
    search->row_offset = offset;
    if (offset < search->rows_start || offset >= search->rows_end) {
        search->rows.count = 0;
        cfi_each_function(search->table->binary, NULL, read_rows, search);
    }
    bool has_frame = false;
    ARRAY_EACH(row, &search->rows)
        has_frame = row->start <= offset ? row->has_frame : has_frame;
    return has_frame;
}

static bool stays_inside(FunctionSearch *search, CodeRange code, const Instruction *jump)
{
    Cursor table = jump->target ? elf_file_bytes_at(search->table->binary, jump->target) : (Cursor){0};
    return jump->flow == FLOW_SWITCH ||
           (jump->flow == FLOW_INDEXED && (search->table->is_go || holds(code, cursor_fixed(&table, 8)))) ||
           (jump->flow != FLOW_IMPORT && surely_has_frame(search, jump));
}

/* The pointer that a stub of the PLT at this address jumps through, or 0 for other code. */
static uint64_t import_slot(const FunctionSearch *search, uint64_t address)
{
    SCOPED(array_release) Instructions stub = {0};
    Cursor bytes = elf_file_bytes_at(search->table->binary, address);
    instructions_decode(cursor_take(&bytes, MINIMUM(STUB_BYTES, (size_t)(bytes.end - bytes.at))), address, &stub);
    ARRAY_EACH(it, &stub)
        if (!it->is_transparent)
            return it->flow == FLOW_IMPORT ? it->operand : 0;
    return 0;
}

/* Whether the code at a jump's target is among the parts, or has been added. */
static bool follow(FunctionSearch *search, uint64_t target)
{
    ARRAY_EACH(part, &search->parts)
        if (holds(part->code, target))
            return instruction_at(part, target);
    Error ignored;
    return search->borrowed_count < MAX_BORROWED_PARTS && !import_slot(search, target) &&
           add_part(search, function_table_bounds(search->table, target), target, true, &ignored) == 0;
}

static bool is_entry(const FunctionSearch *search, uint64_t address)
{
    ARRAY_EACH(entry, &search->function->entries)
        if (entry->code.address == address)
            return true;
    return false;
}

/* As calloc does with memset. */
static bool jumps_to_filler(const FunctionSearch *search, const Instruction *jump)
{
    uint64_t slot = jump->flow == FLOW_JUMP ? import_slot(search, jump->target) : jump->operand;
    return slot && (function_table_slot_is(search->table, slot, "memset") ||
                    function_table_slot_is(search->table, slot, "memcpy") ||
                    function_table_slot_is(search->table, slot, "memmove"));
}

/* Following a jump moves the parts, so this one is a copy. */
static int add_exits(FunctionSearch *search, FunctionPart part, Error *error)
{
    uint8_t flags = part.is_borrowed ? SITE_IS_BORROWED : 0;
    bool is_timed = search->kind == PROBE_SPEC_TIMED;
    int r = 0;
    ARRAY_EACH(it, &part.instructions) {
        if (r < 0 || !(*marks_of(&part, it) & IS_REACHED) || it->flow < FLOW_RETURN || it->flow == FLOW_STOP)
            continue;
        if (it->flow == FLOW_RETURN) {
            search->returns++;
            r = add_site(search, it, SITE_EXIT, flags, error);
        } else if (it->flow == FLOW_JUMP && is_entry(search, it->target)) {
            if (is_timed)
                r = add_site(search, it, part.is_borrowed ? SITE_EXIT : SITE_AGAIN, flags, error);
        } else if (!is_timed && jumps_to_filler(search, it))
            r = add_site(search, it, SITE_EXIT, flags | SITE_RETURNS_FIRST, error);
        else if (it->flow == FLOW_JUMP ? !follow(search, it->target)
                                       : is_timed && !stays_inside(search, part.code, it)) {
            search->jumps_away++;
            /* It may be a label's jump after all, and then pairs with no call. */
            if (is_timed)
                r = add_site(search, it, SITE_EXIT, SITE_JUMPS_AWAY | SITE_IS_BORROWED, error);
        }
    }
    return r;
}

static CodeRange code_of(const FunctionSearch *search, const FunctionSymbol *symbol)
{
    CodeRange bounds = function_table_bounds(search->table, symbol->code.address);
    return symbol->code.size || bounds.address != symbol->code.address ? symbol->code : bounds;
}

static bool has_part(const FunctionSearch *search, uint64_t address)
{
    ARRAY_EACH(part, &search->parts)
        if (part->code.address == address)
            return true;
    return false;
}

int function_sites_find(const FunctionTable *table, const ProbedFunction *function, ProbeSpecKind kind, Sites *sites,
                        Error *error)
{
    SCOPED(search_release) FunctionSearch search = {.table = table, .function = function, .kind = kind, .sites = sites};
    int r = 0;
    ARRAY_EACH(entry, &function->entries) {
        if (entry->is_indirect)
            return error_set(error, -ENOEXEC,
                             "is an ifunc, which only picks one of several functions as the program starts; name the "
                             "one that a CPU profile shows");
        if (has_part(&search, entry->code.address))
            continue;
        r = add_part(&search, code_of(&search, entry), entry->code.address, false, error);
        if (r < 0)
            return r;
        r = add_entry(&search, &search.parts.items[search.parts.count - 1], error);
        if (r < 0)
            return r;
    }
    if (kind != PROBE_SPEC_TIMED && kind != PROBE_SPEC_RETURNS)
        return 0;
    ARRAY_EACH(part, &function->parts)
        follow(&search, part->code.address);
    for (size_t i = 0; i < search.parts.count && r == 0; i++)
        r = add_exits(&search, search.parts.items[i], error);
    if (r == 0 && kind == PROBE_SPEC_TIMED && search.jumps_away && !search.returns)
        return error_set(error, -ENOEXEC,
                         "never returns by itself, but jumps on to a function in another file or behind a pointer; "
                         "name that one");
    return r;
}
