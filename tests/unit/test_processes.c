#include "tests/unit/unit.h"

#include "base/clock.h"
#include "decode/event_check.h"
#include "decode/proc_maps.h"
#include "process/process_table.h"

static void map(ProcessTable *table, uint32_t pid, uint64_t start, uint64_t end, uint64_t inode)
{
    SCOPED(buffer_release) Buffer bytes = {0};
    MapEvent event = {.header.kind = EVENT_MAP, .pid = pid, .start = start, .end = end, .inode.inode = inode};
    event_append(&bytes, &event, sizeof event, "", 1);
    process_table_apply(table, (const void *)bytes.bytes);
}

static void task(ProcessTable *table, EventKind kind, uint64_t time_ns, uint32_t pid, uint32_t parent_pid)
{
    process_table_apply(table, &(TaskEvent){{sizeof(TaskEvent), kind, time_ns}, pid, pid, parent_pid, 0}.header);
}

static void scan(ProcessTable *table, uint32_t pid, uint64_t began_ns)
{
    char text[] = "1000-2000 r-xp 00000000 08:01 11    /old lib.so\n2000-3000 rw-p 00000000 08:01 12 /data\n"
                  "5000-6000 r-xp 00000000 08:01 15    /new.so\n";
    SCOPED(buffer_release) Buffer maps = {0}, bytes = {0};
    proc_maps_decode(text, pid, began_ns, &maps);
    ScanEvent event = {.header = {.kind = EVENT_SCAN, .time_ns = began_ns + 10}, .began_ns = began_ns, .pid = pid};
    event_append(&bytes, &event, sizeof event, maps.bytes, maps.size);
    assert_true(event_is_valid((const void *)bytes.bytes, bytes.size));
    process_table_apply(table, (const void *)bytes.bytes);
}

static uint64_t inode_at(const ProcessTable *table, uint32_t pid, uint64_t address)
{
    const Mapping *mapping = address_space_find(process_table_get(table, pid)->space, address);
    return mapping ? mapping->inode.inode : 0;
}

TEST(new_mappings_replace_what_they_overlap_and_leave_forks_alone)
{
    SCOPED(process_table_release) ProcessTable table = PROCESS_TABLE_EMPTY;
    uint64_t painted[2][64] = {0}, seed = 3;
    task(&table, EVENT_EXEC, 0, 1, 0);
    for (uint64_t step = 1; step < 3000; step++) {
        if (step % 50 == 1) {
            task(&table, EVENT_FORK, 0, 2, 1);
            memcpy(painted[1], painted[0], sizeof painted[0]);
        }
        uint32_t who = next_random(&seed) % 2, start = next_random(&seed) % 56,
                 end = start + 1 + next_random(&seed) % 8;
        map(&table, who + 1, start, end, step);
        while (start < end)
            painted[who][start++] = step;
        for (uint32_t i = 0; i < 128; i++)
            assert_int_equal(inode_at(&table, i / 64 + 1, i % 64), painted[i / 64][i % 64]);
    }
}

TEST(one_scan_serves_a_process_and_its_forks_without_what_was_mapped_since)
{
    SCOPED(process_table_release) ProcessTable table = PROCESS_TABLE_EMPTY;
    task(&table, EVENT_FORK, 100, 2, 1);
    map(&table, 1, 0x5000, 0x6000, 15);
    scan(&table, 1, 200);
    assert_string_equal(address_space_find(process_table_get(&table, 2)->space, 0x1800)->path, "/old lib.so");
    assert_int_equal(inode_at(&table, 2, 0x2800), 0);
    assert_int_equal(inode_at(&table, 2, 0x5800), 0);
    assert_int_equal(inode_at(&table, 1, 0x5800), 15);
}

TEST(a_scan_that_began_before_the_process_did_is_not_its_scan)
{
    SCOPED(process_table_release) ProcessTable table = PROCESS_TABLE_EMPTY;
    task(&table, EVENT_FORK, 205, 2, 1);
    scan(&table, 2, 200);
    assert_int_equal(inode_at(&table, 2, 0x1800), 0);
}

TEST(a_sample_never_gets_the_mappings_of_another_program)
{
    SCOPED(process_table_release) ProcessTable table = PROCESS_TABLE_EMPTY;
    task(&table, EVENT_EXEC, 100, 1, 0);
    map(&table, 1, 0x1000, 0x2000, 11);
    SampleRecord sample = {.header.time_ns = 99, .pid = 1, .process_start_ns = 50, .exec_id = 1};
    assert_null(process_table_match(&table, &sample));

    sample.header.time_ns = 110;
    sample.exec_id = 2;
    assert_non_null(address_space_find(process_table_match(&table, &sample)->space, 0x1800));
    sample.exec_id = 3; /* an exec whose record was lost */
    assert_null(address_space_find(process_table_match(&table, &sample)->space, 0x1800));
}

TEST(a_doubted_process_keeps_its_mappings_until_a_scan_replaces_them)
{
    SCOPED(process_table_release) ProcessTable table = PROCESS_TABLE_EMPTY;
    map(&table, 1, 0x8000, 0x9000, 18);
    scan(&table, 1, 200);
    map(&table, 1, 0x5800, 0x7000, 16);
    for (uint64_t second = 10; second <= 1000; second *= 10) {
        process_doubt(process_table_get(&table, 1), second * NS_PER_S);
        assert_int_not_equal(process_table_get(&table, 1)->space->origin->state, ORIGIN_SCANNED);
        assert_true(inode_at(&table, 1, 0x1800) == 11 && inode_at(&table, 1, 0x57ff) == 15 &&
                    inode_at(&table, 1, 0x5800) == 16 && inode_at(&table, 1, 0x8800) == 18);
    }
    scan(&table, 1, 1001 * NS_PER_S);
    assert_true(inode_at(&table, 1, 0x5800) == 15 && inode_at(&table, 1, 0x8800) == 0);
}

TEST(mappings_that_pile_up_are_bounded_and_the_latest_stay_known)
{
    SCOPED(process_table_release) ProcessTable table = PROCESS_TABLE_EMPTY;
    task(&table, EVENT_EXEC, 0, 1, 0);
    for (uint64_t step = 1; step < 5 * ADDRESS_SPACE_MAX_GROWTH; step++) {
        map(&table, 1, step * 0x1000, (step + 1) * 0x1000, step);
        uint64_t earlier = step - MINIMUM(step - 1, ADDRESS_SPACE_MAX_GROWTH);
        assert_true(inode_at(&table, 1, step * 0x1000) == step && inode_at(&table, 1, earlier * 0x1000) == earlier);
        const AddressSpace *space = process_table_get(&table, 1)->space;
        assert_true(space->regions.count + (space->origin ? space->origin->regions.count : 0) <=
                    2 * ADDRESS_SPACE_MAX_GROWTH);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_mappings_replace_what_they_overlap_and_leave_forks_alone),
        cmocka_unit_test(one_scan_serves_a_process_and_its_forks_without_what_was_mapped_since),
        cmocka_unit_test(a_scan_that_began_before_the_process_did_is_not_its_scan),
        cmocka_unit_test(a_sample_never_gets_the_mappings_of_another_program),
        cmocka_unit_test(a_doubted_process_keeps_its_mappings_until_a_scan_replaces_them),
        cmocka_unit_test(mappings_that_pile_up_are_bounded_and_the_latest_stay_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
