/* Finds the methods, the lines and the unwind rule of a place in a running HotSpot. */
#include "base/array.h"
#include "bpf/arch/jvm_frames.h"
#include "decode/runtimes/jvm_layout.h"
#include "model/names.h"

#define FREE_SEGMENT 0xff
#define MAX_SEGMENT_HOPS 4096
#define MAX_FRAME_WORDS (1 << 20)
#define MAX_SYMBOL_BYTES 1000
#define FIRST_MAJOR_WITHOUT_ZERO_BYTES 20

#define HAS_LINE_TABLE 1
#define LONG_LINE_ENTRY 0xff
#define MAX_LINE_ENTRIES 16384
#define NO_BYTECODE UINT64_MAX

typedef struct JvmScope {
    uint64_t method, bytecode; /* the second is an index, or NO_BYTECODE */
} JvmScope;

typedef struct JvmMethods {
    size_t count;
    JvmScope items[NAMES_MAX_INLINE_DEPTH]; /* innermost first */
} JvmMethods;

/* Up to five bytes, each but the last of them 192 or more, that count 64 times as much as the one before. */
static uint32_t read_packed(Jvm *jvm, uint64_t *at)
{
    uint32_t least = jvm->layout->major >= FIRST_MAJOR_WITHOUT_ZERO_BYTES, sum = 0, byte = 192;
    for (unsigned i = 0; i < 5 && byte >= 192; i++) {
        byte = (uint32_t)remote_number(jvm->reading.memory, *at, 1);
        *at += 1;
        sum += (byte - least) << 6 * i;
    }
    return sum;
}

/* A hidden class, such as a lambda's, has its address after its name. */
static bool append_symbol(Jvm *jvm, uint64_t symbol, Buffer *out)
{
    char text[MAX_SYMBOL_BYTES + 1] = "";
    size_t stated = jvm_get(jvm, symbol, SYMBOL_LENGTH), length = MINIMUM(stated, MAX_SYMBOL_BYTES);
    remote_read(jvm->reading.memory, jvm_at(jvm, symbol, SYMBOL_BODY), text, length);
    for (size_t i = 0; i < length; i++)
        if ((uint8_t)text[i] < ' ')
            return false;
        else if (text[i] == '/')
            text[i] = '.';
    const char *address = strstr(text, "+0x") ?: strstr(text, ".0x");
    buffer_append(out, text, address ? (size_t)(address - text) : length);
    return length;
}

static uint64_t pool_item(Jvm *jvm, uint64_t pool, uint64_t index)
{
    return remote_word(jvm->reading.memory, pool + jvm->layout->pool_size + index * sizeof(uint64_t));
}

/*
 * The table follows the bytecode. An entry is the step in bytecode and in lines from the one before: in five bits and
 * three, or after LONG_LINE_ENTRY in two signed numbers. The entries are in no order.
 */
static uint32_t line_of(Jvm *jvm, uint64_t constant, uint64_t bytecode)
{
    uint64_t size = jvm_get(jvm, constant, CONSTANT_CODE_SIZE), at = constant + jvm->layout->constant_size + size;
    if (bytecode >= size || !jvm->layout->constant_size || !(jvm_get(jvm, constant, CONSTANT_FLAGS) & HAS_LINE_TABLE))
        return 0;
    uint32_t start = 0, line = 0, best_start = 0, best_line = 0;
    for (int i = 0; i < MAX_LINE_ENTRIES; i++) {
        uint32_t entry = (uint32_t)remote_number(jvm->reading.memory, at++, 1);
        if (!entry)
            break;
        start += entry == LONG_LINE_ENTRY ? (uint32_t)zigzag_decode(read_packed(jvm, &at)) : entry >> 3;
        line += entry == LONG_LINE_ENTRY ? (uint32_t)zigzag_decode(read_packed(jvm, &at)) : entry & 7;
        if (start <= bytecode && start >= best_start) {
            best_start = start;
            best_line = line;
        }
    }
    return best_line;
}

/* A class names only its file. The package gives the folders, as compilers expect them. */
static void append_source(Jvm *jvm, uint64_t pool, const char *class_name, Buffer *out)
{
    uint64_t index = jvm_has(jvm, POOL_SOURCE) ? jvm_get(jvm, pool, POOL_SOURCE)
                                               : jvm_get(jvm, jvm_get(jvm, pool, POOL_HOLDER), CLASS_SOURCE);
    const char *last_dot = strrchr(class_name, '.');
    for (const char *at = class_name; last_dot && at <= last_dot; at++)
        buffer_append(out, *at == '.' ? "/" : at, 1);
    if (!index || !append_symbol(jvm, pool_item(jvm, pool, index), out))
        buffer_truncate(out, 0);
}

static bool add_method(Jvm *jvm, JvmScope scope, PlaceDraft *draft)
{
    SCOPED(buffer_release) Buffer name = {0}, source = {0};
    uint64_t constant = jvm_get(jvm, scope.method, METHOD_CONSTANT), pool = jvm_get(jvm, constant, CONSTANT_POOL);
    bool is_sound = append_symbol(jvm, jvm_get(jvm, jvm_get(jvm, pool, POOL_HOLDER), CLASS_NAME), &name);
    append_source(jvm, pool, buffer_text(&name), &source);
    buffer_append(&name, ".", 1);
    is_sound &= append_symbol(jvm, pool_item(jvm, pool, jvm_get(jvm, constant, CONSTANT_NAME)), &name);

    PlaceFrame frame = {
        .line = line_of(jvm, constant, scope.bytecode), .name = buffer_text(&name), .source = buffer_text(&source)};
    place_draft_add(draft, &frame);
    return is_sound && !name.failed;
}

static bool blob_is_used(Jvm *jvm, uint64_t blob)
{
    return jvm_get(jvm, blob - jvm->layout->block_size, BLOCK_USED);
}

/* Each segment of a heap has a byte that says how far to go back towards the start of its block. */
static uint64_t find_blob(Jvm *jvm, uint64_t address)
{
    const JvmHeap *heap = jvm_heap_of(jvm->layout, address);
    uint64_t segment = heap ? (address - heap->start) >> heap->segment_bits : 0;
    for (int hops = 0; heap && hops < MAX_SEGMENT_HOPS; hops++) {
        uint64_t back = remote_number(jvm->reading.memory, heap->segment_map + segment, 1);
        uint64_t blob = heap->start + (segment << heap->segment_bits) + jvm->layout->block_size;
        if (!back)
            return blob_is_used(jvm, blob) && address - blob < jvm_get(jvm, blob, BLOB_SIZE) ? blob : 0;
        if (back == FREE_SEGMENT || back > segment)
            break;
        segment -= back;
    }
    return 0;
}

typedef struct JvmDebugTables {
    uint64_t pcs, pc_count, scopes, metadata;
} JvmDebugTables;

static uint64_t metadata_of(Jvm *jvm, uint64_t blob)
{
    if (jvm_has(jvm, BLOB_MUTABLE_DATA))
        return jvm_get(jvm, blob, BLOB_MUTABLE_DATA) + jvm_get(jvm, blob, BLOB_RELOCATION_SIZE);
    uint64_t data_offset = jvm_has(jvm, COMPILED_TABLES) ? jvm_get(jvm, blob, BLOB_DATA_OFFSET) : 0;
    return blob + data_offset + jvm_get(jvm, blob, COMPILED_METADATA);
}

static JvmDebugTables tables_of(Jvm *jvm, uint64_t blob)
{
    bool is_apart = jvm_has(jvm, COMPILED_TABLES);
    uint64_t base = is_apart ? jvm_get(jvm, blob, COMPILED_TABLES) : blob, first = jvm_get(jvm, blob, COMPILED_PCS);
    uint64_t end = jvm_get(jvm, blob, is_apart ? COMPILED_SCOPES_OFFSET : COMPILED_DEPENDENCIES);
    return (JvmDebugTables){
        .pcs = base + first,
        .pc_count = end > first ? (end - first) / jvm->layout->pc_desc_size : 0,
        .scopes = is_apart ? base + end : jvm_get(jvm, blob, COMPILED_SCOPES),
        .metadata = metadata_of(jvm, blob),
    };
}

static uint64_t pc_at(const Jvm *jvm, const JvmDebugTables *tables, uint64_t index)
{
    return tables->pcs + index * jvm->layout->pc_desc_size;
}

/* A scope is its caller's offset or 0, the number of its method from 1, and its bytecode's index plus 1. */
static void read_scopes(Jvm *jvm, const JvmDebugTables *tables, uint64_t index, JvmMethods *ret)
{
    uint64_t scope = index < tables->pc_count ? jvm_get(jvm, pc_at(jvm, tables, index), PC_SCOPE) : 0;
    for (ret->count = 0; scope && ret->count < COUNT_OF(ret->items); ret->count++) {
        uint64_t at = tables->scopes + scope;
        scope = read_packed(jvm, &at);
        uint64_t number = read_packed(jvm, &at);
        ret->items[ret->count].method =
            remote_word(jvm->reading.memory, tables->metadata + (number - 1) * sizeof number);
        uint64_t position = read_packed(jvm, &at);
        ret->items[ret->count].bytecode = position ? position - 1 : 0;
    }
    if (scope)
        ret->count = 0;
}

/*
 * Inlining is only recorded at calls and safepoints. Between two of them, code is given to the methods and the
 * lines that both have. Returns whether there is a record for just this offset.
 */
static bool read_methods(Jvm *jvm, uint64_t blob, int64_t offset, bool is_leaf, JvmMethods *ret)
{
    JvmDebugTables tables = tables_of(jvm, blob);
    size_t next = FIRST_WHERE(tables.pc_count, i, jvm_get_signed(jvm, pc_at(jvm, &tables, i), PC_OFFSET) >= offset);
    bool is_exact = next < tables.pc_count && jvm_get_signed(jvm, pc_at(jvm, &tables, next), PC_OFFSET) == offset;
    JvmMethods before = {0};
    ret->count = 0;
    if (is_exact || is_leaf)
        read_scopes(jvm, &tables, next, ret);
    if (is_leaf && !is_exact) {
        read_scopes(jvm, &tables, next - 1, &before);
        size_t shared = 0;
        while (shared < MINIMUM(ret->count, before.count) &&
               ret->items[ret->count - 1 - shared].method == before.items[before.count - 1 - shared].method)
            shared++;
        memmove(ret->items, ret->items + ret->count - shared, shared * sizeof *ret->items);
        ret->count = shared;
        for (size_t i = 0; i < shared; i++)
            if (ret->items[i].bytecode != before.items[before.count - shared + i].bytecode)
                ret->items[i].bytecode = NO_BYTECODE;
    }
    uint64_t method = jvm_get(jvm, blob, COMPILED_METHOD);
    if (!ret->count || ret->items[ret->count - 1].method != method)
        *ret = (JvmMethods){1, {{method, NO_BYTECODE}}};
    return is_exact;
}

static bool read_code(Jvm *jvm, PlaceKey key, PlaceDraft *place)
{
    bool is_leaf = key.address & PLACE_IS_LEAF;
    uint64_t address = place_address(key), pc = address + !is_leaf, blob = find_blob(jvm, address);
    if (!blob)
        return false;
    char name[128];
    remote_text(jvm->reading.memory, jvm_get(jvm, blob, BLOB_NAME), name, sizeof name);
    uint64_t code =
        jvm_has(jvm, BLOB_CODE) ? jvm_get(jvm, blob, BLOB_CODE) : blob + jvm_get(jvm, blob, BLOB_CODE_OFFSET);
    int64_t words = jvm_get_signed(jvm, blob, BLOB_FRAME_WORDS), offset = (int64_t)(pc - code);
    if (words > MAX_FRAME_WORDS || offset < 0)
        return false;

    /* A blob's header precedes its code, so that much can be read. */
    uint8_t bytes[ARCH_JVM_CODE_BEFORE + ARCH_JVM_CODE_AFTER];
    int failure = jvm->reading.memory->failure;
    remote_read(jvm->reading.memory, pc - ARCH_JVM_CODE_BEFORE, bytes, sizeof bytes);
    jvm->reading.memory->failure = failure;
    memset(bytes, 0, (size_t)MAXIMUM(ARCH_JVM_CODE_BEFORE - offset, 0));
    ArchCode around = {.bytes = bytes, .size = sizeof bytes};
    bool is_sound = is_leaf || arch_follows_call(&around, ARCH_JVM_CODE_BEFORE);

    if (words > 0)
        place->rule = arch_jvm_rule(is_leaf ? &around : NULL, (int)words * (int)sizeof(uint64_t),
                                    offset < jvm_get_signed(jvm, blob, BLOB_FRAME_COMPLETE));
    else
        place->rule = strstr(name, "StubRoutines") || !is_leaf ? unwind_rule_frame_pointer() : unwind_rule_pushed(0);

    if (!string_ends_with(name, "nmethod")) {
        place_draft_add(place,
                        &(PlaceFrame){.name = pc == jvm->layout->call_stub_return ? "call_stub" : name, .source = ""});
        return is_sound && *name;
    }
    JvmMethods methods;
    place->stamp = (PlaceStamp){blob, jvm_get(jvm, blob, COMPILED_ID)};
    is_sound |= read_methods(jvm, blob, offset + is_leaf, is_leaf, &methods);
    is_sound |= arch_jvm_is_deoptimized(&around);
    for (size_t i = 0; i < methods.count; i++)
        is_sound &= add_method(jvm, methods.items[i], place);
    return is_sound;
}

static bool read_interpreted(Jvm *jvm, PlaceKey key, PlaceDraft *draft)
{
    uint64_t first_bytecode = jvm_get(jvm, key.owner, METHOD_CONSTANT) + jvm->layout->constant_size;
    return add_method(jvm, (JvmScope){key.owner, place_address(key) - first_bytecode}, draft);
}

static PlaceKind read_place(MachineReading *reading, const PlaceQuestion *question, PlaceDraft *draft)
{
    Jvm *jvm = CONTAINER_OF(reading, Jvm, reading);
    const PlaceStamp *stamp = &question->stamp;
    if (stamp->object && blob_is_used(jvm, stamp->object) &&
        jvm_get(jvm, stamp->object, COMPILED_ID) == stamp->identity)
        return PLACE_UNCHANGED;
    remote_forgive(reading->memory);
    bool is_sound = question->key.address & PLACE_IS_INTERPRETED ? read_interpreted(jvm, question->key, draft)
                                                                 : read_code(jvm, question->key, draft);
    return is_sound ? PLACE_NAMED : PLACE_INVALID;
}

static MachineFinding begin(MachineReading *reading)
{
    Jvm *jvm = CONTAINER_OF(reading, Jvm, reading);
    jvm->layout = (JvmLayout *)reading->facts;
    MachineFinding finding = jvm->layout->interpreter_start ? MACHINE_READ : jvm_read_layout(jvm);
    if (finding == MACHINE_READ && !jvm->layout->entry_return)
        jvm_read_continuations(jvm);
    return finding;
}

const PlaceParser jvm_parser = {sizeof(Jvm), begin, read_place, NULL};
