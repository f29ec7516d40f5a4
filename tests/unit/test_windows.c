#include "tests/unit/unit.h"

#include <stdio.h>

#include "base/clock.h"
#include "model/window/window_queue.h"
#include "store/format/chunk.h"

static void assert_window(const WindowQueue *queue, size_t index, int64_t start_s, int64_t end_s)
{
    AUTO(window_free) Window *snapshot = NULL;
    assert_int_equal(window_queue_snapshot(queue, &queue->windows.items[index], false, &snapshot), 0);
    assert_int_equal(snapshot->start_ns / NS_PER_S, start_s);
    assert_int_equal(snapshot->end_ns / NS_PER_S, end_s);
}

TEST(windows_end_on_round_times_and_at_steps_of_the_clock)
{
    SCOPED(window_queue_release) WindowQueue queue = {.length_ns = 10 * NS_PER_S};
    window_queue_advance(&queue, 100 * NS_PER_S, &(Progress){.wall_ns = 1003 * NS_PER_S});
    window_queue_advance(&queue, 109 * NS_PER_S, &(Progress){.wall_ns = 1012 * NS_PER_S});
    window_queue_advance(&queue, 111 * NS_PER_S, &(Progress){.wall_ns = 505 * NS_PER_S});
    window_queue_advance(&queue, 118 * NS_PER_S, &(Progress){.wall_ns = 512 * NS_PER_S});
    assert_int_equal(queue.windows.count, 4);
    assert_window(&queue, 0, 1003, 1010);
    assert_window(&queue, 1, 1010, 1014);
    assert_window(&queue, 2, 505, 510);
    assert_window(&queue, 3, 510, 512);
    assert_ptr_equal(window_queue_at(&queue, 110 * NS_PER_S), queue.windows.items[1].window);
}

TEST(chunks_have_the_documented_bytes)
{
    SCOPED(buffer_release) Buffer out = {0};
    TallyItem entries[] = {{.stack = 3, .value = 50, .samples = 1}, {.stack = 70, .value = 100, .samples = 2}};
    chunk_encode(entries, 2, &out);
    entries[1].value = 101;
    chunk_encode(entries, 2, &out);
    const uint8_t expected[] = {50, 6, 0x87, 1, 2, /* and with values */ 0, 6, 50, 0x87, 1, 2, 101};
    assert_int_equal(out.size, sizeof expected);
    assert_memory_equal(out.bytes, expected, sizeof expected);

    ChunkReader reader = chunk_reader(cursor_over(expected + 5, 7));
    TallyItem entry = {0};
    assert_true(chunk_next(&reader, &entry) && chunk_next(&reader, &entry));
    assert_true(entry.stack == 70 && entry.value == 101 && entry.samples == 2);
}

TEST(nodes_of_every_length_are_found_where_they_were_written)
{
    SCOPED(buffer_release) Buffer out = {0};
    static uint32_t written[5000], found[COUNT_OF(written) * 2 * VARINT_MAX_BYTES];
    uint64_t seed = 4;
    for (uint32_t i = 0, id = 1u << 30; i < COUNT_OF(written); i++, id++) {
        uint32_t back = next_random(&seed) % 2 ? 1 : 1 + next_random(&seed) % (1u << next_random(&seed) % 30);
        written[i] = (uint32_t)out.size;
        stack_node_encode(id, (PathNode){id - back, next_random(&seed) % (1u << next_random(&seed) % 31)}, &out);
    }
    assert_int_equal(stack_nodes_find(cursor_over(out.bytes, out.size), found), COUNT_OF(written));
    assert_memory_equal(found, written, sizeof written);
    for (size_t count = 0; count < 200; count++) {
        assert_int_equal(stack_nodes_find(cursor_over(out.bytes, written[count]), found), count);
        assert_memory_equal(found, written, count * sizeof *written);
    }
}

TEST(in_any_bytes_nodes_are_found_as_far_as_they_can_be_decoded)
{
    uint64_t seed = 6;
    for (int round = 0; round < 20000; round++) {
        uint8_t bytes[200];
        uint32_t found[sizeof bytes + STACK_STARTS_SPARE], size = next_random(&seed) % sizeof bytes;
        uint32_t long_ones = next_random(&seed) % 9, odd_ones = next_random(&seed) % 9;
        for (uint32_t i = 0; i < size; i++)
            bytes[i] = (next_random(&seed) % 8 < long_ones) << 7 | (next_random(&seed) & 0x7e) |
                       (next_random(&seed) % 8 < odd_ones);
        Cursor cursor = cursor_over(bytes, size);
        size_t count = stack_nodes_find(cursor, found), decoded = 0;
        for (; cursor_has_more(&cursor); decoded++) {
            assert_true(decoded < count && found[decoded] == cursor.at - bytes);
            if (cursor_varint(&cursor) & 1)
                cursor_varint(&cursor);
        }
        assert_true(cursor.failed ? count <= size : count == decoded);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(windows_end_on_round_times_and_at_steps_of_the_clock),
        cmocka_unit_test(chunks_have_the_documented_bytes),
        cmocka_unit_test(nodes_of_every_length_are_found_where_they_were_written),
        cmocka_unit_test(in_any_bytes_nodes_are_found_as_far_as_they_can_be_decoded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
