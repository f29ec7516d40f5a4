#include "decode/runtimes/jvm_layout.h"

#define FIRST_MAJOR 11
#define LAST_MAJOR 25
#define MAX_ENTRIES 4096
#define NAME_BYTES 64

_Static_assert(JVM_MEMBER_COUNT <= JVM_MAX_MEMBERS, "JvmLayout has room for every member");

/* Variables follow the members. */
enum {
    HEAPS = JVM_MEMBER_COUNT,
    INTERPRETER,
    CALL_STUB_RETURN,
    MAJOR,
};

static const struct {
    uint8_t member;
    const char *owner, *name;
} wanted[] = {
    {BLOB_NAME, "CodeBlob", "_name"},
    {BLOB_SIZE, "CodeBlob", "_size"},
    {BLOB_FRAME_WORDS, "CodeBlob", "_frame_size"},
    {BLOB_FRAME_COMPLETE, "CodeBlob", "_frame_complete_offset"},
    {BLOB_CODE, "CodeBlob", "_code_begin"},
    {BLOB_CODE_OFFSET, "CodeBlob", "_code_offset"},
    {BLOB_DATA_OFFSET, "CodeBlob", "_data_offset"},
    {BLOB_MUTABLE_DATA, "CodeBlob", "_mutable_data"},
    {BLOB_RELOCATION_SIZE, "CodeBlob", "_relocation_size"},
    {BLOCK_USED, "HeapBlock::Header", "_used"},
    {COMPILED_METHOD, "CompiledMethod", "_method"},
    {COMPILED_METHOD, "nmethod", "_method"},
    {COMPILED_SCOPES, "CompiledMethod", "_scopes_data_begin"},
    {COMPILED_ID, "nmethod", "_compile_id"},
    {COMPILED_PCS, "nmethod", "_scopes_pcs_offset"},
    {COMPILED_DEPENDENCIES, "nmethod", "_dependencies_offset"},
    {COMPILED_METADATA, "nmethod", "_metadata_offset"},
    {COMPILED_TABLES, "nmethod", "_immutable_data"},
    {COMPILED_SCOPES_OFFSET, "nmethod", "_scopes_data_offset"},
    {PC_OFFSET, "PcDesc", "_pc_offset"},
    {PC_SCOPE, "PcDesc", "_scope_decode_offset"},
    {METHOD_CONSTANT, "Method", "_constMethod"},
    {CONSTANT_POOL, "ConstMethod", "_constants"},
    {CONSTANT_NAME, "ConstMethod", "_name_index"},
    {CONSTANT_FLAGS, "ConstMethod", "_flags"},
    {CONSTANT_FLAGS, "ConstMethod", "_flags._flags"},
    {CONSTANT_CODE_SIZE, "ConstMethod", "_code_size"},
    {POOL_SOURCE, "ConstantPool", "_source_file_name_index"},
    {CLASS_SOURCE, "InstanceKlass", "_source_file_name_index"},
    {POOL_HOLDER, "ConstantPool", "_pool_holder"},
    {CLASS_NAME, "Klass", "_name"},
    {SYMBOL_LENGTH, "Symbol", "_length"},
    {SYMBOL_BODY, "Symbol", "_body[0]"},
    {ARRAY_LENGTH, "GrowableArrayBase", "_len"},
    {ARRAY_LENGTH, "GenericGrowableArray", "_len"},
    {ARRAY_DATA, "GrowableArray<int>", "_data"},
    {HEAP_MEMORY, "CodeHeap", "_memory"},
    {HEAP_SEGMENT_MAP, "CodeHeap", "_segmap"},
    {HEAP_SEGMENT_BITS, "CodeHeap", "_log2_segment_size"},
    {SPACE_START, "VirtualSpace", "_low_boundary"},
    {SPACE_END, "VirtualSpace", "_high_boundary"},
    {QUEUE_START, "StubQueue", "_stub_buffer"},
    {QUEUE_SIZE, "StubQueue", "_buffer_limit"},
    {HEAPS, "CodeCache", "_heaps"},
    {INTERPRETER, "AbstractInterpreter", "_code"},
    {CALL_STUB_RETURN, "StubRoutines", "_call_stub_return_address"},
    {MAJOR, "Abstract_VM_Version", "_vm_major_version"},
};

static uint16_t size_of_type(const char *type)
{
    static const struct {
        const char *name;
        uint16_t size;
    } sizes[] = {{"bool", 1}, {"u1", 1},   {"u2", 2}, {"unsigned short", 2}, {"int16_t", 2}, {"uint16_t", 2},
                 {"int", 4},  {"uint", 4}, {"u4", 4}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (string_equal(type, sizes[i].name))
            return sizes[i].size;
    return sizeof(uint64_t);
}

static const char *text_in(Jvm *jvm, uint64_t entry, uint64_t offset, char text[NAME_BYTES])
{
    uint64_t address = remote_word(jvm->reading.memory, entry + offset);
    return address ? remote_text(jvm->reading.memory, address, text, NAME_BYTES) : "";
}

static void read_members(Jvm *jvm, const uint64_t *table, uint64_t *variables)
{
    uint64_t entry = table[HOTSPOT_FIELDS];
    char owner_text[NAME_BYTES], text[NAME_BYTES];
    for (int n = 0; n < MAX_ENTRIES; n++) {
        const char *owner = text_in(jvm, entry, table[HOTSPOT_FIELD_OWNER], owner_text);
        if (!*owner)
            return;
        for (size_t i = 0; i < COUNT_OF(wanted); i++) {
            uint8_t member = wanted[i].member;
            if (!string_equal(owner, wanted[i].owner) ||
                !string_equal(text_in(jvm, entry, table[HOTSPOT_FIELD_NAME], text), wanted[i].name))
                continue;
            if (member >= JVM_MEMBER_COUNT)
                variables[member] = remote_word(jvm->reading.memory, entry + table[HOTSPOT_FIELD_ADDRESS]);
            else {
                jvm->layout->members[member].offset =
                    (uint16_t)remote_word(jvm->reading.memory, entry + table[HOTSPOT_FIELD_OFFSET]);
                jvm->layout->members[member].size = size_of_type(text_in(jvm, entry, table[HOTSPOT_FIELD_TYPE], text));
            }
        }
        entry += table[HOTSPOT_FIELD_STRIDE];
    }
}

/* Where the layout keeps the size of this type, or NULL. */
static uint16_t *size_member_for(JvmLayout *layout, const char *type)
{
    if (string_equal(type, "HeapBlock"))
        return &layout->block_size;
    if (string_equal(type, "PcDesc"))
        return &layout->pc_desc_size;
    if (string_equal(type, "ConstantPool"))
        return &layout->pool_size;
    if (string_equal(type, "ConstMethod"))
        return &layout->constant_size;
    return NULL;
}

static void read_sizes(Jvm *jvm, const uint64_t *table)
{
    uint64_t entry = table[HOTSPOT_TYPES];
    char text[NAME_BYTES];
    for (int n = 0; n < MAX_ENTRIES; n++) {
        const char *name = text_in(jvm, entry, table[HOTSPOT_TYPE_NAME], text);
        if (!*name)
            return;
        uint16_t *size = size_member_for(jvm->layout, name);
        if (size)
            *size = (uint16_t)remote_word(jvm->reading.memory, entry + table[HOTSPOT_TYPE_SIZE]);
        entry += table[HOTSPOT_TYPE_STRIDE];
    }
}

static bool is_known(const Jvm *jvm)
{
    const JvmLayout *layout = jvm->layout;
    for (JvmMember member = 0; member < JVM_COMMON_MEMBERS; member++)
        if (!jvm_has(jvm, member))
            return false;
    bool has_tables =
        jvm_has(jvm, COMPILED_TABLES)
            ? jvm_has(jvm, COMPILED_SCOPES_OFFSET) && jvm_has(jvm, BLOB_CODE_OFFSET)
            : jvm_has(jvm, COMPILED_SCOPES) && jvm_has(jvm, COMPILED_DEPENDENCIES) && jvm_has(jvm, BLOB_CODE);
    return has_tables && jvm_has(jvm, jvm_has(jvm, BLOB_MUTABLE_DATA) ? BLOB_RELOCATION_SIZE : COMPILED_METADATA) &&
           layout->block_size && layout->pc_desc_size && layout->pool_size && layout->major >= FIRST_MAJOR &&
           layout->major <= LAST_MAJOR;
}

static void read_heaps(Jvm *jvm, uint64_t array)
{
    uint64_t count = jvm_get(jvm, array, ARRAY_LENGTH);
    for (uint64_t i = 0; i < MINIMUM(count, JVM_MAX_HEAPS); i++) {
        uint64_t heap = remote_word(jvm->reading.memory, jvm_get(jvm, array, ARRAY_DATA) + i * sizeof heap);
        jvm->layout->heaps[i] = (JvmHeap){jvm_get(jvm, jvm_at(jvm, heap, HEAP_MEMORY), SPACE_START),
                                          jvm_get(jvm, jvm_at(jvm, heap, HEAP_MEMORY), SPACE_END),
                                          jvm_get(jvm, jvm_at(jvm, heap, HEAP_SEGMENT_MAP), SPACE_START),
                                          jvm_get(jvm, heap, HEAP_SEGMENT_BITS) % 32};
    }
}

/* 0 if the file lacks its symbol. */
static uint64_t variable(Jvm *jvm, HotSpotSymbol symbol, size_t size)
{
    return jvm->layout->symbols[symbol] ? remote_number(jvm->reading.memory, jvm->layout->symbols[symbol], size) : 0;
}

void jvm_read_continuations(Jvm *jvm)
{
    JvmLayout *layout = jvm->layout;
    if (layout->symbols[HOTSPOT_HEAP_BASE_AND_SHIFT]) {
        layout->symbols[HOTSPOT_HEAP_BASE] = layout->symbols[HOTSPOT_HEAP_BASE_AND_SHIFT];
        layout->symbols[HOTSPOT_HEAP_SHIFT] = layout->symbols[HOTSPOT_HEAP_BASE] + sizeof(uint64_t);
    }
    layout->continuations = (JvmContinuations){
        .return_barrier = variable(jvm, HOTSPOT_RETURN_BARRIER, 8),
        .heap_base = variable(jvm, HOTSPOT_HEAP_BASE, 8),
        .heap_shift = (uint8_t)variable(jvm, HOTSPOT_HEAP_SHIFT, 1),
        .continuation_chunk = (uint8_t)variable(jvm, HOTSPOT_CONTINUATION_CHUNK, 1),
        .chunk_parent = (uint8_t)variable(jvm, HOTSPOT_CHUNK_PARENT, 1),
        .chunk_continuation = (uint8_t)variable(jvm, HOTSPOT_CHUNK_CONTINUATION, 1),
        .chunk_top = (uint8_t)variable(jvm, HOTSPOT_CHUNK_TOP, 1),
        .chunk_bottom = (uint8_t)variable(jvm, HOTSPOT_CHUNK_BOTTOM, 1),
        .chunk_words = (uint8_t)variable(jvm, HOTSPOT_CHUNK_WORDS, 1),
    };
    layout->entry_return = variable(jvm, HOTSPOT_ENTRY_RETURN, 8);
}

MachineFinding jvm_read_layout(Jvm *jvm)
{
    RemoteMemory *memory = jvm->reading.memory;
    JvmLayout *layout = jvm->layout;
    uint64_t table[HOTSPOT_TABLE_SYMBOL_COUNT], variables[MAJOR + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(table); i++)
        table[i] = remote_word(memory, layout->symbols[i]);
    if (memory->failure)
        return MACHINE_UNREADABLE;
    read_members(jvm, table, variables);
    read_sizes(jvm, table);
    layout->major = variables[MAJOR] ? (uint32_t)remote_number(memory, variables[MAJOR], 4) : 0;
    if (memory->failure)
        return MACHINE_UNREADABLE;
    if (!is_known(jvm) || !variables[HEAPS] || !variables[INTERPRETER] || !variables[CALL_STUB_RETURN])
        return MACHINE_UNKNOWN;

    uint64_t queue = remote_word(memory, variables[INTERPRETER]);
    read_heaps(jvm, remote_word(memory, variables[HEAPS]));
    layout->call_stub_return = remote_word(memory, variables[CALL_STUB_RETURN]);
    uint64_t start = jvm_get(jvm, queue, QUEUE_START), size = jvm_get(jvm, queue, QUEUE_SIZE);
    if (memory->failure || !start)
        return MACHINE_UNREADABLE;
    layout->interpreter_start = start;
    layout->interpreter_end = start + size;
    return MACHINE_READ;
}
