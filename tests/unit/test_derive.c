/* Rules derived from compiled code are held against the compiler's own description of it. */
#include "tests/unit/unit.h"

#include <dlfcn.h>
#include <fcntl.h>

#include "binary/derive/derive.h"
#include "binary/table_writer.h"
#include "decode/unwind_table.h"

static ElfFile *open_library_of(const void *function)
{
    Dl_info info;
    ElfFile *file = NULL;
    assert_true(dladdr(function, &info));
    assert_int_equal(elf_file_open(open(info.dli_fname, O_RDONLY | O_CLOEXEC), &file, &(Error){""}), 0);
    return file;
}

TEST(derived_rules_agree_with_those_of_a_compiled_library)
{
    AUTO(elf_file_free) ElfFile *file = open_library_of(elf_version);
    SCOPED(buffer_release) Buffer bytes = {0};
    AUTO(unwind_table_free) UnwindTable *table = NULL;
    SCOPED(derived_code_release) DerivedCode code = {0};
    assert_int_equal(table_write(file, NULL, &bytes, &(Error){""}), 0);
    assert_int_equal(unwind_table_copy(bytes.bytes, bytes.size, &table), 0);
    assert_int_equal(derived_code_read(file, &(OffsetRanges){0}, &code), 0);

    /* Both are asked about the last byte of each row, which is never the padding before a function. */
    size_t compared = 0, wrong = 0;
    ARRAY_EACH(row, &code.rows) {
        UnwindRule known = unwind_table_find(table, row->end - 1), derived = row->rule;
        if (known.kind != UNWIND_REGISTER || known.is_derived || derived.cfa_register != known.cfa_register)
            continue;
        bool both_save = known.frame_saved == UNWIND_SAVED_AT_CFA && derived.frame_saved == UNWIND_SAVED_AT_CFA;
        compared++;
        wrong += derived.cfa_offset != known.cfa_offset || (both_save && derived.frame_offset != known.frame_offset) ||
                 (derived.return_register == known.return_register && derived.return_offset != known.return_offset) ||
                 (known.return_register != UNWIND_ON_STACK && derived.return_register == UNWIND_ON_STACK &&
                  !known.cfa_offset);
    }
    print_message("%zu of %zu rules differ\n", wrong, compared);
    assert_true(compared > 500);
    assert_true(wrong * 200 < compared);
}

TEST(any_bytes_give_sorted_rows_of_valid_rules)
{
    AUTO(elf_file_free) ElfFile *sound = open_library_of(elf_version);
    uint64_t seed = 1;
    for (int round = 0; round < 5; round++) {
        Cursor bytes = elf_file_bytes(sound);
        Buffer image = {0};
        GElf_Shdr text;
        buffer_append(&image, bytes.at, (size_t)(bytes.end - bytes.at));
        assert_non_null(elf_file_section(sound, ".text", &text));
        for (size_t i = 0; i < text.sh_size >> round; i++)
            image.bytes[text.sh_offset + next_random(&seed) % text.sh_size] = (uint8_t)next_random(&seed);

        AUTO(elf_file_free) ElfFile *file = NULL;
        SCOPED(derived_code_release) DerivedCode code = {0};
        assert_int_equal(elf_file_open_memory(&image, &file, &(Error){""}), 0);
        assert_int_equal(derived_code_read(file, &(OffsetRanges){0}, &code), 0);
        uint32_t end = 0;
        ARRAY_EACH(row, &code.rows) {
            assert_true(row->start >= end && row->end > row->start && unwind_rule_is_valid(row->rule));
            end = row->end;
        }
        assert_true(end > 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(derived_rules_agree_with_those_of_a_compiled_library),
        cmocka_unit_test(any_bytes_give_sorted_rows_of_valid_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
