/* The arithmetic of wakeups and waits: what is drawn, how it is scaled, and which window gets it. */
#include <math.h>

#include "tests/unit/unit.h"

#include "base/clock.h"
#include "bpf/draw.h"
#include "model/window/window_queue.h"
#include "source/budget.h"
#include "source/sched/pacer.h"

static uint64_t seed = 1;

static __u32 random_word(void)
{
    return next_random(&seed) << 1 ^ next_random(&seed);
}

TEST(short_waits_in_step_with_the_strata_get_their_share_and_the_total_is_within_one)
{
    const uint64_t long_ns = 50 * NS_PER_MS, waits_ns[] = {NS_PER_MS, 4 * NS_PER_MS, 45 * NS_PER_MS};
    uint64_t weights_ns[3] = {0}, all_ns = 0, weighed_ns = 0;
    Strata strata = {0};
    for (size_t i = 0; i < 300000; i++) {
        uint64_t weight_ns = draw_wait(&strata, waits_ns[i % 3], long_ns, random_word);
        weights_ns[i % 3] += weight_ns;
        all_ns += waits_ns[i % 3];
        weighed_ns += weight_ns;
        assert_in_range(weighed_ns + 2 * long_ns, all_ns + long_ns * 99 / 100, all_ns + long_ns * 301 / 100);
    }
    for (size_t i = 0; i < 3; i++)
        assert_true(fabs((double)weights_ns[i] / (double)(100000 * waits_ns[i]) - 1) < 0.07);
    assert_int_equal(draw_wait(&strata, long_ns, long_ns, random_word), long_ns);
}

TEST(threads_that_wait_once_and_briefly_add_up_too)
{
    uint64_t weighed_ns = 0;
    for (int i = 0; i < 100000; i++)
        weighed_ns += draw_wait(&(Strata){0}, 5 * NS_PER_MS, 50 * NS_PER_MS, random_word);
    assert_in_range(weighed_ns, 485 * NS_PER_S, 515 * NS_PER_S);
}

/* The stacks a second that so many threads at that rate are expected to take in the last of 30 seconds. */
static double stacks_taken(double threads, uint64_t hz)
{
    Pacer pacer = pacer_begin(19, 2, 0);
    Pace pace = {0};
    SchedControl control;
    double taken = 0, before = 0;
    for (uint64_t second = 0; second < 30; second++) {
        pacer_steer(&pacer, &control);
        before = taken;
        for (uint64_t i = 0; i < hz; i++)
            taken += threads / draw_one_in(&pace, second * NS_PER_S + i * NS_PER_S / hz, control.allowance,
                                           control.busy_allowance);
        pacer_update(&pacer, (second + 1) * NS_PER_S, &(SchedTotals){.sampled_wakeups = (uint64_t)taken}, 1);
    }
    return taken - before;
}

TEST(few_wakeups_all_get_a_stack_and_many_keep_to_the_budget)
{
    assert_true(stacks_taken(1, 100) == 100 && stacks_taken(150, 1) == 150);
    assert_in_range(stacks_taken(1, 100000), 15, 20);
    assert_in_range(stacks_taken(50, 100), 90, 210);
    assert_in_range(stacks_taken(20000, 1), 70, 210);
}

static void add(WindowQueue *queue, Sample sample, uint32_t offset)
{
    static CodeFile file;
    static Stack stack;
    stack.count = 0;
    stack_push(&stack, &file, offset);
    sample.type = &profile_type_wakeups;
    sample.stack = &stack;
    sample.labels = (Labels){"", 0};
    assert_int_equal(window_queue_add(queue, &sample), 0);
}

static void expect_values(const WindowQueue *queue, size_t index, const uint64_t *values, size_t count)
{
    AUTO(window_free) Window *snapshot = NULL;
    assert_int_equal(window_queue_snapshot(queue, &queue->windows.items[index], false, &snapshot), 0);
    assert_int_equal(snapshot->entries.count, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(snapshot->entries.items[i].value, values[i]);
}

TEST(a_remainder_goes_to_the_stacks_that_stand_for_others_or_stays_where_there_are_none)
{
    SCOPED(window_queue_release) WindowQueue queue = {.length_ns = NS_PER_S};
    window_queue_advance(&queue, 0, &(Progress){0});
    add(&queue, (Sample){.value = 1, .process.pid = 1}, 1);
    add(&queue, (Sample){.value = 1, .others = 10, .process.pid = 1}, 2);
    add(&queue, (Sample){.value = 1, .others = 20, .process.pid = 1}, 3);
    add(&queue, (Sample){.value = 100, .is_remainder = true, .process.pid = 1}, 0);
    add(&queue, (Sample){.value = 7, .is_remainder = true, .process.pid = 2}, 0);
    add(&queue, (Sample){.value = 1, .process.pid = 3}, 1);
    add(&queue, (Sample){.value = 4, .is_remainder = true, .process.pid = 3}, 0);
    expect_values(&queue, 0, (uint64_t[]){1, 34, 68, 7, 5}, 5);
}

TEST(samples_that_have_only_a_weight_share_a_total_and_without_one_are_nothing)
{
    SCOPED(window_queue_release) WindowQueue queue = {.length_ns = NS_PER_S};
    window_queue_advance(&queue, 0, &(Progress){0});
    add(&queue, (Sample){.others = 30, .process.pid = 1}, 1);
    add(&queue, (Sample){.others = 10, .process.pid = 1}, 2);
    add(&queue, (Sample){.value = 1000, .is_remainder = true, .process.pid = 1}, 0);
    add(&queue, (Sample){.others = 10, .process.pid = 2}, 1);
    expect_values(&queue, 0, (uint64_t[]){750, 250}, 2);
}

TEST(only_the_windows_in_which_switches_were_sampled_say_so)
{
    SCOPED(window_queue_release) WindowQueue queue = {.length_ns = NS_PER_S};
    for (int64_t time_ms = 0; time_ms <= 3500; time_ms += 250) {
        WindowFlags flags = time_ms >= 1500 && time_ms < 2500 ? WINDOW_SAMPLED_SWITCHES : 0;
        window_queue_advance(&queue, time_ms * NS_PER_MS, &(Progress){time_ms * NS_PER_MS, .flags = flags});
    }
    const WindowFlags expected[] = {0, WINDOW_SAMPLED_SWITCHES, WINDOW_SAMPLED_SWITCHES, 0};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        AUTO(window_free) Window *snapshot = NULL;
        assert_int_equal(window_queue_snapshot(&queue, &queue.windows.items[i], false, &snapshot), 0);
        assert_int_equal(snapshot->flags, expected[i]);
    }
}

TEST(a_wait_is_shared_by_the_windows_that_it_passed_through)
{
    SCOPED(window_queue_release) WindowQueue queue = {.length_ns = NS_PER_S};
    window_queue_advance(&queue, 0, &(Progress){0});
    add(&queue, (Sample){.since_ns = 750 * NS_PER_MS, .time_ns = 2500 * NS_PER_MS, .value = 1750}, 1);
    const uint64_t parts[] = {250, 1000, 500};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        expect_values(&queue, i, &parts[i], 1);
}

TEST(what_has_not_been_flushed_is_stored_as_a_pause)
{
    SCOPED(window_queue_release) WindowQueue queue = {.length_ns = 10 * NS_PER_S};
    const SourceSet wakeups = SOURCE_BIT(SOURCE_WAKEUPS), paused[] = {0, wakeups, wakeups, 0, 0, 0};
    for (int64_t second = 0; second < 6; second++)
        window_queue_advance(&queue, second * NS_PER_S,
                             &(Progress){(100 + second) * NS_PER_S, 4 * NS_PER_S, wakeups, paused[second], false, 0});
    AUTO(window_free) Window *snapshot = NULL;
    assert_int_equal(window_queue_snapshot(&queue, queue.windows.items, false, &snapshot), 0);
    assert_int_equal(snapshot->source_pauses.count, 2);
    assert_memory_equal(&snapshot->source_pauses.items[0].range, (&(TimeRange){101 * NS_PER_S, 103 * NS_PER_S}),
                        sizeof(TimeRange));
    assert_memory_equal(&snapshot->source_pauses.items[1].range, (&(TimeRange){104 * NS_PER_S, 105 * NS_PER_S + 1}),
                        sizeof(TimeRange));
}

static void tick(WindowQueue *queue, int64_t time_ms, int64_t complete_ms)
{
    Progress progress = {time_ms * NS_PER_MS, complete_ms * NS_PER_MS, SOURCE_BIT(SOURCE_WAKEUPS), 0, false, 0};
    window_queue_advance(queue, time_ms * NS_PER_MS, &progress);
}

static void expect_pause_ms(const WindowQueue *queue, size_t index, int64_t expected_ms)
{
    AUTO(window_free) Window *snapshot = NULL;
    assert_int_equal(window_queue_snapshot(queue, &queue->windows.items[index], false, &snapshot), 0);
    int64_t pause_ns = 0;
    ARRAY_EACH(pause, &snapshot->source_pauses)
        pause_ns += pause->range.end_ns - pause->range.start_ns;
    assert_int_equal(pause_ns / NS_PER_MS, expected_ms);
}

TEST(a_window_holds_no_wakeups_from_its_gap_and_none_move_on_to_the_next)
{
    SCOPED(window_queue_release) WindowQueue queue = {.length_ns = NS_PER_S};
    tick(&queue, 0, 0);
    add(&queue, (Sample){.time_ns = 100 * NS_PER_MS, .value = 1}, 1);
    tick(&queue, 400, 400);
    add(&queue, (Sample){.time_ns = 300 * NS_PER_MS, .value = 10}, 1);
    add(&queue, (Sample){.time_ns = 600 * NS_PER_MS, .value = 100}, 1);
    add(&queue, (Sample){.time_ns = 700 * NS_PER_MS, .value = 100}, 2);
    tick(&queue, 1500, 400);
    expect_values(&queue, 0, (uint64_t[]){11}, 1);
    expect_pause_ms(&queue, 0, 600);

    window_queue_pop(&queue);
    add(&queue, (Sample){.time_ns = 900 * NS_PER_MS, .value = 1000}, 1);
    add(&queue, (Sample){.since_ns = 500 * NS_PER_MS, .time_ns = 1500 * NS_PER_MS, .value = 50}, 1);
    tick(&queue, 1600, 1600);
    expect_values(&queue, 0, (uint64_t[]){25}, 1);
    expect_pause_ms(&queue, 0, 0);
}

TEST(an_outage_voids_the_windows_that_it_touches_and_its_losses_are_spread_over_them)
{
    SCOPED(window_queue_release) WindowQueue queue = {.length_ns = NS_PER_S};
    tick(&queue, 0, 0);
    for (int64_t time_ms = 100; time_ms < 2000; time_ms += 1000)
        add(&queue, (Sample){.time_ns = time_ms * NS_PER_MS, .value = 7}, 1);
    window_queue_add_loss(&queue, SOURCE_WAKEUPS, LOSS_RING_FULL, 200, 1500 * NS_PER_MS, 3500 * NS_PER_MS);
    assert_int_equal(window_queue_add_outage(&queue, SOURCE_WAKEUPS, 1500 * NS_PER_MS, 3500 * NS_PER_MS), 0);
    add(&queue, (Sample){.time_ns = 3700 * NS_PER_MS, .value = 9}, 1);
    tick(&queue, 4000, 4000);

    const int64_t pauses_ms[] = {0, 1000, 1000, 500, 0};
    const uint64_t lost[] = {0, 50, 100, 50, 0}, values[] = {7, 0, 0, 0, 9};
    for (size_t i = 0; i < COUNT_OF(lost); i++) {
        expect_pause_ms(&queue, i, pauses_ms[i]);
        expect_values(&queue, i, &values[i], values[i] > 0);
        assert_int_equal(queue.windows.items[i].window->lost[SOURCE_WAKEUPS][LOSS_RING_FULL], lost[i]);
    }
}

TEST(the_time_that_a_long_stall_leaves_between_windows_adds_to_neither)
{
    SCOPED(window_queue_release) WindowQueue queue = {.length_ns = NS_PER_S};
    tick(&queue, 0, 0);
    tick(&queue, 100000, 0);
    add(&queue, (Sample){.time_ns = 50 * NS_PER_S, .value = 5000}, 1);
    add(&queue, (Sample){.since_ns = 500 * NS_PER_MS, .time_ns = 100500 * NS_PER_MS, .value = 1000}, 1);
    tick(&queue, 100600, 100600);
    expect_values(&queue, 0, (uint64_t[]){5}, 1);
    expect_values(&queue, 1, (uint64_t[]){5}, 1);
}

/* Shares of one CPU. The hooks cost a seventh while they sample. */
typedef struct BudgetRun {
    double sampled, hooked, share_sampling_switches;
    int changes;
} BudgetRun;

static BudgetRun run_budget(double sampling, double hooks)
{
    BudgetRun run = {0};
    Budget budget = budget_begin(0.02, 99, 0);
    const int seconds = 36000;
    for (int second = 1; second <= seconds; second++) {
        bool was_sampling = budget.throttle.samples_switches;
        run.sampled += sampling / budget.throttle.thinning;
        run.hooked += was_sampling ? hooks / 7 : hooks;
        budget_update(&budget, second * NS_PER_S, (uint64_t)(run.sampled * NS_PER_S),
                      (uint64_t)(run.hooked * NS_PER_S));
        run.share_sampling_switches += (double)was_sampling / seconds;
        run.changes += was_sampling != budget.throttle.samples_switches;
    }
    run.sampled /= seconds;
    run.hooked /= seconds;
    return run;
}

TEST(every_switch_is_watched_only_while_that_is_cheap_and_the_mode_does_not_flap)
{
    assert_int_equal(run_budget(0.002, 0.0029).changes, 0);
    static const double too_dear[] = {0.0031, 0.015, 0.2};
    for (size_t i = 0; i < COUNT_OF(too_dear); i++) {
        BudgetRun run = run_budget(0.002, too_dear[i]);
        assert_int_equal(run.changes, 1);
        assert_true(run.share_sampling_switches > 0.9);
    }
}

TEST(every_switch_is_watched_again_within_a_minute_of_calm)
{
    Budget budget = budget_begin(0.02, 19, 0);
    budget_update(&budget, NS_PER_S, 0, NS_PER_S);
    int second = 1;
    for (; budget.throttle.samples_switches; second++)
        budget_update(&budget, (second + 1) * NS_PER_S, 0, NS_PER_S);
    assert_in_range(second, 30, 60);
}

TEST(sampling_keeps_to_what_the_hooks_leave_and_always_has_half)
{
    BudgetRun calm = run_budget(0.1, 0.002), busy = run_budget(0.1, 0.5);
    assert_true(calm.sampled + calm.hooked < 0.0205 && calm.sampled > 0.01);
    assert_true(busy.sampled < 0.0105 && busy.sampled > 0.005);
    assert_true(run_budget(0.002, 0.5).sampled > 0.00199);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_waits_in_step_with_the_strata_get_their_share_and_the_total_is_within_one),
        cmocka_unit_test(threads_that_wait_once_and_briefly_add_up_too),
        cmocka_unit_test(few_wakeups_all_get_a_stack_and_many_keep_to_the_budget),
        cmocka_unit_test(a_remainder_goes_to_the_stacks_that_stand_for_others_or_stays_where_there_are_none),
        cmocka_unit_test(samples_that_have_only_a_weight_share_a_total_and_without_one_are_nothing),
        cmocka_unit_test(only_the_windows_in_which_switches_were_sampled_say_so),
        cmocka_unit_test(a_wait_is_shared_by_the_windows_that_it_passed_through),
        cmocka_unit_test(what_has_not_been_flushed_is_stored_as_a_pause),
        cmocka_unit_test(a_window_holds_no_wakeups_from_its_gap_and_none_move_on_to_the_next),
        cmocka_unit_test(an_outage_voids_the_windows_that_it_touches_and_its_losses_are_spread_over_them),
        cmocka_unit_test(the_time_that_a_long_stall_leaves_between_windows_adds_to_neither),
        cmocka_unit_test(every_switch_is_watched_only_while_that_is_cheap_and_the_mode_does_not_flap),
        cmocka_unit_test(every_switch_is_watched_again_within_a_minute_of_calm),
        cmocka_unit_test(sampling_keeps_to_what_the_hooks_leave_and_always_has_half),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
