#include "binary/table_writer.h"

#include "base/interner.h"
#include "binary/c_library.h"
#include "binary/cfi_rules.h"
#include "binary/derive/derive.h"
#include "binary/go/rules.h"
#include "binary/runtimes/facts.h"

#include ARCH_CODE_HEADER

/* Start-up code without unwind data runs for at most this long from the entry point. */
#define ENTRY_MAX_BYTES 128

/*
 * The calls are listed in a file with at most so much code, or with at least so much that is derived. So they are in
 * any that calls musl, which has no unwind data.
 */
#define CALLS_MAX_CODE_BYTES (2 * MIB)
#define CALLS_LEAST_DERIVED_BYTES 1024

typedef struct UnwindRow {
    uint32_t start, rule;
} UnwindRow;

/* A described function; its rows are rows[first_row..first_row + row_count]. */
typedef struct FunctionRows {
    uint32_t start, end, first_row, row_count;
} FunctionRows;

/* A rule for code that has no description. A later patch overrides an earlier one. */
typedef struct Patch {
    uint32_t start, end, rule;
} Patch;

typedef ARRAY(UnwindRow) Rows;
typedef ARRAY(Patch) Patches;

typedef struct UnwindTableWriter {
    ElfFile *binary;
    Interner rules; /* rule 0 is UNWIND_UNKNOWN */
    Rows described, rows;
    ARRAY(FunctionRows) functions;
    Patches section_patches, patches;
    DerivedCode derived;
    size_t derived_bytes; /* that the table uses */
    RuntimeFacts runtime;
    uint32_t code_start, code_end; /* of the stretch being recognised */
    bool failed;
} UnwindTableWriter;

static void writer_release(UnwindTableWriter *writer)
{
    interner_release(&writer->rules);
    array_release(&writer->described);
    array_release(&writer->rows);
    array_release(&writer->functions);
    array_release(&writer->section_patches);
    array_release(&writer->patches);
    derived_code_release(&writer->derived);
}

static uint32_t rule_id(UnwindTableWriter *writer, UnwindRule rule)
{
    uint32_t id = 0;
    writer->failed |= interner_add(&writer->rules, &rule, sizeof rule, &id) < 0;
    return id < UNWIND_MAX_RULES ? id : 0;
}

static int on_row(void *context, uint32_t start, UnwindRule rule)
{
    UnwindTableWriter *writer = context;
    return ARRAY_PUSH(&writer->described, (UnwindRow){start, rule_id(writer, rule)});
}

/* Its rows are those from `first_row` on. */
static int add_function(UnwindTableWriter *writer, uint32_t start, uint32_t end, uint32_t first_row)
{
    return ARRAY_PUSH(&writer->functions,
                      (FunctionRows){start, end, first_row, (uint32_t)writer->described.count - first_row});
}

static int on_function(void *context, const CfiFunction *function)
{
    UnwindTableWriter *writer = context;
    uint32_t first = (uint32_t)writer->described.count;
    int r = cfi_rules_run(function, on_row, writer);
    return r < 0 ? r : add_function(writer, function->start, function->end, first);
}

/* Go's .debug_frame knows neither the frame pointer, nor where a stack begins or is switched. */
static int describe_go(UnwindTableWriter *writer)
{
    GoTable table;
    GoFunction function;
    go_table_open(writer->binary, &table);
    for (uint32_t i = 0; i < table.function_count; i++) {
        uint32_t first = (uint32_t)writer->described.count;
        if (go_table_function(&table, i, &function) &&
            (go_rules_run(&table, &function, on_row, writer) < 0 ||
             add_function(writer, go_function_start(&function), function.end, first) < 0))
            return -ENOMEM;
    }
    return 0;
}

static void on_patch(void *context, size_t from, size_t to, UnwindRule rule)
{
    UnwindTableWriter *writer = context;
    uint32_t end = (uint32_t)MINIMUM(writer->code_start + to, writer->code_end);
    Patch patch = {writer->code_start + (uint32_t)from, end, rule_id(writer, rule)};
    writer->failed |= ARRAY_PUSH(&writer->patches, patch) < 0;
}

static ArchCode code_between(UnwindTableWriter *writer, uint32_t start, uint32_t end)
{
    Cursor bytes = elf_file_bytes(writer->binary);
    size_t size = (size_t)(bytes.end - bytes.at);
    writer->code_start = (uint32_t)MINIMUM(start, size);
    writer->code_end = (uint32_t)MINIMUM(end, size);
    return (ArchCode){bytes.at + writer->code_start, writer->code_end - writer->code_start, on_patch, writer};
}

static void describe_sections(UnwindTableWriter *writer)
{
    static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".iplt", ".init", ".fini"};
    uint32_t start, end;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        GElf_Shdr header;
        if (!elf_file_section(writer->binary, names[i], &header) ||
            !elf_file_code_range(writer->binary, header.sh_addr, header.sh_size, &start, &end))
            continue;
        ArchCode code = code_between(writer, start, end);
        if (strstr(names[i], "plt"))
            arch_describe_plt(&code, i == 0);
        else
            arch_describe_init(&code);
    }
    writer->section_patches = EXCHANGE(writer->patches, (Patches){0});
}

static void add_row(UnwindTableWriter *writer, uint32_t start, uint32_t rule)
{
    if (writer->rows.count && writer->rows.items[writer->rows.count - 1].start == start)
        writer->rows.count--;
    if (!writer->rows.count || writer->rows.items[writer->rows.count - 1].rule != rule)
        writer->failed |= ARRAY_PUSH(&writer->rows, (UnwindRow){start, rule}) < 0;
}

/* V8's code also returns by popping its arguments, from which other rules would follow, and wrong ones. */
static bool is_empty_or_has_frame(UnwindRule rule)
{
    bool is_empty = rule.cfa_register == ARCH_SP && rule.cfa_offset == ARCH_CALL_PUSHES_BYTES;
    return rule.frame_saved == (is_empty ? UNWIND_SAVED_SAME : UNWIND_SAVED_AT_CFA);
}

/* A derived rule is better than none, and than assuming a frame pointer. */
static void add_rows(UnwindTableWriter *writer, uint32_t start, uint32_t end, uint32_t rule)
{
    const DerivedCode *derived = &writer->derived;
    /* What V8 has built in always runs under a frame pointer, also where its code does not show that. */
    bool has_frame_pointers = writer->runtime.kind == RUNTIME_V8;
    if (!rule && has_frame_pointers)
        rule = rule_id(writer, unwind_rule_frame_pointer());
    add_row(writer, start, rule);
    if (rule && ((const UnwindRule *)interner_key(&writer->rules, rule))->kind != UNWIND_FRAME_POINTER)
        return;
    for (size_t i = ARRAY_FIRST_PAST(&derived->rows, row, row->end > start);
         i < derived->rows.count && derived->rows.items[i].start < end; i++) {
        const DerivedRow *row = &derived->rows.items[i];
        if (has_frame_pointers && !is_empty_or_has_frame(row->rule))
            continue;
        add_row(writer, MAXIMUM(row->start, start), rule_id(writer, row->rule));
        if (row->end < end)
            add_row(writer, row->end, rule);
        writer->derived_bytes += row->end - row->start;
    }
}

static int by_row_start(const void *left, const void *right)
{
    return COMPARE(((const UnwindRow *)left)->start, ((const UnwindRow *)right)->start);
}

/* Cuts a gap at the ends of all patches, which may be one for each function of a file, and gives each piece its rule.
 */
static void add_patched_rows(UnwindTableWriter *writer, uint32_t start, uint32_t end)
{
    SCOPED(array_release) ARRAY(UnwindRow) pieces = {0};
    writer->failed |= ARRAY_PUSH(&pieces, (UnwindRow){start, 0}) < 0;
    ARRAY_EACH(patch, &writer->patches)
        writer->failed |= ARRAY_PUSH(&pieces, (UnwindRow){MAXIMUM(patch->start, start), 0}) < 0 ||
                          ARRAY_PUSH(&pieces, (UnwindRow){patch->end, 0}) < 0;
    ARRAY_SORT(&pieces, by_row_start);
    ARRAY_EACH(patch, &writer->patches)
        for (size_t i = ARRAY_FIRST_PAST(&pieces, piece, piece->start >= patch->start);
             i < pieces.count && pieces.items[i].start < patch->end; i++)
            pieces.items[i].rule = patch->rule;
    for (size_t i = 0; i < pieces.count && pieces.items[i].start < end; i++) {
        uint32_t next = i + 1 < pieces.count ? MINIMUM(pieces.items[i + 1].start, end) : end;
        if (next > pieces.items[i].start)
            add_rows(writer, pieces.items[i].start, next, pieces.items[i].rule);
    }
}

static void add_gap(UnwindTableWriter *writer, uint32_t start, uint32_t end)
{
    /* Alignment between functions never runs, and rows for it would be a third of the table. */
    ArchCode code = code_between(writer, start, end);
    if (arch_is_padding(&code))
        return;
    writer->patches.count = 0;
    arch_describe_gap(&code);

    /* The dynamic loader's entry point has no unwind data, and every stack in it ends there. */
    uint32_t entry, entry_end;
    if (writer->binary->header.e_entry &&
        elf_file_code_range(writer->binary, writer->binary->header.e_entry, ENTRY_MAX_BYTES, &entry, &entry_end) &&
        entry >= start && entry < end) {
        UnwindRule rule = unwind_rule_frame_pointer();
        rule.kind = UNWIND_ENTRY;
        on_patch(writer, entry - start, entry_end - start, rule);
    }
    ARRAY_EACH(patch, &writer->section_patches)
        if (patch->start < end && patch->end > start)
            writer->failed |= ARRAY_PUSH(&writer->patches, *patch) < 0;
    add_patched_rows(writer, start, end);
}

/* Of two descriptions of one function, the one that was read first is kept: Go's, then .eh_frame's. */
static int by_start(const void *left, const void *right)
{
    const FunctionRows *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->first_row, b->first_row);
}

static int by_offset(const void *left, const void *right)
{
    return COMPARE(((const GElf_Phdr *)left)->p_offset, ((const GElf_Phdr *)right)->p_offset);
}

/* Joins the described functions and the gaps between them into one run of rows. */
static void lay_out_rows(UnwindTableWriter *writer)
{
    ARRAY_SORT(&writer->functions, by_start);
    ARRAY_SORT(&writer->binary->loads, by_offset);
    add_row(writer, 0, 0);

    uint32_t at = 0, start, end;
    size_t next = 0;
    ARRAY_EACH(load, &writer->binary->loads) {
        if (!elf_file_code_range(writer->binary, load->p_vaddr, load->p_filesz, &start, &end) || start < at)
            continue;
        for (at = start; next < writer->functions.count && writer->functions.items[next].start < end; next++) {
            const FunctionRows *function = &writer->functions.items[next];
            if (function->start < at || function->end > end)
                continue;
            add_gap(writer, at, function->start);
            for (uint32_t i = function->first_row; i < function->first_row + function->row_count; i++)
                add_row(writer, writer->described.items[i].start, writer->described.items[i].rule);
            at = function->end;
        }
        add_gap(writer, at, end);
        add_row(writer, at = end, 0);
    }
}

/* Gives a stretch another rule, once the rows are laid out. */
static void override_rows(UnwindTableWriter *writer, uint32_t start, uint32_t end, uint32_t rule)
{
    SCOPED(array_release) Rows old = writer->rows;
    writer->rows = (Rows){0};
    size_t inside = ARRAY_FIRST_PAST(&old, row, row->start >= start);
    size_t past = ARRAY_FIRST_PAST(&old, row, row->start > end);
    for (size_t i = 0; i < inside; i++)
        add_row(writer, old.items[i].start, old.items[i].rule);
    add_row(writer, start, rule);
    add_row(writer, end, past ? old.items[past - 1].rule : 0);
    for (size_t i = past; i < old.count; i++)
        add_row(writer, old.items[i].start, old.items[i].rule);
}

static void describe_roots(UnwindTableWriter *writer)
{
    StackRoots roots = c_library_find_roots(writer->binary);
    for (const StackRoot *root = roots.items; root < roots.items + roots.count; root++)
        override_rows(writer, root->start, root->end, rule_id(writer, root->rule));
}

static int derive(UnwindTableWriter *writer)
{
    SCOPED(array_release) OffsetRanges described = {0};
    ARRAY_EACH(function, &writer->functions)
        if (ARRAY_PUSH(&described, (OffsetRange){function->start, function->end}) < 0)
            return -ENOMEM;
    return derived_code_read(writer->binary, &described, &writer->derived);
}

/* Any bytes that look like a call count: finding the real ones would mean decoding the whole file. */
static void encode_calls(const ArchCode *code, size_t bytes, Buffer *out)
{
    uint8_t *bits = buffer_extend(out, bytes);
    if (!bits)
        return;
    memset(bits, 0, bytes);
    for (size_t at = 0; at < code->size; at++) {
        size_t length = arch_call_length(code, at), last = at + length - 1;
        if (length && last < code->size)
            bits[last / 8] |= 1 << last % 8;
    }
}

static void encode(UnwindTableWriter *writer, Buffer *out)
{
    const UnwindRow *rows = writer->rows.items;
    /* The first row and the last have no rule. */
    ArchCode code =
        code_between(writer, rows[!rows->rule && writer->rows.count > 1].start, rows[writer->rows.count - 1].start);
    bool lists_calls = code.size <= CALLS_MAX_CODE_BYTES || writer->derived_bytes >= CALLS_LEAST_DERIVED_BYTES ||
                       c_library_of(writer->binary) == C_LIBRARY_MUSL;
    UnwindTableHeader header = {
        .calls_start = writer->code_start,
        .call_bytes = lists_calls ? (uint32_t)(code.size + 7) / 8 : 0,
        .magic = UNWIND_TABLE_MAGIC,
        .rule_count = MINIMUM(writer->rules.count, UNWIND_MAX_RULES),
        .page_count = (rows[writer->rows.count - 1].start >> UNWIND_PAGE_BITS) + 1,
        .row_count = (uint32_t)writer->rows.count,
    };
    buffer_append(out, &header, sizeof header);
    buffer_append(out, writer->rules.keys.bytes, header.rule_count * sizeof(UnwindRule));
    for (uint32_t page = 0, row = 0; page <= header.page_count; page++) {
        while (row < header.row_count && rows[row].start >> UNWIND_PAGE_BITS < page)
            row++;
        buffer_append(out, &row, sizeof row);
    }
    for (uint32_t i = 0; i < header.row_count; i++) {
        uint32_t packed = rows[i].start << 16 | rows[i].rule;
        buffer_append(out, &packed, sizeof packed);
    }
    buffer_append(out, &writer->runtime, sizeof writer->runtime);
    if (header.call_bytes)
        encode_calls(&code, header.call_bytes, out);
}

int table_write(ElfFile *binary, DebugFinder *finder, Buffer *out, Error *error)
{
    SCOPED(writer_release) UnwindTableWriter writer = {.binary = binary, .rules = INTERNER_OF(UnwindRule)};
    rule_id(&writer, (UnwindRule){.kind = UNWIND_UNKNOWN});

    AUTO(elf_file_free)
    ElfFile *debug = elf_file_section(binary, ".debug_frame", NULL) ? NULL : debug_file_find(binary, finder);
    if (describe_go(&writer) < 0 || cfi_each_function(binary, debug, on_function, &writer) < 0 || derive(&writer) < 0 ||
        runtime_facts_read(binary, &writer.runtime) < 0)
        return error_memory(error);
    describe_sections(&writer);
    lay_out_rows(&writer);
    describe_roots(&writer);
    if (writer.failed)
        return error_memory(error);

    encode(&writer, out);
    return out->failed ? error_memory(error) : 0;
}
