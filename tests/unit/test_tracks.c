#include "tests/unit/unit.h"

#include <stdio.h>

#include "base/clock.h"
#include "decode/heap.h"
#include "decode/ros.h"

#define CALLBACK 0xca11
#define NODE 0x100
#define HANDLE 0x200

typedef struct Delivered {
    Span span;
    char names[128]; /* node, name and instance */
} Delivered;

typedef struct Catcher {
    Sink sink;
    ARRAY(Delivered) spans;
    ARRAY(HeapChange) changes;
    ARRAY(Point) points;
    uint64_t lost[LOSS_COUNT];
    size_t budget;
    RosProcess *process;
    Heap *heap;
} Catcher;

static Catcher caught;

static void add_span(UNUSED Sink *sink, Track *track, const Span *span)
{
    Delivered delivered = {*span, ""};
    snprintf(delivered.names, sizeof delivered.names, "%s|%s|%s", labels_get(track->labels, LABEL_SPAN_NODE),
             labels_get(track->labels, LABEL_SPAN_NAME), labels_get(track->labels, LABEL_INSTANCE));
    assert_int_equal(ARRAY_PUSH(&caught.spans, delivered), 0);
}

static void add_heap_change(UNUSED Sink *sink, UNUSED Track *track, const HeapChange *change)
{
    assert_int_equal(ARRAY_PUSH(&caught.changes, *change), 0);
}

static void add_points(UNUSED Sink *sink, UNUSED const Counter *counter, const Point *points, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_int_equal(ARRAY_PUSH(&caught.points, points[i]), 0);
}

static void lose(UNUSED Sink *sink, UNUSED SourceId source, Loss loss, uint64_t count)
{
    caught.lost[loss] += count;
}

static int set_up(UNUSED void **state)
{
    caught =
        (Catcher){{.add_points = add_points, .add_span = add_span, .add_heap_change = add_heap_change, .lose = lose},
                  .budget = 64 * MIB};
    Labels labels = {"comm\0a", sizeof "comm\0a"};
    caught.process = ros_process_new(&caught.sink, (ProcessId){.pid = 7}, labels);
    caught.heap = heap_new(&(HeapOptions){&caught.sink, {.pid = 7}, labels, .budget = &caught.budget});
    return !caught.process || !caught.heap;
}

static int tear_down(UNUSED void **state)
{
    ros_process_free(caught.process);
    heap_free(caught.heap);
    array_release(&caught.spans);
    array_release(&caught.changes);
    array_release(&caught.points);
    return 0;
}

static void declare(RosDeclarationKind kind, uint64_t first, uint64_t second, const char *text)
{
    ros_declare(caught.process, &(RosDeclaration){kind, {first, second}, {text, "/"}});
}

static void add_timer(uint64_t callback, uint64_t period_ms)
{
    declare(ROS_TIMER_INIT, HANDLE, period_ms * NS_PER_MS, NULL);
    declare(ROS_TIMER_CALLBACK_ADDED, HANDLE, callback, NULL);
}

static void start(int64_t time_ns, uint32_t tid)
{
    ros_callback_start(caught.process, &(RosCall){time_ns, CALLBACK, .tid = tid});
}

static void end(int64_t time_ns, uint32_t tid)
{
    ros_callback_end(caught.process, &(RosCall){time_ns, CALLBACK, .tid = tid});
}

static void assert_span(size_t index, const char *names, SpanState state, int64_t duration_ns)
{
    assert_true(index < caught.spans.count);
    assert_string_equal(caught.spans.items[index].names, names);
    assert_int_equal(caught.spans.items[index].span.state, state);
    assert_int_equal(caught.spans.items[index].span.duration_ns, duration_ns);
}

TEST(a_subscription_is_named_whatever_the_order_of_its_declarations)
{
    declare(ROS_SUBSCRIPTION_CALLBACK_ADDED, 0x300, CALLBACK, NULL);
    declare(ROS_RCLCPP_SUBSCRIPTION_INIT, HANDLE, 0x300, NULL);
    declare(ROS_RCL_SUBSCRIPTION_INIT, HANDLE, NODE, "/scan");
    declare(ROS_NODE_INIT, NODE, 0, "map");
    start(10, 1);
    end(15, 1);
    assert_span(0, "/map|/scan|", SPAN_WHOLE, 5);
}

TEST(calls_that_overlap_are_paired_by_their_threads)
{
    end(5, 1);
    start(10, 1);
    start(20, 2);
    end(40, 1);
    end(120, 2);
    assert_span(0, "|0xca11|", SPAN_NO_START, 0);
    assert_span(1, "|0xca11|", SPAN_WHOLE, 30);
    assert_span(2, "|0xca11|", SPAN_WHOLE, 100);
}

TEST(a_start_without_an_end_keeps_its_name_when_a_later_timer_has_its_handle)
{
    add_timer(CALLBACK, 10);
    start(10, 1);
    add_timer(CALLBACK + 8, 500);
    ros_process_finish(caught.process);
    assert_span(0, "|timer 10ms|", SPAN_NO_END, 0);
}

TEST(a_call_that_replaces_its_own_timer_keeps_its_name)
{
    add_timer(CALLBACK, 10);
    start(10, 1);
    add_timer(CALLBACK + 8, 500);
    end(30, 1);
    assert_span(0, "|timer 10ms|", SPAN_WHOLE, 20);
}

TEST(a_callback_that_is_added_again_is_another_one)
{
    add_timer(CALLBACK, 10);
    start(10, 1);
    add_timer(CALLBACK, 2000);
    start(20, 1);
    end(23, 1);
    assert_span(0, "|timer 10ms|", SPAN_NO_END, 0);
    assert_span(1, "|timer 2s|2", SPAN_WHOLE, 3);
}

TEST(starts_that_never_end_do_not_pile_up)
{
    for (int64_t i = 0; i < 1000; i++)
        start(i, 1);
    assert_in_range(caught.spans.count, 990, 999);
    end(1004, 1);
    assert_span(caught.spans.count - 1, "|0xca11|", SPAN_WHOLE, 5);
    ros_process_finish(caught.process);
    assert_int_equal(caught.spans.count, 1000);
}

static void allocate(HeapChangeKind function, int64_t time_ns, uint32_t tid, uint64_t size, uint64_t to, uint64_t from)
{
    heap_allocate(caught.heap, &(HeapCall){function, tid, time_ns, size, to, .old_address = from});
}

static void assert_changes(const HeapChange *expected, size_t count)
{
    assert_int_equal(caught.changes.count, count);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(caught.changes.items[i].kind, expected[i].kind);
        assert_int_equal(caught.changes.items[i].size, expected[i].size);
        assert_int_equal(caught.changes.items[i].previous_size, expected[i].previous_size);
        assert_int_equal(caught.changes.items[i].age_ns, expected[i].age_ns);
    }
}

TEST(realloc_releases_its_old_block_unless_it_fails)
{
    allocate(HEAP_MALLOC, 1, 1, 100, 0x10, 0);
    allocate(HEAP_REALLOC, 3, 1, 900, 0, 0x10);
    allocate(HEAP_REALLOC, 6, 1, 200, 0x20, 0x10);
    allocate(HEAP_REALLOC, 10, 1, 0, 0, 0x20);
    heap_release(caught.heap, 11, 1, 0x20);
    heap_release(caught.heap, 12, 1, 0);
    const HeapChange expected[] = {{HEAP_MALLOC, .size = 100},
                                   {.kind = HEAP_FAILURE},
                                   {HEAP_RELEASE, .size = 100, .age_ns = 5},
                                   {HEAP_REALLOC, .size = 200, .previous_size = 100},
                                   {HEAP_RELEASE, .size = 200, .age_ns = 4},
                                   {.kind = HEAP_UNKNOWN_RELEASE},
                                   {.kind = HEAP_NULL_RELEASE}};
    assert_changes(expected, COUNT_OF(expected));
}

TEST(a_realloc_that_is_seen_late_leaves_another_threads_block_alone)
{
    allocate(HEAP_MALLOC, 1, 1, 100, 0x10, 0);
    allocate(HEAP_MALLOC, 2, 2, 30, 0x10, 0);
    allocate(HEAP_REALLOC, 3, 1, 200, 0x20, 0x10);
    heap_release(caught.heap, 9, 2, 0x10);
    const HeapChange expected[] = {{HEAP_MALLOC, .size = 100},
                                   {HEAP_REUSE, .size = 100, .age_ns = 1},
                                   {HEAP_MALLOC, .size = 30},
                                   {HEAP_REALLOC, .size = 200, .previous_size = 100},
                                   {HEAP_RELEASE, .size = 30, .age_ns = 7}};
    assert_changes(expected, COUNT_OF(expected));
}

TEST(every_block_is_found_again_and_the_memory_follows_what_is_live)
{
    const uint64_t count = 100000, whole = caught.budget;
    for (uint64_t i = 0; i < count; i++)
        allocate(HEAP_MALLOC, 1, 1, i, 16 * (i + 1), 0);
    uint64_t most = whole - caught.budget;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t number = i * 7919 % count;
        heap_release(caught.heap, 2, 1, 16 * (number + 1));
        const HeapChange *change = &caught.changes.items[count + i];
        assert_int_equal(change->kind, HEAP_RELEASE);
        assert_int_equal(change->size, number);
        assert_int_equal(change->distance, count - 1 - number);
    }
    assert_true(whole - caught.budget <= most / 4);
}

TEST(allocations_past_the_budget_are_counted_as_lost)
{
    caught.budget = 16 * KIB;
    for (uint64_t i = 1; i <= 1000; i++)
        allocate(HEAP_MALLOC, 1, 1, 8, 16 * i, 0);
    assert_in_range(caught.changes.count, 50, 500);
    assert_int_equal(caught.changes.count + caught.lost[LOSS_PAST_LIMIT], 1000);
}

TEST(the_points_of_live_bytes_leave_no_gap_and_have_the_right_area)
{
    allocate(HEAP_MALLOC, 1 * NS_PER_S, 1, 1000, 0x10, 0);
    allocate(HEAP_MALLOC, 2 * NS_PER_S, 1, 500, 0x20, 0);
    heap_release(caught.heap, 4 * NS_PER_S, 1, 0x10);
    heap_advance(caught.heap, 5 * NS_PER_S);
    int64_t time_ns = NS_PER_S;
    double byte_seconds = 0;
    ARRAY_EACH(point, &caught.points) {
        assert_int_equal(point->start_ns, time_ns);
        time_ns += point->duration_ns;
        byte_seconds += point->value * (double)point->duration_ns / NS_PER_S;
    }
    assert_int_equal(time_ns, 5 * NS_PER_S);
    assert_float_equal(byte_seconds, 3 * 1000 + 3 * 500, 0.01);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_subscription_is_named_whatever_the_order_of_its_declarations),
        CASE(calls_that_overlap_are_paired_by_their_threads),
        CASE(a_start_without_an_end_keeps_its_name_when_a_later_timer_has_its_handle),
        CASE(a_call_that_replaces_its_own_timer_keeps_its_name),
        CASE(a_callback_that_is_added_again_is_another_one),
        CASE(starts_that_never_end_do_not_pile_up),
        CASE(realloc_releases_its_old_block_unless_it_fails),
        CASE(a_realloc_that_is_seen_late_leaves_another_threads_block_alone),
        CASE(every_block_is_found_again_and_the_memory_follows_what_is_live),
        CASE(allocations_past_the_budget_are_counted_as_lost),
        CASE(the_points_of_live_bytes_leave_no_gap_and_have_the_right_area),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
