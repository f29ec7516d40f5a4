#include "tests/unit/unit.h"

#include "base/clock.h"
#include "base/interner.h"
#include "base/map.h"

static void assert_cleaned(const char *raw, size_t capacity, const char *expected)
{
    char clean[64];
    assert_int_equal(text_clean(raw, clean, capacity), strlen(expected));
    assert_string_equal(clean, expected);
}

TEST(text_keeps_printable_utf8_and_escapes_the_rest)
{
    assert_cleaned("a\xc3\xa9\xe2\x82\xac\xf0\x9f\x94\xa5", 64, "a\xc3\xa9\xe2\x82\xac\xf0\x9f\x94\xa5");
    assert_cleaned("\t\x7f\xc2\x9b", 64, "\\x09\\x7f\\xc2\\x9b");
    assert_cleaned("\xc0\xaf", 64, "\\xc0\\xaf");          /* overlong */
    assert_cleaned("\xed\xa0\x80", 64, "\\xed\\xa0\\x80"); /* a surrogate */
    assert_cleaned("\xe2\x82", 64, "\\xe2\\x82");          /* cut off, as a 15-byte process name may be */
    assert_cleaned("ab\xe2\x82\xac", 5, "ab");
}

TEST(durations_need_their_units)
{
    int64_t ns = 0;
    assert_int_equal(duration_parse("2h30m", &ns), 0);
    assert_int_equal(ns, 9000000000000);
    assert_int_equal(duration_parse("1.5s", &ns), 0);
    assert_int_equal(ns, 1500000000);
    const char *bad[] = {"", "10", "s", "-1s", "1e3s", "0x10s", "1..5s", "5x", "1h30", "999999w", "nans"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_true(duration_parse(bad[i], &ns) < 0);
}

/* The examples of the DWARF standard's section on LEB128. */
TEST(varints_are_leb128)
{
    SCOPED(buffer_release) Buffer out = {0};
    buffer_varint(&out, 12857);
    assert_memory_equal(out.bytes, "\xb9\x64", 2);
    Cursor cursor = cursor_over("\x80\x7f\xff\x00\x80", 5);
    assert_int_equal(cursor_signed_varint(&cursor), -128);
    assert_int_equal(cursor_signed_varint(&cursor), 127);
    assert_false(cursor.failed);
    assert_int_equal(cursor_varint(&cursor), 0);
    assert_true(cursor.failed);
}

TEST(a_pair_of_varints_reads_the_same_at_every_length_and_at_the_end)
{
    SCOPED(buffer_release) Buffer out = {0};
    for (uint64_t lengths = 0; lengths < 64 * 64 * 8; lengths++) {
        uint64_t first = UINT64_MAX >> lengths % 64 ^ lengths / 4096 % 2, second = UINT64_MAX >> lengths / 64 % 64, got;
        bool always = lengths / 16384, has_second = always || first & 1;
        buffer_clear(&out);
        buffer_varint(&out, first);
        if (has_second)
            buffer_varint(&out, second);
        size_t size = out.size;
        buffer_append(&out, "\x81\x01\x02\xff\xff\xff\x03\x04", lengths / 8192 % 2 * 8);
        Cursor cursor = cursor_over(out.bytes, out.size);
        assert_int_equal(cursor_varint_pair(&cursor, always, &got), first);
        assert_int_equal(got, has_second ? second : 1);
        assert_true(!cursor.failed && cursor.at == out.bytes + size);
    }
}

TEST(an_interner_numbers_keys_in_order_and_finds_them_after_growing)
{
    SCOPED(interner_release) Interner interner = {0};
    for (int round = 0; round < 2; round++)
        for (uint32_t i = 0, id; i < 5000; i++) {
            ShortText key = duration_format(NS_PER_S + 10 * NS_PER_MS * i);
            assert_int_equal(interner_add_string(&interner, key.text, &id), round == 0);
            assert_int_equal(id, i);
            assert_string_equal(interner_key(&interner, id), key.text);
        }
}

TEST(sizes_need_their_units)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {{"512MiB", 536870912}, {"1.5 G", 1610612736}, {"2GB", 2000000000}, {"16k", 16384}};
    uint64_t bytes;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_int_equal(text_parse_bytes(good[i].text, &bytes), 0);
        assert_int_equal(bytes, good[i].bytes);
    }
    static const char *const bad[] = {"", "GiB", "-1G", "1Gx", "1e3M", "99999999999T"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_true(text_parse_bytes(bad[i], &bytes) < 0);
}

static bool is_odd(void *object, UNUSED void *context)
{
    return *(uint32_t *)object % 2;
}

TEST(a_map_agrees_with_an_array_through_random_changes)
{
    static uint32_t keys[300];
    bool is_in[COUNT_OF(keys)] = {0};
    SCOPED(map_release) Map map = MAP_KEYED_BY(uint32_t);
    uint64_t seed = 1;
    for (int step = 1; step < 50000; step++) {
        uint32_t key = next_random(&seed) % COUNT_OF(keys);
        keys[key] = key;
        assert_ptr_equal(map_get(&map, &key), is_in[key] ? &keys[key] : NULL);
        if (is_in[key])
            assert_ptr_equal(map_remove(&map, &key), &keys[key]);
        else
            assert_int_equal(map_put(&map, &keys[key]), 0);
        is_in[key] = !is_in[key];
        if (step % 1000 == 0) {
            map_filter(&map, is_odd, NULL);
            for (size_t i = 1; i < COUNT_OF(keys); i += 2)
                is_in[i] = false;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_keeps_printable_utf8_and_escapes_the_rest),
        cmocka_unit_test(durations_need_their_units),
        cmocka_unit_test(sizes_need_their_units),
        cmocka_unit_test(varints_are_leb128),
        cmocka_unit_test(a_pair_of_varints_reads_the_same_at_every_length_and_at_the_end),
        cmocka_unit_test(an_interner_numbers_keys_in_order_and_finds_them_after_growing),
        cmocka_unit_test(a_map_agrees_with_an_array_through_random_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
