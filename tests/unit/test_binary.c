#include "tests/unit/unit.h"

#include <dlfcn.h>
#include <elfutils/libdw.h>

#include "base/io.h"
#include "binary/demangle.h"
#include "binary/names_writer.h"
#include "binary/table_writer.h"
#include "decode/unwind_table.h"

static int open_table(const Buffer *bytes, UnwindTable **ret)
{
    SCOPED(fd_close) int fd = io_memory_file(bytes->bytes, bytes->size);
    return unwind_table_open(fd, ret);
}

static int open_names(const Buffer *bytes, Names **ret)
{
    SCOPED(fd_close) int fd = io_memory_file(bytes->bytes, bytes->size);
    return names_open(fd, ret);
}

static const char *name_at(const Names *names, uint32_t offset)
{
    NamedPlace place;
    names_lookup(names, offset, &place);
    return place.count ? place.frames[place.count - 1].function : "";
}

TEST(symbols_become_bare_names)
{
    static const char *const cases[][2] = {
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"scan.constprop.0.isra.0.cold", "scan"},
        {"_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector<int, std::allocator<int> >::push_back"},
        {"_ZN4shop5totalEv.part.12", "shop::total"},
        {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"},
        {"_RNvCs1234_7mycrate4work", "mycrate::work"},
        {"main.part", "main.part"},
        {"runtime.gcBgMarkWorker.func2", "runtime.gcBgMarkWorker.func2"},
        {"_Zbroken", "_Zbroken"},
    };
    SCOPED(buffer_release) Buffer name = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        demangle(cases[i][0], &name);
        assert_string_equal(buffer_text(&name), cases[i][1]);
    }
}

TEST(kernel_functions_end_at_the_next_symbol_and_modules_stand_apart)
{
    static const char text[] =
        "ffffffff81000000 T _stext\nffffffff81000000 T startup\nffffffff81000040 t helper.isra.0\n"
        "ffffffff81000100 T _etext\nffffffffc0001080 d table\t[xfs]\n"
        "ffffffffc0001000 t xfs_read\t[xfs]\n";
    Names *names[2];
    Error error;
    for (int loaded = 0; loaded < 2; loaded++) {
        SCOPED(buffer_release) Buffer out = {0};
        AUTO(free) char *copy = strdup(text);
        assert_int_equal(names_write_kernel(copy, loaded, "", &out, &error), 0);
        assert_int_equal(open_names(&out, &names[loaded]), 0);
    }
    assert_string_equal(name_at(names[0], 0x3f), "startup");
    assert_string_equal(name_at(names[0], 0xff), "helper");
    assert_string_equal(name_at(names[0], 0x100), "");
    assert_int_equal(names_header(names[1])->base_address, 0xffffffffc0001000);
    assert_string_equal(name_at(names[1], 0x7f), "xfs_read");
    assert_string_equal(name_at(names[1], 0x80), "");
    names_unref(names[0]);
    names_unref(names[1]);

    char hidden[] = "0000000000000000 T _stext\n0000000000000000 T _etext\n";
    assert_int_equal(names_write_kernel(hidden, false, "", &(Buffer){0}, &error), -EPERM);
}

static ElfFile *load(const Buffer *image)
{
    Buffer copy = {0};
    ElfFile *file = NULL;
    Error error;
    buffer_append(&copy, image->bytes, image->size);
    elf_file_open_memory(&copy, &file, &error);
    return file;
}

TEST(every_rule_of_the_c_library_has_the_frame_that_libdw_computes)
{
    Dl_info library;
    assert_true(dladdr((void *)getppid, &library));
    SCOPED(buffer_release) Buffer image = {0}, bytes = {0};
    assert_int_equal(io_read_file(library.dli_fname, GIB, &image), 0);
    AUTO(elf_file_free) ElfFile *file = load(&image);
    AUTO(unwind_table_free) UnwindTable *table = NULL;
    Error error;
    assert_int_equal(table_write(file, NULL, &bytes, &error), 0);
    assert_int_equal(open_table(&bytes, &table), 0);

    GElf_Shdr text;
    assert_non_null(elf_file_section(file, ".text", &text));
    Dwarf_CFI *cfi = dwarf_getcfi_elf(file->elf);
    size_t compared = 0, unknown = 0, count;
    for (Dwarf_Addr address = text.sh_addr, end; address < text.sh_addr + text.sh_size; address = end) {
        AUTO(free) Dwarf_Frame *frame = NULL;
        Dwarf_Op *cfa;
        uint32_t offset, unused;
        end = address + 1;
        if (dwarf_cfi_addrframe(cfi, address, &frame) != 0 || dwarf_frame_info(frame, NULL, &end, NULL) < 0 ||
            dwarf_frame_cfa(frame, &cfa, &count) != 0 || count != 1)
            continue;
        assert_true(elf_file_code_range(file, end - 1, 1, &offset, &unused));
        UnwindRule rule = unwind_table_find(table, offset);
        unknown += rule.kind != UNWIND_REGISTER;
        if (rule.kind == UNWIND_REGISTER) {
            assert_int_equal(rule.cfa_register, cfa->number);
            assert_int_equal(rule.cfa_offset, (int32_t)cfa->number2);
            compared++;
        }
    }
    dwarf_cfi_end(cfi);
    assert_true(compared > 10000 && unknown < 20);
}

static void damage(Buffer *bytes, size_t from, size_t size, uint64_t *seed)
{
    for (uint32_t count = 1 + next_random(seed) % 8; count > 0; count--)
        bytes->bytes[from + next_random(seed) % size] = (uint8_t)next_random(seed);
}

/* Whatever a worker makes of a file, and whatever becomes of its output, the daemon's look-ups stay in bounds. */
static void use_damaged(const Buffer *image, uint64_t *seed, size_t *accepted)
{
    AUTO(elf_file_free) ElfFile *file = load(image);
    SCOPED(buffer_release) Buffer table_bytes = {0}, names_bytes = {0};
    Error error;
    if (!file)
        return;
    assert_int_equal(table_write(file, NULL, &table_bytes, &error), 0);
    assert_int_equal(names_write(file, NULL, NAMES_LINES, NULL, &names_bytes, &error), 0);

    for (int round = 0; round < 2; round++) {
        AUTO(unwind_table_free) UnwindTable *table = NULL;
        AUTO(names_unref) Names *names = NULL;
        bool is_valid = (open_table(&table_bytes, &table) == 0) & (open_names(&names_bytes, &names) == 0);
        assert_true(is_valid || round > 0);
        *accepted += is_valid;
        for (uint32_t offset = 0; offset < 0x3000; offset += 7) {
            assert_true(!table || unwind_table_find(table, offset).kind < UNWIND_KIND_COUNT);
            assert_true(strlen(name_at(names, offset)) < names_bytes.size);
        }
        damage(&table_bytes, 0, table_bytes.size, seed);
        damage(&names_bytes, 0, names_bytes.size, seed);
    }
}

TEST(damaged_files_and_damaged_results_are_survived)
{
    SCOPED(buffer_release) Buffer image = {0};
    AUTO(free) char *path = NULL;
    assert_int_equal(io_find_program("../workloads/split", "", &path), 0);
    assert_int_equal(io_read_file(path, GIB, &image), 0);
    AUTO(elf_file_free) ElfFile *file = load(&image);
    const char *parts[] = {".eh_frame", ".eh_frame",       ".symtab",        ".rela.plt",
                           ".plt",      "program headers", "section headers"};
    uint64_t seed = 7;
    size_t accepted = 0;
    for (size_t round = 0; round < 1400; round++) {
        const char *part = parts[round % COUNT_OF(parts)];
        GElf_Shdr place = {.sh_offset = part[0] == 'p' ? file->header.e_phoff : file->header.e_shoff, .sh_size = 600};
        elf_file_section(file, part, &place);
        SCOPED(buffer_release) Buffer copy = {0};
        buffer_append(&copy, image.bytes, image.size);
        damage(&copy, place.sh_offset, place.sh_size, &seed);
        use_damaged(&copy, &seed, &accepted);
    }
    assert_true(accepted > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(symbols_become_bare_names),
        cmocka_unit_test(kernel_functions_end_at_the_next_symbol_and_modules_stand_apart),
        cmocka_unit_test(every_rule_of_the_c_library_has_the_frame_that_libdw_computes),
        cmocka_unit_test(damaged_files_and_damaged_results_are_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
