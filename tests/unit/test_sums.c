#include "tests/unit/unit.h"

#include "base/clock.h"
#include "model/profile/path_merge.h"
#include "model/profile/tally.h"
#include "source/budget.h"

TEST(a_tally_agrees_with_a_plain_table_and_holds_more_than_32_bits_of_samples)
{
    enum {
        STACKS = 200,
        LABELS = 3
    };
    SCOPED(tally_release) Tally tally = {0};
    SCOPED(array_release) TallyItems items = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 3; round++) {
        uint64_t samples[STACKS][LABELS] = {0};
        for (uint32_t step = 0; step < 2000; step++) {
            uint32_t stack_count = step / 10 + 1;
            TallyItem item = {next_random(&seed) % stack_count, next_random(&seed) % LABELS, 0,
                              next_random(&seed) % 20 ? next_random(&seed) % 3 : 3000000000u};
            item.value = 7 * item.samples;
            samples[item.stack][item.labels] += item.samples;
            assert_int_equal(tally_reserve(&tally, stack_count), 0);
            assert_int_equal(tally_add_all(&tally, &(TallyItems){&item, 1, 1}), 0);
        }
        assert_int_equal(tally_take(&tally, &items), 0);
        ARRAY_EACH(item, &items) {
            assert_true(item->samples && item->value == 7 * item->samples);
            assert_int_equal(item->samples, EXCHANGE(samples[item->stack][item->labels], 0));
        }
        assert_memory_equal(samples, (uint64_t[STACKS][LABELS]){0}, sizeof samples);
    }
}

TEST(a_path_table_gives_equal_paths_one_number_and_others_the_next)
{
    static uint32_t children[20001][4];
    SCOPED(path_table_release) PathTable table = {0};
    assert_int_equal(path_table_begin(&table), 0);
    uint64_t seed = 2;
    for (uint32_t count = 1, node = 0, id; count < COUNT_OF(children); node = next_random(&seed) % 12 ? id : 0) {
        uint32_t step = next_random(&seed) % 4;
        assert_int_equal(path_table_add(&table, node, step, &id), !children[node][step]);
        if (!children[node][step])
            children[node][step] = count++;
        assert_int_equal(id, children[node][step]);
    }
}

TEST(a_grafted_tree_has_each_of_its_paths_once)
{
    static PathNode tree[5000];
    SCOPED(path_table_release) PathTable table = {0};
    assert_int_equal(path_table_begin(&table), 0);
    uint64_t seed = 3;
    for (int round = 0; round < 3; round++) {
        uint32_t ids[COUNT_OF(tree)] = {0}, id;
        for (uint32_t i = 1; i < COUNT_OF(tree); i++)
            tree[i] = (PathNode){next_random(&seed) % 2 ? i - 1 : next_random(&seed) % i / 8, next_random(&seed) % 3};
        assert_int_equal(path_table_graft(&table, tree, 1, COUNT_OF(tree), ids), 0);
        for (uint32_t i = 1; i < COUNT_OF(tree); i++) {
            assert_int_equal(path_table_add(&table, ids[tree[i].parent], tree[i].step, &id), 0);
            assert_int_equal(id, ids[i]);
        }
    }
}

TEST(a_merged_tree_is_numbered_as_if_its_nodes_were_added_one_by_one)
{
    const uint32_t lines[][3] = {{0}, {1}, {0, 1}, {1, 2, 0}, {2}}, list[] = {0, 1, 1, 2, 0};
    const StepRange ranges[] = {{0, 1}, {1, 1}, {0, 2}, {2, 3}, {2, 1}};
    uint64_t seed = 5;
    for (uint32_t count = 1; count < 100000; count += 1 + count / 3) {
        SCOPED(path_table_release) PathTable table = {0};
        SCOPED(array_release) PathNodes nodes = {0}, merged = {0};
        SCOPED(array_release) IdArray expected = {0}, ids = {0};
        SCOPED(array_release) ARRAY(uint8_t) is_used = {0};
        assert_true(path_table_begin(&table) == 0 && ARRAY_APPEND(&merged, &table.nodes) == 0 &&
                    ARRAY_EXTEND(&nodes, count) == 0 && ARRAY_EXTEND(&expected, count) == 0 &&
                    ARRAY_EXTEND(&ids, count) == 0 && ARRAY_EXTEND(&is_used, count) == 0);
        bool uses_all = count % 2;
        is_used.items[0] = true;
        for (uint32_t i = 1; i < count; i++) {
            PathNode node = nodes.items[i] = (PathNode){next_random(&seed) % 2 ? i - 1 : next_random(&seed) % i / 8,
                                                        next_random(&seed) % COUNT_OF(ranges)};
            if (!(is_used.items[i] = uses_all || (is_used.items[node.parent] && next_random(&seed) % 16)))
                continue;
            uint32_t *path = &expected.items[i];
            *path = expected.items[node.parent];
            for (uint32_t at = 0; at < ranges[node.step].count; at++)
                assert_true(path_table_add(&table, *path, lines[node.step][at], path) >= 0);
        }
        FoldedTree tree = {nodes.items, 1, count, uses_all ? NULL : is_used.items, ranges, list};
        assert_int_equal(path_merge(&tree, &merged, ids.items), 0);
        assert_int_equal(merged.count, table.nodes.count);
        assert_memory_equal(merged.items, table.nodes.items, merged.count * sizeof *merged.items);
        assert_memory_equal(ids.items, expected.items, count * sizeof *ids.items);
    }
}

TEST(adopted_nodes_are_found_again_even_if_some_are_there_twice)
{
    enum {
        COUNT = 3000
    };
    SCOPED(path_table_release) PathTable table = {0};
    PathNode *nodes = calloc(COUNT, sizeof *nodes);
    assert_true(nodes && path_table_begin(&table) == 0);
    for (uint32_t i = 1; i < COUNT; i++)
        nodes[i] = (PathNode){0, i / 2};
    path_table_adopt(&table, &(PathNodes){nodes, COUNT, COUNT});
    for (uint32_t step = 0, id; step < COUNT; step++) {
        assert_int_equal(path_table_add(&table, 0, step, &id), step >= COUNT / 2);
        assert_true(id && table.nodes.items[id].step == step);
    }
}

/* Runs for that long at a cost, in CPUs, that falls with the thinning. Returns the CPUs used on average. */
static double run_at(Budget *budget, double cpus, int seconds)
{
    uint64_t before_ns = budget->sampling.spent_ns;
    for (int i = 0; i < seconds; i++)
        budget_update(budget, budget->checked_ns + NS_PER_S,
                      budget->sampling.spent_ns + (uint64_t)(cpus * NS_PER_S / budget->throttle.thinning), 0);
    return (double)(budget->sampling.spent_ns - before_ns) / NS_PER_S / seconds;
}

TEST(a_budget_allows_a_burst_holds_a_lasting_load_to_its_share_and_recovers)
{
    static const double loads[] = {0.025, 0.05, 0.3};
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        Budget budget = budget_begin(0.02, 99, 0);
        run_at(&budget, loads[i], 3);
        assert_int_equal(budget.throttle.thinning, 1);
        run_at(&budget, loads[i], 600);
        double used = run_at(&budget, loads[i], 3600);
        assert_true(used > 0.01 && used < 0.0205);
        run_at(&budget, 0.002, 30);
        assert_int_equal(budget.throttle.thinning, 1);
    }
}

TEST(a_budget_never_goes_below_a_sample_a_second)
{
    Budget budget = budget_begin(0.001, 19, 0);
    run_at(&budget, 1, 100);
    assert_int_equal(budget.throttle.thinning, 19);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tally_agrees_with_a_plain_table_and_holds_more_than_32_bits_of_samples),
        cmocka_unit_test(a_path_table_gives_equal_paths_one_number_and_others_the_next),
        cmocka_unit_test(a_grafted_tree_has_each_of_its_paths_once),
        cmocka_unit_test(a_merged_tree_is_numbered_as_if_its_nodes_were_added_one_by_one),
        cmocka_unit_test(adopted_nodes_are_found_again_even_if_some_are_there_twice),
        cmocka_unit_test(a_budget_allows_a_burst_holds_a_lasting_load_to_its_share_and_recovers),
        cmocka_unit_test(a_budget_never_goes_below_a_sample_a_second),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
