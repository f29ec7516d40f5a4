#include "decode/runtimes/jvm_places.h"

#include "base/array.h"
#include "bpf/arch/jvm_frames.h"
#include "decode/runtimes/jvm_layout.h"
#include "model/names.h"

#define FREE_SEGMENT 0xff
#define MAX_SEGMENT_HOPS 4096
#define MAX_FRAME_WORDS (1 << 20)
#define MAX_SYMBOL_BYTES 1000
#define FIRST_MAJOR_WITHOUT_ZERO_BYTES 20

/* No further question is begun beyond these. One adds at most 128 KiB to the answer, and a few MiB to the work. */
#define ENOUGH_ANSWER_BYTES (2 * MIB)
#define ENOUGH_SPENT_BYTES (64 * MIB)

typedef struct JvmMethods {
    size_t count;
    uint64_t items[NAMES_MAX_INLINE_DEPTH]; /* innermost first */
} JvmMethods;

/* A hidden class, such as a lambda's, has its address after its name. */
static bool append_symbol(Jvm *jvm, uint64_t symbol, Buffer *out)
{
    char text[MAX_SYMBOL_BYTES + 1] = "";
    size_t length = MINIMUM(jvm_get(jvm, symbol, SYMBOL_LENGTH), MAX_SYMBOL_BYTES);
    remote_read(&jvm->memory, jvm_at(jvm, symbol, SYMBOL_BODY), text, length);
    for (size_t i = 0; i < length; i++)
        if ((uint8_t)text[i] < ' ')
            return false;
        else if (text[i] == '/')
            text[i] = '.';
    const char *address = strstr(text, "+0x") ?: strstr(text, ".0x");
    buffer_append(out, text, address ? (size_t)(address - text) : length);
    return length;
}

static bool append_method(Jvm *jvm, uint64_t method, JvmPlace *place, Buffer *out)
{
    uint64_t constant = jvm_get(jvm, method, METHOD_CONSTANT), pool = jvm_get(jvm, constant, CONSTANT_POOL);
    uint64_t name = pool + jvm->layout.pool_size + jvm_get(jvm, constant, CONSTANT_NAME) * sizeof(uint64_t);
    bool is_sound = append_symbol(jvm, jvm_get(jvm, jvm_get(jvm, pool, POOL_HOLDER), CLASS_NAME), out);
    buffer_append(out, ".", 1);
    is_sound &= append_symbol(jvm, remote_word(&jvm->memory, name), out);
    buffer_append(out, "", 1);
    place->name_count++;
    return is_sound;
}

static bool blob_is_used(Jvm *jvm, uint64_t blob)
{
    return jvm_get(jvm, blob - jvm->layout.block_size, BLOCK_USED);
}

/* Each segment of a heap has a byte that says how far to go back towards the start of its block. */
static uint64_t find_blob(Jvm *jvm, uint64_t address)
{
    const JvmHeap *heap = jvm_heap_of(&jvm->layout, address);
    uint64_t segment = heap ? (address - heap->start) >> heap->segment_bits : 0;
    for (int hops = 0; heap && hops < MAX_SEGMENT_HOPS; hops++) {
        uint64_t back = remote_number(&jvm->memory, heap->segment_map + segment, 1);
        uint64_t blob = heap->start + (segment << heap->segment_bits) + jvm->layout.block_size;
        if (!back)
            return blob_is_used(jvm, blob) && address - blob < jvm_get(jvm, blob, BLOB_SIZE) ? blob : 0;
        if (back == FREE_SEGMENT || back > segment)
            break;
        segment -= back;
    }
    return 0;
}

/* Up to five bytes, each but the last of them 192 or more, that count 64 times as much as the one before. */
static uint32_t read_packed(Jvm *jvm, uint64_t *at)
{
    uint32_t least = jvm->layout.major >= FIRST_MAJOR_WITHOUT_ZERO_BYTES, sum = 0, byte = 192;
    for (unsigned i = 0; i < 5 && byte >= 192; i++) {
        byte = (uint32_t)remote_number(&jvm->memory, *at, 1);
        *at += 1;
        sum += (byte - least) << 6 * i;
    }
    return sum;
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
        .pc_count = end > first ? (end - first) / jvm->layout.pc_desc_size : 0,
        .scopes = is_apart ? base + end : jvm_get(jvm, blob, COMPILED_SCOPES),
        .metadata = metadata_of(jvm, blob),
    };
}

static uint64_t pc_at(const Jvm *jvm, const JvmDebugTables *tables, uint64_t index)
{
    return tables->pcs + index * jvm->layout.pc_desc_size;
}

/* A scope is its caller's offset, or 0, and then the number of its method, from 1. */
static void read_scopes(Jvm *jvm, const JvmDebugTables *tables, uint64_t index, JvmMethods *ret)
{
    uint64_t scope = index < tables->pc_count ? jvm_get(jvm, pc_at(jvm, tables, index), PC_SCOPE) : 0;
    for (ret->count = 0; scope && ret->count < COUNT_OF(ret->items); ret->count++) {
        uint64_t at = tables->scopes + scope;
        scope = read_packed(jvm, &at);
        uint64_t number = read_packed(jvm, &at);
        ret->items[ret->count] = remote_word(&jvm->memory, tables->metadata + (number - 1) * sizeof number);
    }
    if (scope)
        ret->count = 0;
}

/*
 * Inlining is only recorded at calls and safepoints. Between two of them, code is given to the methods that both have.
 * Returns whether there is a record for just this offset.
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
               ret->items[ret->count - 1 - shared] == before.items[before.count - 1 - shared])
            shared++;
        memmove(ret->items, ret->items + ret->count - shared, shared * sizeof *ret->items);
        ret->count = shared;
    }
    uint64_t method = jvm_get(jvm, blob, COMPILED_METHOD);
    if (!ret->count || ret->items[ret->count - 1] != method)
        *ret = (JvmMethods){1, {method}};
    return is_exact;
}

static bool read_code(Jvm *jvm, JvmPlace *place, Buffer *out)
{
    bool is_leaf = place->key & JVM_KEY_LEAF;
    uint64_t address = place->key & ~JVM_KEY_LEAF, pc = address + !is_leaf, blob = find_blob(jvm, address);
    if (!blob)
        return false;
    char name[128];
    remote_text(&jvm->memory, jvm_get(jvm, blob, BLOB_NAME), name, sizeof name);
    uint64_t code =
        jvm_has(jvm, BLOB_CODE) ? jvm_get(jvm, blob, BLOB_CODE) : blob + jvm_get(jvm, blob, BLOB_CODE_OFFSET);
    int64_t words = jvm_get_signed(jvm, blob, BLOB_FRAME_WORDS), offset = (int64_t)(pc - code);
    if (words > MAX_FRAME_WORDS || offset < 0)
        return false;

    /* A blob's header precedes its code, so that much can be read. */
    uint8_t bytes[ARCH_JVM_CODE_BEFORE + ARCH_JVM_CODE_AFTER];
    int failure = jvm->memory.failure;
    remote_read(&jvm->memory, pc - ARCH_JVM_CODE_BEFORE, bytes, sizeof bytes);
    jvm->memory.failure = failure;
    memset(bytes, 0, (size_t)MAXIMUM(ARCH_JVM_CODE_BEFORE - offset, 0));
    ArchCode around = {.bytes = bytes, .size = sizeof bytes};
    bool is_sound = is_leaf || arch_follows_call(&around, ARCH_JVM_CODE_BEFORE);

    if (words > 0)
        place->rule = arch_jvm_rule(is_leaf ? &around : NULL, (int)words * (int)sizeof(uint64_t),
                                    offset < jvm_get_signed(jvm, blob, BLOB_FRAME_COMPLETE));
    else
        place->rule = strstr(name, "StubRoutines") || !is_leaf ? unwind_rule_frame_pointer() : unwind_rule_pushed(0);

    if (!string_ends_with(name, "nmethod")) {
        buffer_printf(out, "%s%c", pc == jvm->layout.call_stub_return ? "call_stub" : name, 0);
        place->name_count = 1;
        return is_sound && *name;
    }
    JvmMethods methods;
    place->stamp = (JvmStamp){blob, jvm_get(jvm, blob, COMPILED_ID)};
    is_sound |= read_methods(jvm, blob, offset + is_leaf, is_leaf, &methods);
    is_sound |= arch_jvm_is_deoptimized(&around);
    for (size_t i = 0; i < methods.count; i++)
        is_sound &= append_method(jvm, methods.items[i], place, out);
    return is_sound;
}

static void answer_question(Jvm *jvm, const JvmQuestion *question, Buffer *out)
{
    size_t at = out->size;
    JvmPlace place = {.key = question->key, .kind = JVM_PLACE_UNCHANGED};
    const JvmStamp *stamp = &question->stamp;
    if (!buffer_extend(out, sizeof place))
        return;
    if (!stamp->blob || !blob_is_used(jvm, stamp->blob) ||
        jvm_get(jvm, stamp->blob, COMPILED_ID) != stamp->compile_id) {
        jvm->memory.failure = 0;
        bool is_sound = place.key & JVM_KEY_METHOD ? append_method(jvm, place.key & ~JVM_KEY_METHOD, &place, out)
                                                   : read_code(jvm, &place, out);
        place.kind = JVM_PLACE_NAMED;
        if (!is_sound || jvm->memory.failure) {
            place = (JvmPlace){.key = question->key, .kind = JVM_PLACE_INVALID};
            buffer_truncate(out, at + sizeof place);
        }
    }
    buffer_append(out, &(uint64_t){0}, ALIGN_UP(out->size, 8) - out->size);
    place.size = (uint32_t)(out->size - at);
    memcpy(out->bytes + at, &place, sizeof place);
    if (jvm->memory.failure == ESRCH)
        buffer_truncate(out, at);
}

static JvmFinding answer_questions(Jvm *jvm, const JvmQuestion *questions, size_t count, Buffer *out)
{
    for (size_t i = 0; i < count; i++) {
        answer_question(jvm, &questions[i], out);
        if (jvm->memory.failure == ESRCH)
            return JVM_UNREADABLE;
        if (out->size >= ENOUGH_ANSWER_BYTES || jvm->memory.spent_bytes >= ENOUGH_SPENT_BYTES)
            break;
    }
    return JVM_READ;
}

int jvm_places_read(int memory_fd, Cursor request, Buffer *out)
{
    const JvmRequest *known = (const void *)cursor_take(&request, sizeof *known).at;
    if (request.failed)
        return -EINVAL;
    const JvmQuestion *questions = (const void *)request.at;
    size_t count = (size_t)(request.end - request.at) / sizeof *questions;

    AUTO(free) Jvm *jvm = malloc(sizeof *jvm);
    if (!jvm)
        return -ENOMEM;
    memset(jvm, 0, offsetof(Jvm, memory.blocks));
    jvm->memory.fd = memory_fd;
    jvm->layout = known->layout;

    SCOPED(buffer_release) Buffer places = {0};
    JvmReport report = {.finding = JVM_READ};
    if (!jvm->layout.interpreter_start)
        report.finding = jvm_read_layout(jvm, known->symbols);
    report.layout.major = jvm->layout.major;
    if (report.finding == JVM_READ) {
        report.layout = jvm->layout;
        report.finding = answer_questions(jvm, questions, count, &places);
    }

    buffer_append(out, &report, sizeof report);
    if (places.size)
        buffer_append(out, places.bytes, places.size);
    return places.failed || out->failed ? -ENOMEM : 0;
}
