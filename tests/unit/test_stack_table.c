#include "tests/unit/unit.h"

#include "process/stack_table.h"

/* Notes, for each record that is finished, its number and how many frames its stack had by then. */
typedef struct Catcher {
    StackTable table;
    uint64_t numbers[8];
    size_t frame_counts[8];
    size_t count;
} Catcher;

typedef struct TestRecord {
    uint64_t number, stack_id;
} TestRecord;

static void finish(void *owner, const void *bytes)
{
    static Stack stack;
    Catcher *catcher = owner;
    const TestRecord *record = bytes;
    const StackEntry *entry = stack_table_get(&catcher->table, record->stack_id);
    stack.count = 0;
    if (entry)
        stack_entry_copy(entry, &stack);
    size_t at = catcher->count++ % COUNT_OF(catcher->numbers);
    catcher->numbers[at] = record->number;
    catcher->frame_counts[at] = stack.count;
}

static void open_stack(Catcher *catcher, uint64_t id, uint64_t until_ns)
{
    SampleRecord record = {.stack_id = id, .until_ns = until_ns};
    assert_non_null(stack_table_open(&catcher->table, &record, STACK_ENTRY_FRAMES));
}

static void fill_stack(Catcher *catcher, uint64_t id, CodeFile *file, size_t frames)
{
    static Stack stack;
    stack.count = 0;
    while (stack.count < frames)
        stack_push(&stack, file, 1);
    stack_table_fill_frames(&catcher->table, id, &stack);
}

static void submit(Catcher *catcher, TestRecord record, uint64_t since_ns)
{
    stack_table_submit(&catcher->table, (References){{0, record.stack_id}, since_ns}, &record, sizeof record);
}

TEST(a_record_waits_for_its_own_stack_only_and_holds_back_its_time)
{
    CodeFile file = {0};
    Catcher catcher = {.table = stack_table_make(finish, &catcher)};
    open_stack(&catcher, 1, 0);
    open_stack(&catcher, 2, 0);
    submit(&catcher, (TestRecord){10, 1}, 100);
    submit(&catcher, (TestRecord){20, 2}, 200);
    submit(&catcher, (TestRecord){30, 99}, 50);
    assert_int_equal(catcher.count, 1);
    assert_int_equal(catcher.table.held_since_ns, 100);

    fill_stack(&catcher, 1, &file, 3);
    stack_table_retry(&catcher.table);
    assert_int_equal(catcher.table.held_since_ns, 200);
    fill_stack(&catcher, 2, &file, 5);
    stack_table_retry(&catcher.table);
    assert_int_equal(catcher.table.held_since_ns, UINT64_MAX);
    assert_memory_equal(catcher.numbers, ((uint64_t[]){30, 10, 20}), 3 * sizeof(uint64_t));
    assert_memory_equal(catcher.frame_counts, ((size_t[]){0, 3, 5}), 3 * sizeof(size_t));
    stack_table_release(&catcher.table);
}

TEST(past_the_limit_a_record_is_finished_without_its_stack)
{
    Catcher catcher = {.table = stack_table_make(finish, &catcher)};
    open_stack(&catcher, 1, 0);
    for (uint64_t number = 0; number <= 100000; number++)
        submit(&catcher, (TestRecord){number, 1}, UINT64_MAX);
    assert_int_equal(catcher.count, 1);
    assert_int_equal(catcher.numbers[0], 100000);
    stack_table_release(&catcher.table);
}

TEST(a_stack_holds_its_files_until_it_is_swept)
{
    CodeFile file = {0};
    Catcher catcher = {.table = stack_table_make(finish, &catcher)};
    open_stack(&catcher, 1, 1000);
    fill_stack(&catcher, 1, &file, 4);
    assert_null(stack_table_open(&catcher.table, &(SampleRecord){.stack_id = 1}, STACK_ENTRY_FRAMES));
    stack_table_sweep(&catcher.table, 1000);
    assert_int_equal(file.references, 4);
    stack_table_sweep(&catcher.table, 1001);
    assert_int_equal(file.references, 0);
    assert_int_equal(catcher.table.bytes, 0);
    stack_table_release(&catcher.table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_waits_for_its_own_stack_only_and_holds_back_its_time),
        cmocka_unit_test(past_the_limit_a_record_is_finished_without_its_stack),
        cmocka_unit_test(a_stack_holds_its_files_until_it_is_swept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
