/* One service's functions take neither the room nor the quota of another's names. */
#include "tests/unit/unit.h"

#include "base/clock.h"
#include "process/runtimes/code_cache.h"
#include "process/runtimes/name_quota.h"

#define TEXT_BYTES 92 /* with which a name takes about 220 bytes of the store */

/* The keys of services. */
enum {
    GREEDY = 1,
    MODEST,
    EARLIER,
    LATER,
};

static bool is_granted(NameQuota *quota, uint64_t service, NameOrigin origin, uint64_t hash, uint64_t now_ns)
{
    return name_quota_charge(quota, &(NewName){hash, TEXT_BYTES, origin, service}, now_ns) == QUOTA_GRANTED;
}

TEST(a_month_of_new_names_takes_a_small_part_of_the_store)
{
    NameQuota *quota = name_quota_new(QUOTA_OF_HISTORY);
    uint64_t granted = 0, hash = 0;
    for (uint64_t now_ns = 0; now_ns < 30 * (24 * NS_PER_HOUR); now_ns += 2 * NS_PER_S)
        for (NameOrigin origin = 0; origin < NAME_ORIGIN_COUNT; origin++)
            granted += is_granted(quota, GREEDY, origin, ++hash, now_ns);
    assert_in_range(granted * 220, 50 * MIB, GIB / 8);
    name_quota_free(quota);
}

TEST(generated_functions_use_up_only_their_own_quota)
{
    NameQuota *quota = name_quota_new(QUOTA_OF_HISTORY);
    uint64_t hash = 1;
    while (is_granted(quota, GREEDY, NAME_GENERATED, hash, 0))
        hash++;
    assert_true(name_quota_knows(quota, 1));
    assert_false(name_quota_knows(quota, hash));
    assert_true(is_granted(quota, MODEST, NAME_GENERATED, ++hash, 0));
    for (int i = 0; i < 15000; i++)
        assert_true(is_granted(quota, GREEDY, NAME_FROM_FILE, ++hash, 0));
    assert_true(is_granted(quota, GREEDY, NAME_GENERATED, ++hash, NS_PER_MINUTE));
    name_quota_free(quota);
}

static void add_code(CodeCache *cache, uint64_t key, uint64_t service)
{
    static const uint8_t lines[1000];
    CodeDescription description = {
        .key.key = key, .name = "f", .source = "", .lines = cursor_over(lines, sizeof lines)};
    code_cache_add(cache, &description);
    CachedCode *code = code_cache_use(cache, (CodeKey){.key = key});
    assert_non_null(code);
    code_cache_assign(cache, code, service);
}

static size_t count_kept(CodeCache *cache, uint64_t first_key, uint64_t count)
{
    size_t kept = 0;
    for (uint64_t key = first_key; key < first_key + count; key++)
        kept += code_cache_use(cache, (CodeKey){.key = key}) != NULL;
    return kept;
}

TEST(a_full_cache_evicts_the_unused_code_of_the_largest_service)
{
    CodeCache *cache = code_cache_new(MIB);
    for (uint64_t key = 0; key < 100; key++)
        add_code(cache, key, EARLIER);
    for (uint64_t key = 1000; key < 6000; key++) {
        add_code(cache, key, GREEDY);
        assert_int_equal(count_kept(cache, 1000, 1), 1);
    }
    for (uint64_t key = 100; key < 200; key++)
        add_code(cache, key, LATER);
    assert_int_equal(count_kept(cache, 0, 200), 200);
    assert_in_range(count_kept(cache, 1000, 5000), 300, MIB / 1000 - 200);
    code_cache_free(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_month_of_new_names_takes_a_small_part_of_the_store),
        cmocka_unit_test(generated_functions_use_up_only_their_own_quota),
        cmocka_unit_test(a_full_cache_evicts_the_unused_code_of_the_largest_service),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
