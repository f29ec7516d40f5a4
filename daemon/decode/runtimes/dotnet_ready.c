#include "decode/runtimes/dotnet_ready.h"

#include "base/array.h"

#define PAGE_BYTES 4096
#define RUNTIME_NATIVE_HEADER_AT 64
#define READY_MAGIC 0x525452
#define READY_SECTION_COUNT_AT 12
#define READY_SECTIONS_AT 16
#define MOST_SECTIONS 64
#define MOST_SECTION_BYTES (8 * MIB)

#define SECTION_OF_FUNCTIONS 102
#define SECTION_OF_ENTRIES 103
#define SECTION_OF_INSTANCES 109

/* Among the methods of functions. A handler has 0, and belongs to the method before it. */
#define FOREIGN_METHOD UINT32_MAX

#define ENTRIES_IN_BLOCK 16
#define MOST_TYPE_DEPTH 32

/* The mapping of the code begins with the file's first page, and so with the headers, unless data comes first. */
static bool find_image(RemoteMemory *memory, uint64_t code_start, DotnetImage *ret)
{
    const uint64_t most_distance = 16 * MIB;
    for (uint64_t at = code_start; code_start - at < most_distance; at -= PAGE_BYTES) {
        bool is_there = dotnet_image_open(memory, at, DOTNET_IMAGE_LOADED, ret);
        if (remote_forgive(memory))
            return false;
        for (size_t i = 0; is_there && i < DOTNET_MOST_SECTIONS; i++)
            if (ret->sections[i].is_code)
                return dotnet_image_open(memory, code_start - ret->sections[i].start / PAGE_BYTES * PAGE_BYTES,
                                         DOTNET_IMAGE_LOADED, ret);
    }
    return false;
}

bool ready_image_open(RemoteMemory *memory, uint64_t code_start, ReadyImage *ret)
{
    *ret = (ReadyImage){0};
    DotnetImage *image = &ret->image;
    if (!find_image(memory, code_start, image))
        return false;
    uint64_t header =
        image->base + remote_number(memory, image->base + image->runtime_header + RUNTIME_NATIVE_HEADER_AT, 4);
    if (remote_number(memory, header, 4) != READY_MAGIC)
        return false;

    uint64_t count = remote_number(memory, header + READY_SECTION_COUNT_AT, 4);
    for (uint64_t i = 0; i < MINIMUM(count, MOST_SECTIONS); i++) {
        struct {
            uint32_t type, start, size;
        } entry;
        remote_read(memory, header + READY_SECTIONS_AT + i * sizeof entry, &entry, sizeof entry);
        ReadySection section = {image->base + entry.start, entry.size <= MOST_SECTION_BYTES ? entry.size : 0};
        if (entry.type == SECTION_OF_FUNCTIONS)
            ret->functions = section;
        else if (entry.type == SECTION_OF_ENTRIES)
            ret->entries = section;
        else if (entry.type == SECTION_OF_INSTANCES)
            ret->instances = section;
    }
    return ret->functions.size && dotnet_image_open_metadata(image);
}

void ready_image_release(ReadyImage *ready)
{
    free(TAKE(ready->methods));
}

static size_t function_count(const ReadyImage *ready)
{
    return ready->functions.size / sizeof(DotnetFunction);
}

int64_t ready_image_find(const ReadyImage *ready, uint64_t address, DotnetFunction *ret)
{
    RemoteMemory *memory = ready->image.memory;
    uint64_t relative = address - ready->image.base, table = ready->functions.address;
    size_t next = FIRST_WHERE(function_count(ready), i, remote_number(memory, table + i * sizeof *ret, 4) > relative);
    if (!next)
        return -1;
    remote_read(memory, table + (next - 1) * sizeof *ret, ret, sizeof *ret);
    return relative < ret->end ? (int64_t)next - 1 : -1;
}

static Cursor cursor_from(Cursor whole, uint64_t offset)
{
    cursor_take(&whole, offset);
    return whole;
}

/* The ones at the low end of its first byte say how many more bytes it has. */
static uint32_t read_unsigned(Cursor *bytes)
{
    uint32_t first = (uint32_t)cursor_fixed(bytes, 1);
    unsigned more = (unsigned)__builtin_ctz(~first);
    if (more >= 4)
        return (uint32_t)cursor_fixed(bytes, 4);
    return first >> (more + 1) | (more ? (uint32_t)cursor_fixed(bytes, more) << (7 - more) : 0);
}

static int64_t read_signed(Cursor *bytes)
{
    const uint8_t *start = bytes->at;
    uint32_t value = read_unsigned(bytes);
    unsigned bits = MINIMUM(7 * (unsigned)(bytes->at - start), 32);
    return bits && value >> (bits - 1) ? (int64_t)value - ((int64_t)1 << bits) : value;
}

/* An entry point is the index of a function, above a bit or two that tell of fixups. */
static void note_entry(ReadyImage *ready, Cursor entry, uint32_t method)
{
    uint32_t word = read_unsigned(&entry), index = word & 1 ? word >> 2 : word >> 1;
    if (!entry.failed && index < function_count(ready))
        ready->methods[index] = method;
}

/* A block is a binary tree. A node says which children it has and how far away the right one is, or is a lone entry. */
static bool find_in_block(Cursor *node, uint32_t index)
{
    for (uint32_t bit = ENTRIES_IN_BLOCK / 2; bit; bit /= 2) {
        Cursor start = *node;
        uint32_t word = read_unsigned(node);
        if (index & bit && word & 2)
            *node = cursor_from(start, word >> 2);
        else if (index & bit || !(word & 1))
            return !(word & 3) && word >> 2 == index;
    }
    return true;
}

/* A sparse array by the methods' rows, in blocks of 16. */
static void read_entries(ReadyImage *ready, Cursor array)
{
    uint32_t head = read_unsigned(&array), offset_bytes = 1u << MINIMUM(head & 3, 2);
    for (uint32_t index = 0; index < head >> 2; index++) {
        Cursor offset = cursor_from(array, (uint64_t)index / ENTRIES_IN_BLOCK * offset_bytes);
        Cursor node = cursor_from(array, cursor_fixed(&offset, offset_bytes));
        if (offset.failed || index >= ready->image.methods.rows || index >= MOST_SECTION_BYTES)
            return;
        if (find_in_block(&node, index % ENTRIES_IN_BLOCK))
            note_entry(ready, node, index + 1);
    }
}

/* A number in a signature is big-endian, and has one, two or four bytes. */
static uint32_t read_compressed(Cursor *bytes)
{
    uint32_t first = (uint32_t)cursor_fixed(bytes, 1);
    if (first < 0x80)
        return first;
    uint32_t value = first & 0x3f;
    for (int more = first < 0xc0 ? 1 : 3; more > 0; more--)
        value = value << 8 | (uint32_t)cursor_fixed(bytes, 1);
    return value;
}

typedef enum ElementType {
    ELEMENT_POINTER = 0x0f,
    ELEMENT_REFERENCE = 0x10,
    ELEMENT_VALUE = 0x11,
    ELEMENT_CLASS = 0x12,
    ELEMENT_TYPE_VARIABLE = 0x13,
    ELEMENT_ARRAY = 0x14,
    ELEMENT_INSTANCE = 0x15,
    ELEMENT_FUNCTION = 0x1b,
    ELEMENT_VECTOR = 0x1d,
    ELEMENT_METHOD_VARIABLE = 0x1e,
    ELEMENT_OTHER_MODULE = 0x3f,
} ElementType;

/* Fails the cursor at arrays of several dimensions and pointers to functions, which instances hardly ever have. */
static void skip_type(Cursor *bytes, int depth) // NOLINT(misc-no-recursion)
{
    ElementType type = (ElementType)cursor_fixed(bytes, 1);
    bytes->failed |= depth > MOST_TYPE_DEPTH || type == ELEMENT_ARRAY || type == ELEMENT_FUNCTION;
    if (bytes->failed)
        return;
    if (type == ELEMENT_VALUE || type == ELEMENT_CLASS || type == ELEMENT_TYPE_VARIABLE ||
        type == ELEMENT_METHOD_VARIABLE || type == ELEMENT_OTHER_MODULE)
        read_compressed(bytes);
    if (type == ELEMENT_POINTER || type == ELEMENT_REFERENCE || type == ELEMENT_VECTOR || type == ELEMENT_INSTANCE ||
        type == ELEMENT_OTHER_MODULE)
        skip_type(bytes, depth + 1);
    for (uint32_t count = type == ELEMENT_INSTANCE ? read_compressed(bytes) : 0; count && !bytes->failed; count--)
        skip_type(bytes, depth + 1);
}

/* The signature of a generic method's instance, and then its entry point. */
static void read_instance(ReadyImage *ready, Cursor *bytes)
{
    enum {
        HAS_ARGUMENTS = 0x04,
        IS_SLOT = 0x08,
        IS_REFERENCE = 0x10,
        HAS_CONSTRAINT = 0x20,
        HAS_OWNER = 0x40,
        HAS_MODULE = 0x80
    };
    uint32_t flags = read_compressed(bytes);
    bool is_foreign = flags & (IS_SLOT | IS_REFERENCE | HAS_MODULE);
    if (flags & HAS_MODULE)
        read_compressed(bytes);
    if (flags & HAS_OWNER) {
        is_foreign |= cursor_has_more(bytes) && *bytes->at == ELEMENT_OTHER_MODULE;
        skip_type(bytes, 0);
    }
    uint32_t row = read_compressed(bytes);
    for (uint32_t count = flags & HAS_ARGUMENTS ? read_compressed(bytes) : 0; count && !bytes->failed; count--)
        skip_type(bytes, 0);
    if (flags & HAS_CONSTRAINT)
        skip_type(bytes, 0);
    note_entry(ready, *bytes, is_foreign ? FOREIGN_METHOD : row);
}

/* A hash table has the offset of each bucket, and of their end. An item is a byte of hash and the way to its data. */
static void read_instances(ReadyImage *ready, Cursor table)
{
    const size_t most_signature_bytes = 1024;
    uint32_t head = (uint32_t)cursor_fixed(&table, 1), offset_bytes = 1u << MINIMUM(head & 3, 2);
    Cursor offsets = table, last = cursor_from(table, (uint64_t)offset_bytes << MINIMUM(head >> 2, 31));
    uint64_t start = cursor_fixed(&offsets, offset_bytes), end = cursor_fixed(&last, offset_bytes);
    Cursor items = cursor_from(table, start);
    items = cursor_take(&items, end - start);
    for (size_t left = function_count(ready); left && cursor_has_more(&items); left--) {
        cursor_fixed(&items, 1);
        int64_t at = items.at - table.at;
        Cursor data = cursor_from(table, (uint64_t)(at + read_signed(&items)));
        data = cursor_take(&data, MINIMUM((size_t)(data.end - data.at), most_signature_bytes));
        read_instance(ready, &data);
    }
}

static Cursor fetch(const ReadyImage *ready, ReadySection section, Buffer *room)
{
    void *bytes = section.size ? buffer_extend(room, section.size) : NULL;
    if (!bytes || !remote_read_bulk(ready->image.memory, section.address, bytes, section.size))
        return (Cursor){0};
    return cursor_over(bytes, section.size);
}

/* The image only says where each method begins, so all are gone through. */
uint32_t ready_image_method(ReadyImage *ready, size_t index)
{
    if (!ready->methods) {
        SCOPED(buffer_release) Buffer entries = {0}, instances = {0};
        ready->methods = calloc(function_count(ready), sizeof *ready->methods);
        if (!ready->methods)
            return 0;
        ready->image.memory->spent_bytes += ready->functions.size;
        read_entries(ready, fetch(ready, ready->entries, &entries));
        read_instances(ready, fetch(ready, ready->instances, &instances));
    }
    while (index > 0 && !ready->methods[index])
        index--;
    return ready->methods[index] == FOREIGN_METHOD ? 0 : ready->methods[index];
}
