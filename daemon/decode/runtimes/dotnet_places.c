/*
 * Finds the method and the unwind rule of a place in a running CoreCLR. Its MachineFacts are a DotnetLayout. A place in
 * an assembly has the start of its mapping for an owner, and one in jitted code has none.
 */
#include "base/array.h"
#include "bpf/arch.h"
#include "decode/runtimes/dotnet_ready.h"
#include "decode/runtimes/dotnet_unwind.h"
#include "decode/runtimes/place_parser.h"
#include "model/dotnet_layout.h"
#include "model/runtime_notes.h"

#include ARCH_CODE_HEADER

#define CACHED_IMAGES 16

/* The word before a jitted method's code points to its RealCodeHeader. */
#define CODE_ALIGNMENT 4
#define MOST_CODE_BYTES (128 * KIB)
#define MOST_HANDLERS 4096

typedef struct CodeHeader {
    uint64_t debug_info, exceptions, collector_info, method;
    uint32_t function_count;
    DotnetFunction first; /* the others follow */
} CodeHeader;

/* MethodDescs lie in a row after their chunk, and share the upper bits of their tokens with it. */
typedef struct MethodDescription {
    uint16_t token_remainder;
    uint8_t chunk_index, other;
    uint16_t slot, flags;
} MethodDescription;

typedef struct MethodChunk {
    uint64_t table, next;
    uint8_t size, count;
    uint16_t token_range;
} MethodChunk;

#define METHOD_ALIGNMENT 8
#define METHOD_KIND_MASK 7
#define METHOD_IS_DYNAMIC 7
#define TOKEN_REMAINDER_BITS 12
#define TOKEN_PART_MASK 0xfff
#define TABLE_MODULE_AT 24
#define ASSEMBLY_IMAGE_AT 8
#define IMAGE_LAYOUT_BASE_AT 8

typedef struct Dotnet {
    MachineReading reading;
    struct {
        uint64_t code_start;
        ReadyImage ready;
    } images[CACHED_IMAGES];
    size_t next_image; /* to be replaced */
} Dotnet;

/* Its addresses count from `base`. */
typedef struct FoundFunction {
    uint64_t base;
    DotnetFunction function;
} FoundFunction;

static bool is_pointer(uint64_t word)
{
    return word >= MIB && !(word >> UNWIND_ADDRESS_BITS) && word % sizeof word == 0;
}

/* Whether jitted code begins at this address. Its unwind data follows it closely. */
static bool read_code_header(RemoteMemory *memory, uint64_t start, uint64_t pointer, CodeHeader *ret)
{
    if (!is_pointer(pointer))
        return false;
    remote_read(memory, pointer, ret, sizeof *ret);
    const DotnetFunction *first = &ret->first;
    return !remote_forgive(memory) && is_pointer(ret->method) && ret->function_count - 1 < MOST_HANDLERS &&
           first->start < first->end && first->end <= first->unwind_data && first->unwind_data - first->end < MIB &&
           (start - first->start) % 16 == 0;
}

/* Goes back to the header of the code, unless `hint` is still its start. Returns that, or 0. */
static uint64_t find_code_start(RemoteMemory *memory, uint64_t address, uint64_t hint, CodeHeader *ret)
{
    if (hint && read_code_header(memory, hint, remote_word(memory, hint - sizeof hint), ret))
        return hint;
    remote_forgive(memory);
    for (uint64_t at = address - address % CODE_ALIGNMENT; address - at < MOST_CODE_BYTES; at -= CODE_ALIGNMENT) {
        uint64_t pointer = remote_word(memory, at - sizeof pointer);
        if (remote_forgive(memory))
            return 0;
        if (read_code_header(memory, at, pointer, ret))
            return at;
    }
    return 0;
}

static bool find_jitted_function(RemoteMemory *memory, uint64_t start, const CodeHeader *header, uint64_t address,
                                 FoundFunction *ret)
{
    uint64_t table = remote_word(memory, start - sizeof table) + offsetof(CodeHeader, first);
    ret->base = start - header->first.start;
    for (uint32_t i = 0; i < header->function_count; i++) {
        remote_read(memory, table + i * sizeof ret->function, &ret->function, sizeof ret->function);
        if (address - ret->base >= ret->function.start && address - ret->base < ret->function.end)
            return true;
    }
    return false;
}

/* An image has a flat layout, a loaded one, or both. */
static bool open_module(const MachineReading *reading, uint64_t module, DotnetImage *ret)
{
    const DotnetLayout *layout = (const DotnetLayout *)reading->facts;
    RemoteMemory *memory = reading->memory;
    uint64_t image = remote_word(memory, remote_word(memory, module + layout->module_assembly) + ASSEMBLY_IMAGE_AT);
    uint64_t flat = remote_word(memory, image + layout->image_layouts);
    uint64_t chosen = flat ?: remote_word(memory, image + layout->image_layouts + sizeof flat);
    return dotnet_image_open(memory, remote_word(memory, chosen + IMAGE_LAYOUT_BASE_AT),
                             flat ? DOTNET_IMAGE_FLAT : DOTNET_IMAGE_LOADED, ret) &&
           dotnet_image_open_metadata(ret);
}

/* Nothing for a method without metadata, such as one of an assembly that is being emitted. */
static void append_jitted_name(const MachineReading *reading, uint64_t method, Buffer *out)
{
    RemoteMemory *memory = reading->memory;
    MethodDescription description;
    MethodChunk chunk;
    DotnetImage image;
    remote_read(memory, method, &description, sizeof description);
    remote_read(memory, method - (uint64_t)description.chunk_index * METHOD_ALIGNMENT - sizeof chunk, &chunk,
                sizeof chunk);
    if ((description.flags & METHOD_KIND_MASK) == METHOD_IS_DYNAMIC) {
        char name[128];
        uint64_t text = remote_word(memory, method + ((const DotnetLayout *)reading->facts)->dynamic_name);
        buffer_printf(out, DOTNET_DYNAMIC_CLASS "%s", remote_text(memory, text, name, sizeof name));
    } else if (open_module(reading, remote_word(memory, chunk.table + TABLE_MODULE_AT), &image)) {
        uint32_t row = (uint32_t)(chunk.token_range & TOKEN_PART_MASK) << TOKEN_REMAINDER_BITS |
                       (description.token_remainder & TOKEN_PART_MASK);
        if (!dotnet_image_append_method(&image, row, out))
            buffer_truncate(out, 0);
    }
    if (remote_forgive(memory))
        buffer_truncate(out, 0);
}

static bool follows_call(RemoteMemory *memory, uint64_t address)
{
    uint8_t bytes[8];
    remote_read(memory, address - sizeof bytes, bytes, sizeof bytes);
    return arch_follows_call(&(ArchCode){.bytes = bytes, .size = sizeof bytes}, sizeof bytes);
}

static PlaceKind name_function(RemoteMemory *memory, PlaceKey key, const FoundFunction *found, const Buffer *name,
                               PlaceDraft *draft)
{
    bool is_leaf = key.address & PLACE_IS_LEAF;
    DotnetFrame frame = {found->base + found->function.start, found->base + found->function.unwind_data,
                         place_address(key) + !is_leaf, is_leaf};
    draft->rule = dotnet_unwind_rule(memory, &frame);
    place_draft_add(draft, &(PlaceFrame){.name = name->size ? buffer_text(name) : DOTNET_MODULE, .source = ""});
    return is_leaf || follows_call(memory, frame.next_instruction) ? PLACE_NAMED : PLACE_INVALID;
}

/* Stubs only jump on, and so have no frame. */
static PlaceKind name_stub(PlaceKey key, PlaceDraft *draft)
{
    draft->stamp = (PlaceStamp){0};
    draft->rule = unwind_rule_pushed(0);
    place_draft_add(draft, &(PlaceFrame){.name = "[stub]", .source = ""});
    return key.address & PLACE_IS_LEAF ? PLACE_NAMED : PLACE_INVALID;
}

static bool is_as_before(const PlaceQuestion *question, const PlaceDraft *draft)
{
    return question->stamp.object == draft->stamp.object && question->stamp.identity == draft->stamp.identity;
}

static PlaceKind read_jitted(const MachineReading *reading, const PlaceQuestion *question, PlaceDraft *draft)
{
    const uint64_t jump_through_memory = 0x25ff;
    RemoteMemory *memory = reading->memory;
    uint64_t address = place_address(question->key);
    CodeHeader header;
    FoundFunction found;
    if (question->key.address & PLACE_IS_LEAF && remote_number(memory, address, 2) == jump_through_memory)
        return name_stub(question->key, draft);
    uint64_t start = find_code_start(memory, address, question->stamp.object, &header);
    if (!start || !find_jitted_function(memory, start, &header, address, &found))
        return name_stub(question->key, draft);
    draft->stamp = (PlaceStamp){start, header.method ^ header.collector_info << 16};
    if (is_as_before(question, draft))
        return PLACE_UNCHANGED;

    SCOPED(buffer_release) Buffer name = {0};
    append_jitted_name(reading, header.method, &name);
    return name_function(memory, question->key, &found, &name, draft);
}

/* NULL if the mapping is not of such an image. */
static ReadyImage *image_for(Dotnet *dotnet, uint64_t code_start)
{
    for (size_t i = 0; i < CACHED_IMAGES; i++)
        if (dotnet->images[i].code_start == code_start)
            return &dotnet->images[i].ready;
    size_t slot = dotnet->next_image++ % CACHED_IMAGES;
    ready_image_release(&dotnet->images[slot].ready);
    bool is_open = ready_image_open(dotnet->reading.memory, code_start, &dotnet->images[slot].ready);
    dotnet->images[slot].code_start = is_open ? code_start : 0;
    return is_open ? &dotnet->images[slot].ready : NULL;
}

static PlaceKind read_precompiled(Dotnet *dotnet, const PlaceQuestion *question, PlaceDraft *draft)
{
    ReadyImage *ready = image_for(dotnet, question->key.owner);
    if (!ready)
        return PLACE_INVALID;
    draft->stamp = (PlaceStamp){ready->image.base, ready->image.checksum};
    if (is_as_before(question, draft))
        return PLACE_UNCHANGED;
    FoundFunction found = {.base = ready->image.base};
    int64_t index = ready_image_find(ready, place_address(question->key), &found.function);
    if (index < 0)
        return name_stub(question->key, draft);

    SCOPED(buffer_release) Buffer name = {0};
    if (!dotnet_image_append_method(&ready->image, ready_image_method(ready, (size_t)index), &name))
        buffer_truncate(&name, 0);
    return name_function(dotnet->reading.memory, question->key, &found, &name, draft);
}

static PlaceKind read_place(MachineReading *reading, const PlaceQuestion *question, PlaceDraft *draft)
{
    if (question->key.owner)
        return read_precompiled(CONTAINER_OF(reading, Dotnet, reading), question, draft);
    return read_jitted(reading, question, draft);
}

static void end(MachineReading *reading)
{
    Dotnet *dotnet = CONTAINER_OF(reading, Dotnet, reading);
    for (size_t i = 0; i < CACHED_IMAGES; i++)
        ready_image_release(&dotnet->images[i].ready);
}

const PlaceParser dotnet_parser = {sizeof(Dotnet), NULL, read_place, end};
