#include "tests/unit/unit.h"

#include <stdio.h>

#include "base/clock.h"
#include "model/folding.h"
#include "model/window/label_budget.h"

typedef struct Who {
    const char *service, *cgroup, *thread, *waker; /* each may have a %d for the number */
    int number;
    uint32_t pid;
} Who;

static void add_label(Buffer *labels, const char *name, const char *pattern, int number)
{
    const char *hole = pattern ? strstr(pattern, "%d") : NULL;
    char value[64];
    if (hole)
        snprintf(value, sizeof value, "%.*s%d", (int)(hole - pattern), pattern, number);
    labels_add(labels, name, hole ? value : pattern ?: "");
}

static void add(Window *window, Who who, uint64_t value)
{
    static CodeFile file;
    static Stack stack;
    if (!stack.count)
        stack_push(&stack, &file, 1);
    SCOPED(buffer_release) Buffer labels = {0};
    add_label(&labels, LABEL_SERVICE, who.service, who.number);
    add_label(&labels, "cgroup", who.cgroup, who.number);
    add_label(&labels, "thread", who.thread, who.number);
    add_label(&labels, LABEL_WAKER, who.waker, who.number);
    Sample sample = {&profile_type_wakeups, .value = value, .process.pid = who.pid, .labels = labels_in(&labels),
                     .stack = &stack};
    assert_int_equal(window_add(window, &sample), 0);
}

static Labels labels_of(const Window *window, const WindowEntry *entry)
{
    return (Labels){interner_key(&window->label_sets, entry->key.labels),
                    interner_key_size(&window->label_sets, entry->key.labels)};
}

static uint64_t total_with(const Window *window, const char *name, const char *value)
{
    uint64_t total = 0;
    ARRAY_EACH(entry, &window->entries)
        if (string_equal(labels_get(labels_of(window, entry), name), value))
            total += entry->value;
    return total;
}

static Window *budgeted(LabelBudget *budget, Window *window, uint64_t now_ns)
{
    Window *snapshot = NULL;
    assert_int_equal(window_snapshot(window, true, &snapshot), 0);
    assert_int_equal(label_budget_apply(budget, snapshot, now_ns), 0);
    return snapshot;
}

TEST(a_crowd_in_an_open_window_costs_only_its_own_service_detail)
{
    AUTO(window_free) Window *window = window_new();
    for (int i = 0; i < WINDOW_MAX_SERVICE_LABEL_SETS + 30; i++)
        add(window, (Who){"crowd", .thread = "pool-%d", .number = i}, 1);
    add(window, (Who){"quiet", .thread = "main"}, 5);
    assert_int_equal(total_with(window, LABEL_SERVICE, "crowd"), WINDOW_MAX_SERVICE_LABEL_SETS + 30);
    assert_int_equal(total_with(window, "thread", "other"), 30);
    assert_int_equal(total_with(window, "thread", "main"), 5);
}

TEST(past_its_share_a_service_keeps_its_total_and_its_heaviest_threads)
{
    SCOPED(label_budget_release) LabelBudget budget = {0};
    AUTO(window_free) Window *window = window_new();
    for (int i = 0; i < 5000; i++)
        add(window, (Who){"crowd", "/crowd", "pool-%d", .number = i}, i == 4999 ? 100 : 1);
    add(window, (Who){"quiet", "/quiet", .thread = "main"}, 1);

    AUTO(window_free) Window *snapshot = budgeted(&budget, window, NS_PER_HOUR);
    assert_int_equal(total_with(snapshot, "cgroup", "/crowd"), 5099);
    assert_int_equal(total_with(snapshot, "thread", "pool-4999"), 100);
    assert_int_equal(total_with(snapshot, "thread", "main"), 1);
    assert_int_equal(total_with(snapshot, "thread", "other"), 4000);
    assert_int_equal(total_with(snapshot, LABEL_FOLDED, ",thread,"), 4000);
}

/* Returns the distinct series that two hours add, if each window has a hundred new ones beside a steady service. */
static size_t count_series_after_churn(Who churning, bool has_new_pids)
{
    SCOPED(label_budget_release) LabelBudget budget = {0};
    SCOPED(interner_release) Interner all = {0};
    for (int step = 0; step < 720; step++) {
        AUTO(window_free) Window *window = window_new();
        for (int i = 0; i < 100; i++) {
            churning.number++;
            churning.pid = has_new_pids ? (uint32_t)churning.number : 1;
            add(window, churning, 10);
        }
        add(window, (Who){"late%d", "/other/late", "main", "timer", step / 100, 7}, 1);
        AUTO(window_free) Window *snapshot = budgeted(&budget, window, (uint64_t)(step + 1) * 10 * NS_PER_S);
        assert_int_equal(total_with(snapshot, "cgroup", "/other/late"), 1);
        ARRAY_EACH(entry, &snapshot->entries) {
            Labels labels = labels_of(snapshot, entry);
            if (string_equal(labels_get(labels, "cgroup"), "/other/late"))
                assert_string_equal(labels_get(labels, LABEL_FOLDED), "");
            SCOPED(buffer_release) Buffer key = {0};
            buffer_append(&key, labels.bytes, labels.size);
            buffer_append(&key, &entry->key.pid, sizeof entry->key.pid);
            assert_true(interner_add(&all, key.bytes, key.size, &(uint32_t){0}) >= 0);
        }
    }
    return all.count;
}

TEST(new_names_of_any_kind_come_no_faster_than_the_share_and_spare_other_services)
{
    const size_t in_two_hours = 7200 / 10;
    assert_in_range(count_series_after_churn((Who){"app", "/a/app", .thread = "job-%d"}, false), 2000,
                    2020 + in_two_hours);
    assert_in_range(count_series_after_churn((Who){"app", "/a/run-%d", .thread = "main"}, false), 2000,
                    2020 + in_two_hours);
    assert_in_range(count_series_after_churn((Who){"test-%d", "/a/ci", .thread = "main"}, false), 4000,
                    4800 + in_two_hours);
    assert_in_range(count_series_after_churn((Who){"app", "/a/app", "main", .waker = "req-%d"}, false), 100, 125);
    assert_in_range(count_series_after_churn((Who){"app", "/a/app", .thread = "main"}, true), 2000, 2020 + 7200 / 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crowd_in_an_open_window_costs_only_its_own_service_detail),
        cmocka_unit_test(past_its_share_a_service_keeps_its_total_and_its_heaviest_threads),
        cmocka_unit_test(new_names_of_any_kind_come_no_faster_than_the_share_and_spare_other_services),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
