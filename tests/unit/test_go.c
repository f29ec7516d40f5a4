/* Go's own tables, in the test workload or in the unstripped program that is the argument. */
#include "tests/unit/unit.h"

#include "base/io.h"
#include "binary/go/names.h"
#include "binary/names_writer.h"
#include "binary/table_writer.h"

static Buffer image;

static ElfFile *load(void)
{
    Buffer copy = {0};
    ElfFile *file = NULL;
    Error error;
    buffer_append(&copy, image.bytes, image.size);
    assert_int_equal(elf_file_open_memory(&copy, &file, &error), 0);
    return file;
}

static Names *names_without_dwarf(ElfFile *file)
{
    SCOPED(names_builder_release) NamesBuilder builder = {.header.level = NAMES_LINES};
    SCOPED(buffer_release) Buffer bytes = {0};
    GoTable table;
    Names *names;
    go_table_open(file, &table);
    go_names_add(&builder, &table);
    go_lines_add(&builder, &table, NULL);
    assert_int_equal(names_builder_write(&builder, &bytes), 0);
    assert_int_equal(names_copy(bytes.bytes, bytes.size, &names), 0);
    return names;
}

/* The two spell the names of generic functions, and the paths of generated code, each in its own way. */
static bool is_same(const NamedPlace *a, const NamedPlace *b)
{
    bool same = a->count == b->count;
    for (uint32_t i = 0; same && i < a->count; i++) {
        NamedFrame left = a->frames[i], right = b->frames[i];
        same = left.line == right.line && !strncmp(left.function, right.function, strcspn(left.function, "[")) &&
               string_equal(basename(left.source), basename(right.source));
    }
    return same;
}

TEST(names_lines_and_inlined_calls_agree_with_the_dwarf)
{
    AUTO(elf_file_free) ElfFile *file = load();
    AUTO(names_unref) Names *own = names_without_dwarf(file), *dwarf = NULL;
    SCOPED(buffer_release) Buffer bytes = {0};
    Error error;
    assert_int_equal(names_write(file, NULL, NAMES_LINES, NULL, &bytes, &error), 0);
    assert_int_equal(names_copy(bytes.bytes, bytes.size, &dwarf), 0);
    assert_string_equal(file->damage.message, "");

    size_t compared = 0, inlined = 0, different = 0;
    for (uint32_t offset = 0; offset < names_extent(own); offset += 3) {
        NamedPlace a, b;
        names_lookup(own, offset, &a);
        names_lookup(dwarf, offset, &b);
        if (!a.count)
            continue;
        compared++;
        inlined += a.count > 1;
        if (!is_same(&a, &b) && different++ < 5)
            print_message("%x: %u %s %s:%u against %u %s %s:%u\n", offset, a.count, a.frames[0].function,
                          a.frames[0].source, a.frames[0].line, b.count, b.frames[0].function, b.frames[0].source,
                          b.frames[0].line);
    }
    print_message("%zu places, %zu inlined, %zu different\n", compared, inlined, different);
    assert_true(compared > 100000 && inlined > 10000 && different < compared / 300);
}

static uint8_t *header_of(ElfFile *file)
{
    GoTable table;
    go_table_open(file, &table);
    uint8_t *header = file->image.bytes + (table.names.at - file->image.bytes);
    while (memcmp(--header + 1, "\xff\xff\xff\0\0", 5) != 0 || header[7] != sizeof(void *))
        assert_true(table.names.at - header < 256);
    return header;
}

TEST(an_unknown_format_gives_no_functions_and_says_so)
{
    AUTO(elf_file_free) ElfFile *file = load();
    *header_of(file) = 0xf2;
    GoTable table;
    go_table_open(file, &table);
    assert_int_equal(table.function_count, 0);
    assert_non_null(strstr(file->damage.message, "Go 1.18"));
}

TEST(damaged_tables_are_survived)
{
    uint64_t seed = 5;
    size_t noticed = 0;
    for (int round = 0; round < 30; round++) {
        AUTO(elf_file_free) ElfFile *file = load();
        uint8_t *header = header_of(file);
        size_t size = round % 3 ? MINIMUM((size_t)(file->image.bytes + image.size - header), 600 * KIB) : 72;
        for (size_t count = 1 + size / 200; count > 0; count--)
            header[next_random(&seed) % size] = (uint8_t)next_random(&seed);

        SCOPED(buffer_release) Buffer rules = {0};
        Error error;
        assert_int_equal(table_write(file, NULL, &rules, &error), 0);
        names_unref(names_without_dwarf(file));
        noticed += file->damage.message[0] != '\0';
    }
    assert_true(noticed >= 10);
}

int main(int count, char **arguments)
{
    AUTO(free) char *path = NULL;
    if ((count < 2 && io_find_program("../workloads/routes", "", &path) < 0) ||
        io_read_file(path ?: arguments[1], GIB, &image) < 0)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_lines_and_inlined_calls_agree_with_the_dwarf),
        cmocka_unit_test(an_unknown_format_gives_no_functions_and_says_so),
        cmocka_unit_test(damaged_tables_are_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
