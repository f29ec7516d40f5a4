/*
 * The maps that bpftrace prints, where they have stacks among their keys. Keys are parted by commas, and each stack is
 * on lines of its own, with the innermost frame first. An empty stack takes no line.
 *
 *   @name[
 *       vfs_read+16
 *       entry_SYSCALL_64_after_hwframe+110
 *   ,
 *       read+18
 *       main+40
 *   , cat]: 5
 */
#include "import/formats.h"
#include "import/samples.h"
#include "import/text/perf_line.h"

/* kstack and ustack. Any more could not be joined into one. */
#define MAX_STACKS 2

typedef struct MapStack {
    Buffer lines; /* each ends with a NUL */
    bool is_kernel;
} MapStack;

typedef struct MapEntry {
    uint32_t map;
    MapStack stacks[MAX_STACKS];
    size_t stack_count;
    Buffer keys; /* the others */
} MapEntry;

/* An entry without frames counts only if its map turns out to have stacks. */
typedef struct BareEntry {
    uint32_t map, keys;
    uint64_t value;
} BareEntry;

typedef struct MapFacts {
    bool has_stacks;
    bool has_ended; /* an empty line or another map has followed its entries */
} MapFacts;

typedef enum ReaderState {
    BETWEEN_ENTRIES,
    BEFORE_KEY, /* after the bracket or a comma, at the end of a line */
    IN_STACK,
} ReaderState;

typedef struct MapReader {
    Import *import;
    ReaderState state;
    MapEntry entry;
    Interner names, bare_keys;
    ARRAY(MapFacts) maps; /* for each name */
    ARRAY(BareEntry) bare_entries;
} MapReader;

static void reader_release(MapReader *reader)
{
    for (size_t i = 0; i < MAX_STACKS; i++)
        buffer_release(&reader->entry.stacks[i].lines);
    buffer_release(&reader->entry.keys);
    interner_release(&reader->names);
    interner_release(&reader->bare_keys);
    array_release(&reader->maps);
    array_release(&reader->bare_entries);
}

/* Takes "@name[" off a line. */
static bool cut_map_name(Word *line, Word *ret_name)
{
    Word rest = *line;
    const char *bracket = word_find(rest, "[");
    if (!bracket || !word_cut_start(&rest, "@"))
        return false;
    *ret_name = word_between(rest.at, bracket);
    if (word_find(*ret_name, " ") || word_find(*ret_name, ":"))
        return false;
    *line = word_between(bracket + 1, word_end(rest));
    return true;
}

/* Takes "]: VALUE" off a line. The value is empty for a histogram, whose rows follow. */
static bool cut_value(Word *line, Word *ret_value)
{
    Word rest = *line;
    Word after;
    if (!word_split_last(&rest, ']', &after) || !word_cut_start(&after, ":"))
        return false;
    *ret_value = word_trim(after);
    *line = rest;
    return true;
}

static Confidence bpftrace_rate_line(Word line)
{
    Word value;
    line = word_trim(line);
    if (!cut_value(&line, &value) || !word_number(value, &(uint64_t){0}))
        return CONFIDENCE_NONE;
    if (line.size && *line.at != ',')
        return CONFIDENCE_NONE;
    return CONFIDENCE_CERTAIN;
}

/* Offsets are decimal here. */
static Word without_offset(Word symbol)
{
    Word name = symbol;
    Word offset;
    if (word_split_last(&name, '+', &offset) && name.size && word_number(offset, &(uint64_t){0}))
        return name;
    return symbol;
}

/* "symbol+16"; in perf's mode, "address symbol+16 (module)"; or a bare address. */
static PerfPlace parse_frame(Word line)
{
    PerfPlace place;
    if (!perf_place_parse(line, &place))
        place = (PerfPlace){.symbol = line, .module = NO_WORD};
    if (!place.symbol.size)
        place.symbol = line;

    Word digits = place.symbol;
    if (!place.address && word_cut_start(&digits, "0x"))
        word_hexadecimal(digits, &place.address);
    place.symbol = without_offset(place.symbol);
    return place;
}

/* bpftrace does not say which stack is the kernel's, but such a one starts where the kernel is entered. */
static bool is_kernel_root(const PerfPlace *place)
{
    static const char *const entries[] = {
        "entry_SYSCALL_",      "entry_SYSENTER_", "entry_INT80_",  "asm_sysvec_",   "asm_exc_",
        "asm_common_",         "asm_int80_",      "ret_from_fork", "ret_from_intr", "secondary_startup_64",
        "common_startup_64",   "el0t_",           "el0_sync",      "el0_svc",       "__primary_switched",
        "__secondary_switched"};
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        Word symbol = place->symbol;
        if (word_cut_start(&symbol, entries[i]))
            return true;
    }
    return place->address >= PERF_KERNEL_START;
}

static void push_stack(Import *import, const MapStack *stack)
{
    FileKind kind = stack->is_kernel ? FILE_KERNEL : FILE_USER;
    Word rest = word_in(&stack->lines);
    while (rest.size && import->stack.count <= IMPORT_MAX_FRAMES) {
        Word line = word_of(rest.at);
        PerfPlace place = parse_frame(line);
        import_push(import, import_symbol(import, place.module, kind, CODE_NAME(place.symbol)));
        rest = word_between(word_end(line) + 1, word_end(rest));
    }
}

static int set_stack(MapReader *reader, Error *error)
{
    Import *import = reader->import;
    const MapStack *inner = &reader->entry.stacks[0];
    const MapStack *outer = &reader->entry.stacks[1];
    import->stack.count = 0;
    if (reader->entry.stack_count == 1) {
        push_stack(import, inner);
        return 0;
    }

    if (inner->is_kernel && outer->is_kernel)
        return import_refuse_line(import, error, "its key has two kernel stacks, and neither is the other's caller");
    if (!inner->is_kernel && !outer->is_kernel)
        import_note(import, "where neither of two stacks is seen to be the kernel's, they are read as kstack, ustack");
    if (outer->is_kernel)
        inner = EXCHANGE(outer, inner);
    push_stack(import, inner);
    push_stack(import, outer);
    return 0;
}

/* Counts a value for the import's stack. Each map is a type. */
static void count_entry(MapReader *reader, uint32_t map, Word keys, uint64_t value)
{
    Import *import = reader->import;
    ImportedType *type = import_type(import, word_of(interner_key(&reader->names, map)), word_of("count"));
    if (!type)
        return;
    type->guesses_samples = true;
    import_label_process(import, 0, NO_WORD, NO_WORD);
    import_label(import, word_of("key"), keys);
    import_count(import, type, value, 0);
}

static int end_entry(MapReader *reader, Word written, Error *error)
{
    Import *import = reader->import;
    MapEntry *entry = &reader->entry;
    reader->state = BETWEEN_ENTRIES;
    uint64_t value;
    if (!word_number(written, &value)) {
        if (entry->stack_count && word_cut_start(&written, "-"))
            return import_refuse_line(import, error, "its value is negative");
        import_note(import, "entries whose value is no plain number, such as histograms, are left out");
        return 0;
    }
    if (entry->keys.failed || entry->stacks[0].lines.failed || entry->stacks[1].lines.failed)
        return error_memory(error);

    if (!entry->stack_count) {
        BareEntry bare = {.map = entry->map, .value = value};
        if (interner_add_string(&reader->bare_keys, buffer_text(&entry->keys), &bare.keys) < 0 ||
            ARRAY_PUSH(&reader->bare_entries, bare) < 0)
            return error_memory(error);
        return 0;
    }

    reader->maps.items[entry->map].has_stacks = true;
    int r = set_stack(reader, error);
    if (r < 0)
        return r;
    count_entry(reader, entry->map, word_in(&entry->keys), value);
    return 0;
}

/* The part of an entry's line that has keys which are no stacks, and perhaps its end. */
static int take_keys(MapReader *reader, Word text, Error *error)
{
    Word value;
    bool has_ended = cut_value(&text, &value);
    while (text.size) {
        const char *comma = word_find(text, ",") ?: word_end(text);
        Word key = word_trim(word_between(text.at, comma));
        Buffer *keys = &reader->entry.keys;
        if (key.size && keys->size)
            buffer_append(keys, ",", 1);
        buffer_append(keys, key.at, key.size);
        text = word_between(comma, word_end(text));
        word_cut_start(&text, ",");
    }

    if (has_ended)
        return end_entry(reader, value, error);
    reader->state = BEFORE_KEY;
    return 0;
}

static void end_last_map(MapReader *reader)
{
    if (reader->maps.count)
        reader->maps.items[reader->entry.map].has_ended = true;
}

static int begin_entry(MapReader *reader, Word name, Word rest, Error *error)
{
    MapEntry *entry = &reader->entry;
    if (reader->state != BETWEEN_ENTRIES)
        import_note(reader->import, "an entry has no end, and is left out");

    uint32_t map;
    if (interner_add(&reader->names, name.at, name.size, &map) < 0 || ARRAY_EXTEND(&reader->maps, map + 1) < 0)
        return error_memory(error);
    if (map != entry->map)
        end_last_map(reader);
    if (reader->maps.items[map].has_ended && reader->maps.items[map].has_stacks)
        import_note(reader->import,
                    "the map @%.*s is printed more than once, and its printouts are added up, which is right only if "
                    "it was cleared in between",
                    WORD_SHOWN(name));

    entry->map = map;
    entry->stack_count = 0;
    buffer_clear(&entry->keys);
    return take_keys(reader, rest, error);
}

static int take_frame(MapReader *reader, Word line, Error *error)
{
    MapEntry *entry = &reader->entry;
    if (reader->state == BEFORE_KEY) {
        if (entry->stack_count == MAX_STACKS)
            return import_refuse_line(reader->import, error, "its key has more stacks than a kstack and a ustack");
        buffer_clear(&entry->stacks[entry->stack_count].lines);
        entry->stack_count++;
        reader->state = IN_STACK;
    }

    MapStack *stack = &entry->stacks[entry->stack_count - 1];
    PerfPlace place = parse_frame(line);
    stack->is_kernel = is_kernel_root(&place);
    buffer_append(&stack->lines, line.at, line.size);
    buffer_append(&stack->lines, "", 1);
    return 0;
}

static int take_line(MapReader *reader, Word line, Error *error)
{
    Word name;
    if (cut_map_name(&line, &name))
        return begin_entry(reader, name, line, error);

    if (reader->state == BETWEEN_ENTRIES) {
        if (!line.size)
            end_last_map(reader);
        else if (!word_cut_start(&line, "Attach") && !word_is(line, "^C"))
            import_skip_line(reader->import);
        return 0;
    }

    if (!line.size)
        return 0;
    if (*line.at == ',' || *line.at == ']')
        return take_keys(reader, line, error);
    return take_frame(reader, line, error);
}

static void count_bare_entries(MapReader *reader)
{
    Import *import = reader->import;
    ARRAY_EACH(bare, &reader->bare_entries) {
        import->stack.count = 0;
        if (reader->maps.items[bare->map].has_stacks)
            count_entry(reader, bare->map, word_of(interner_key(&reader->bare_keys, bare->keys)), bare->value);
        else
            import_note(import, "the map @%.80s has no stacks, and is left out",
                        (const char *)interner_key(&reader->names, bare->map));
    }
}

static int bpftrace_read(Import *import, Error *error)
{
    SCOPED(reader_release) MapReader reader = {.import = import};
    import_cover_unknown(import);
    Word line;
    while (import_next_line(import, &line)) {
        int r = take_line(&reader, word_trim(line), error);
        if (r < 0)
            return r;
    }
    if (reader.state != BETWEEN_ENTRIES)
        import_note(import, "it is cut off in a stack, which is left out");
    count_bare_entries(&reader);
    return 0;
}

const Importer importer_bpftrace = {"bpftrace", .rate_line = bpftrace_rate_line, .read = bpftrace_read};
