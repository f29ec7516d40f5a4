#include "tests/fuzz/mutations.h"

#include <ctype.h>
#include <elf.h>
#include <inttypes.h>

#include "tests/fuzz/rig.h"

#define WIRE_VARINT 0
#define WIRE_BYTES 2

typedef struct Stretch {
    uint64_t start, size;
} Stretch;

static size_t draw(unsigned *seed, size_t count)
{
    return (size_t)rand_r(seed) % count;
}

/* A power of two, or the most that fits after a change of unit; give or take a little, and at times negative. */
static uint64_t draw_edge(unsigned *seed)
{
    static const uint8_t bits[] = {0, 7, 8, 15, 16, 31, 32, 48, 58, 59, 60, 61, 62, 62, 63, 63, 63};
    static const uint64_t units[] = {1, 1, 1, 1, 1000, 1000000, 1000000000};
    uint64_t number = (uint64_t)1 << bits[draw(seed, COUNT_OF(bits))];
    number /= units[draw(seed, COUNT_OF(units))];
    number += draw(seed, 4) - 2;
    return draw(seed, 8) ? number : -number;
}

static size_t replace(uint8_t *bytes, size_t size, size_t capacity, Stretch old, const void *new, size_t new_size)
{
    if (size - old.size + new_size > capacity)
        return size;
    memmove(bytes + old.start + new_size, bytes + old.start + old.size, size - old.start - old.size);
    memcpy(bytes + old.start, new, new_size);
    return size - old.size + new_size;
}

size_t mutate_digits(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    Stretch old = {.start = draw(&seed, size + 1)};
    while (old.start < size && !isdigit(bytes[old.start]))
        old.start++;
    while (old.start && isdigit(bytes[old.start - 1]))
        old.start--;
    while (old.start + old.size < size && isdigit(bytes[old.start + old.size]))
        old.size++;
    static const char *const formats[] = {"%" PRIu64, "%" PRIu64, "%" PRId64, "%" PRIx64, "%" PRIu64 "e289"};
    const char *format = formats[draw(&seed, COUNT_OF(formats))];
    char text[32];
    return replace(bytes, size, capacity, old, text, (size_t)snprintf(text, sizeof text, format, draw_edge(&seed)));
}

size_t mutate_word(uint8_t *bytes, size_t size, UNUSED size_t capacity, unsigned seed)
{
    size_t width = draw(&seed, 3) ? 8 : 4, step = draw(&seed, 2) ? width : 1;
    if (size >= width) {
        uint64_t number = draw_edge(&seed);
        memcpy(bytes + draw(&seed, size - width + 1) / step * step, &number, width);
    }
    return size;
}

size_t mutate_varint(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    Stretch old = {.start = draw(&seed, size + 1)};
    while (old.start && bytes[old.start - 1] & 0x80)
        old.start--;
    while (old.start + old.size < size && bytes[old.start + old.size++] & 0x80)
        continue;
    uint8_t packed[VARINT_MAX_BYTES];
    return replace(bytes, size, capacity, old, packed, (size_t)(varint_put(packed, draw_edge(&seed)) - packed));
}

/* A section, the table of segments or that of sections; in a file that has none of those, anything. */
static Stretch draw_elf_part(const uint8_t *bytes, size_t size, unsigned *seed)
{
    Elf64_Ehdr header = {0};
    Elf64_Shdr section;
    memcpy(&header, bytes, MINIMUM(size, sizeof header));
    size_t choice = draw(seed, header.e_shnum + 3u), table_bytes = header.e_shnum * sizeof section;
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_shoff > size || table_bytes > size - header.e_shoff)
        return (Stretch){0, size};
    if (choice == header.e_shnum)
        return (Stretch){header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)};
    if (choice > header.e_shnum)
        return (Stretch){header.e_shoff, table_bytes};
    memcpy(&section, bytes + header.e_shoff + choice * sizeof section, sizeof section);
    return (Stretch){section.sh_offset, section.sh_size};
}

size_t mutate_elf(uint8_t *bytes, size_t size, UNUSED size_t capacity, unsigned seed)
{
    Stretch part = draw_elf_part(bytes, size, &seed);
    if (!part.size || part.start > size || part.size > size - part.start)
        part = (Stretch){0, size};
    if (part.size && draw(&seed, 4))
        LLVMFuzzerMutate(bytes + part.start, part.size, part.size);
    else if (draw(&seed, 2))
        mutate_word(bytes + part.start, part.size, part.size, seed);
    else if (part.size > VARINT_MAX_BYTES) {
        uint64_t number = draw_edge(&seed);
        varint_put(bytes + part.start + draw(&seed, part.size - VARINT_MAX_BYTES), number);
    }
    return size;
}

/* The value of one of its fields, with any length before it. False if it is no message. */
static bool draw_field(const uint8_t *bytes, size_t size, unsigned *seed, Stretch *ret, bool *ret_is_number)
{
    Cursor rest = cursor_over(bytes, size);
    for (size_t count = 1; cursor_has_more(&rest); count++) {
        uint64_t wire = cursor_varint(&rest) & 7, start = (uint64_t)(rest.at - bytes), number = cursor_varint(&rest);
        cursor_take(&rest, wire == WIRE_BYTES ? number : 0);
        rest.failed |= wire != WIRE_VARINT && wire != WIRE_BYTES;
        if (!draw(seed, count)) {
            *ret = (Stretch){start, (uint64_t)(rest.at - bytes) - start};
            *ret_is_number = wire == WIRE_VARINT;
        }
    }
    return size && !rest.failed;
}

size_t mutate_proto(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    Stretch field = {0};
    bool is_number = false;
    if (!draw_field(bytes, size, &seed, &field, &is_number) || !draw(&seed, 8))
        return draw(&seed, 4) ? LLVMFuzzerMutate(bytes, size, capacity) : mutate_varint(bytes, size, capacity, seed);

    AUTO(free) uint8_t *value = malloc(VARINT_MAX_BYTES + capacity);
    uint8_t *content = value + VARINT_MAX_BYTES;
    Cursor old = cursor_over(bytes + field.start, field.size);
    cursor_varint(&old);
    memcpy(content, old.at, size_of(old));
    size_t content_size = is_number ? 0 : mutate_proto(content, size_of(old), capacity, seed);
    uint8_t *end = varint_put(value, !is_number ? content_size : draw(&seed, 2) ? draw_edge(&seed) : draw(&seed, 16));
    memmove(end, content, content_size);
    return replace(bytes, size, capacity, field, value, (size_t)(end - value) + content_size);
}
