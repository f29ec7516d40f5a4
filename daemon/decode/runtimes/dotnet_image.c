#include "decode/runtimes/dotnet_image.h"

#include "base/array.h"

#define DOS_MAGIC 0x5a4d
#define DOS_HEADER_OFFSET_AT 0x3c
#define PE_MAGIC 0x4550
#define PE_SECTION_COUNT_AT 6
#define PE_TIME_AT 8
#define PE_OPTIONAL_SIZE_AT 20
#define PE_OPTIONAL_AT 24
#define PE_OPTIONAL_MAGIC_64 0x20b
#define PE_RUNTIME_DIRECTORY_AT 208 /* in the optional header; 16 further on in one of 64 bits */
#define PE_SECTION_BYTES 40
#define PE_SECTION_IS_CODE 0x20000000

#define RUNTIME_METADATA_AT 8
#define METADATA_MAGIC 0x424a5342
#define MOST_STREAMS 8
#define MOST_NAME_BYTES 256
#define MOST_NESTING 6

bool dotnet_image_open(RemoteMemory *memory, uint64_t base, DotnetImageForm form, DotnetImage *ret)
{
    *ret = (DotnetImage){.memory = memory, .base = base, .form = form};
    if (remote_number(memory, base, 2) != DOS_MAGIC)
        return false;
    uint64_t header = base + remote_number(memory, base + DOS_HEADER_OFFSET_AT, 4), optional = header + PE_OPTIONAL_AT;
    if (remote_number(memory, header, 4) != PE_MAGIC)
        return false;
    bool is_wide = remote_number(memory, optional, 2) == PE_OPTIONAL_MAGIC_64;
    ret->runtime_header = (uint32_t)remote_number(memory, optional + PE_RUNTIME_DIRECTORY_AT + (is_wide ? 16 : 0), 4);
    ret->checksum = (uint32_t)remote_number(memory, header + PE_TIME_AT, 4);

    uint64_t count = remote_number(memory, header + PE_SECTION_COUNT_AT, 2);
    for (uint64_t i = 0; i < MINIMUM(count, DOTNET_MOST_SECTIONS); i++) {
        struct {
            char name[8];
            uint32_t size, start, file_size, file_offset, unused[3], flags;
        } section;
        remote_read(memory, optional + remote_number(memory, header + PE_OPTIONAL_SIZE_AT, 2) + i * PE_SECTION_BYTES,
                    &section, sizeof section);
        ret->sections[i] =
            (DotnetSection){section.start, section.size, section.file_offset, section.flags & PE_SECTION_IS_CODE};
    }
    return ret->runtime_header;
}

uint64_t dotnet_image_address(const DotnetImage *image, uint64_t relative)
{
    for (const DotnetSection *section = image->sections; section < image->sections + DOTNET_MOST_SECTIONS; section++)
        if (relative - section->start < section->size)
            return image->base + relative +
                   (image->form == DOTNET_IMAGE_FLAT ? (uint64_t)section->file_offset - section->start : 0);
    return 0;
}

/* The numbers of the tables. Only those that a column refers to have a name here. */
enum {
    MODULE = 0x00,
    TYPE_REFERENCE,
    TYPE,
    FIELD = 0x04,
    METHOD = 0x06,
    PARAMETER = 0x08,
    INTERFACE,
    MEMBER_REFERENCE,
    SECURITY = 0x0e,
    SIGNATURE = 0x11,
    EVENT = 0x14,
    PROPERTY = 0x17,
    MODULE_REFERENCE = 0x1a,
    TYPE_SPECIFICATION,
    ASSEMBLY = 0x20,
    ASSEMBLY_REFERENCE = 0x23,
    FILE_TABLE = 0x26,
    EXPORTED_TYPE,
    RESOURCE,
    NESTING,
    GENERIC_PARAMETER,
    METHOD_SPECIFICATION,
    CONSTRAINT,
    TABLE_COUNT = 64,
};

#define BIT(table) (1ull << (table))

/* An index into one of several tables has the bits that tell which. Each kind has a letter in the rows below. */
static const struct {
    char letter;
    uint8_t tag_bits;
    uint64_t tables;
} indices[] = {
    {'t', 0, BIT(TYPE)},
    {'f', 0, BIT(FIELD)},
    {'m', 0, BIT(METHOD)},
    {'p', 0, BIT(PARAMETER)},
    {'e', 0, BIT(EVENT)},
    {'y', 0, BIT(PROPERTY)},
    {'d', 0, BIT(MODULE_REFERENCE)},
    {'a', 0, BIT(ASSEMBLY_REFERENCE)},
    {'T', 2, BIT(TYPE) | BIT(TYPE_REFERENCE) | BIT(TYPE_SPECIFICATION)},
    {'C', 2, BIT(FIELD) | BIT(PARAMETER) | BIT(PROPERTY)},
    {'A', 5,
     BIT(METHOD) | BIT(FIELD) | BIT(TYPE_REFERENCE) | BIT(TYPE) | BIT(PARAMETER) | BIT(INTERFACE) |
         BIT(MEMBER_REFERENCE) | BIT(MODULE) | BIT(SECURITY) | BIT(PROPERTY) | BIT(EVENT) | BIT(SIGNATURE) |
         BIT(MODULE_REFERENCE) | BIT(TYPE_SPECIFICATION) | BIT(ASSEMBLY) | BIT(ASSEMBLY_REFERENCE) | BIT(FILE_TABLE) |
         BIT(EXPORTED_TYPE) | BIT(RESOURCE) | BIT(GENERIC_PARAMETER) | BIT(CONSTRAINT) | BIT(METHOD_SPECIFICATION)},
    {'H', 1, BIT(FIELD) | BIT(PARAMETER)},
    {'D', 2, BIT(TYPE) | BIT(METHOD) | BIT(ASSEMBLY)},
    {'P', 3, BIT(TYPE) | BIT(TYPE_REFERENCE) | BIT(MODULE_REFERENCE) | BIT(METHOD) | BIT(TYPE_SPECIFICATION)},
    {'E', 1, BIT(EVENT) | BIT(PROPERTY)},
    {'M', 1, BIT(METHOD) | BIT(MEMBER_REFERENCE)},
    {'F', 1, BIT(FIELD) | BIT(METHOD)},
    {'I', 2, BIT(FILE_TABLE) | BIT(ASSEMBLY_REFERENCE) | BIT(EXPORTED_TYPE)},
    {'K', 3, BIT(METHOD) | BIT(MEMBER_REFERENCE)},
    {'R', 2, BIT(MODULE) | BIT(MODULE_REFERENCE) | BIT(ASSEMBLY_REFERENCE) | BIT(TYPE_REFERENCE)},
};

/* The columns of each table. A digit is that many bytes, and s, g and b are indices of a string, a GUID and a blob. */
static const char *const columns[NESTING + 1] = {
    "2sggg", "Rss", "4ssTfm", "f", "2sb",       "m", "422sbp", "p",         "22s", "tT",   "Psb", "2Cb",   "AKb",  "Hb",
    "2Db",   "24t", "4f",     "b", "te",        "e", "2sT",    "ty",        "y",   "2sb",  "2mE", "tMM",   "s",    "b",
    "2Fsd",  "4f",  "44",     "4", "422224bss", "4", "444",    "22224bssb", "4a",  "444a", "4sb", "44ssI", "44sI", "tt",
};

typedef struct TableSizes {
    uint8_t heap_flags;
    uint32_t rows[TABLE_COUNT];
} TableSizes;

static uint8_t column_bytes(const TableSizes *sizes, char letter)
{
    static const char heaps[] = "sgb";
    if (letter <= '9')
        return (uint8_t)(letter - '0');
    if (strchr(heaps, letter))
        return sizes->heap_flags >> (strchr(heaps, letter) - heaps) & 1 ? 4 : 2;
    for (size_t i = 0; i < COUNT_OF(indices); i++)
        for (size_t table = 0; indices[i].letter == letter && table < TABLE_COUNT; table++)
            if (indices[i].tables & BIT(table) && sizes->rows[table] >> (16 - indices[i].tag_bits))
                return 4;
    return 2;
}

static void locate_tables(DotnetImage *image, uint64_t stream)
{
    TableSizes sizes = {.heap_flags = (uint8_t)remote_number(image->memory, stream + 6, 1)};
    uint64_t present = remote_word(image->memory, stream + 8), at = stream + 24;
    for (size_t table = 0; table < TABLE_COUNT; table++)
        if (present & BIT(table)) {
            sizes.rows[table] = (uint32_t)remote_number(image->memory, at, 4);
            at += 4;
        }

    DotnetTable tables[COUNT_OF(columns)];
    for (size_t table = 0; table < COUNT_OF(columns); table++) {
        tables[table] = (DotnetTable){at, sizes.rows[table], 0};
        for (const char *letter = columns[table]; *letter; letter++)
            tables[table].row_bytes += column_bytes(&sizes, *letter);
        at += (uint64_t)tables[table].rows * tables[table].row_bytes;
    }
    image->types = tables[TYPE];
    image->methods = tables[METHOD];
    image->nestings = tables[NESTING];
    image->string_bytes = column_bytes(&sizes, 's');
    image->type_bytes = column_bytes(&sizes, 't');
    image->method_bytes = column_bytes(&sizes, 'm');
}

bool dotnet_image_open_metadata(DotnetImage *image)
{
    RemoteMemory *memory = image->memory;
    uint64_t header = dotnet_image_address(image, image->runtime_header);
    uint64_t root = dotnet_image_address(image, remote_number(memory, header + RUNTIME_METADATA_AT, 4));
    if (remote_number(memory, root, 4) != METADATA_MAGIC)
        return false;

    /* After the text of its version come flags, and the headers of its streams. */
    uint64_t at = root + 16 + remote_number(memory, root + 12, 4) + 4;
    uint64_t count = remote_number(memory, at - 2, 2);
    for (uint64_t i = 0; i < MINIMUM(count, MOST_STREAMS); i++) {
        char name[32];
        uint64_t stream = root + remote_number(memory, at, 4);
        remote_text(memory, at + 8, name, sizeof name);
        if (string_equal(name, "#Strings"))
            image->strings = stream;
        else if (string_equal(name, "#~"))
            locate_tables(image, stream);
        at += 8 + ALIGN_UP(strlen(name) + 1, 4);
    }
    return image->strings && image->methods.rows;
}

/* Rows count from 1. */
static uint32_t cell(const DotnetImage *image, const DotnetTable *table, uint64_t row, uint32_t offset, size_t size)
{
    return (uint32_t)remote_number(image->memory, table->address + (row - 1) * table->row_bytes + offset, size);
}

static void append_string(const DotnetImage *image, uint32_t index, Buffer *out)
{
    char text[MOST_NAME_BYTES];
    buffer_printf(out, "%s", remote_text(image->memory, image->strings + index, text, sizeof text));
}

/* 0 if it is at the top. The table is sorted by the inner types. */
static uint32_t enclosing_type(const DotnetImage *image, uint32_t type)
{
    const DotnetTable *table = &image->nestings;
    size_t row = 1 + FIRST_WHERE(table->rows, i, cell(image, table, i + 1, 0, image->type_bytes) >= type);
    if (row > table->rows || cell(image, table, row, 0, image->type_bytes) != type)
        return 0;
    return cell(image, table, row, image->type_bytes, image->type_bytes);
}

static void append_type(const DotnetImage *image, uint32_t type, Buffer *out)
{
    uint32_t nested[MOST_NESTING];
    size_t count = 0;
    for (; type && count < COUNT_OF(nested); type = enclosing_type(image, type))
        nested[count++] = type;
    while (count-- > 0) {
        size_t start = out->size;
        append_string(image, cell(image, &image->types, nested[count], 4 + image->string_bytes, image->string_bytes),
                      out);
        buffer_printf(out, "%s", out->size > start ? "." : "");
        append_string(image, cell(image, &image->types, nested[count], 4, image->string_bytes), out);
        buffer_printf(out, count ? "+" : ".");
    }
}

bool dotnet_image_append_method(const DotnetImage *image, uint32_t row, Buffer *out)
{
    /* A type's last column is the first of its methods. */
    const DotnetTable *types = &image->types;
    if (!row || row > image->methods.rows)
        return false;
    size_t type = FIRST_WHERE(
        types->rows, i, cell(image, types, i + 1, types->row_bytes - image->method_bytes, image->method_bytes) > row);
    append_type(image, (uint32_t)type, out);
    size_t start = out->size;
    append_string(image, cell(image, &image->methods, row, 8, image->string_bytes), out);
    return out->size > start;
}
