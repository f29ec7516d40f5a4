/* Feeds the tracker events as a replay does, and plays the part of the machine that answers its questions. */
#include "tests/unit/unit.h"

#include <stdio.h>

#include "decode/event_check.h"
#include "decode/proc_maps.h"
#include "process/tracker.h"

#define PID 7
#define CODE_START 0x400000
#define SAMPLED_OFFSET 0x800
#define STACK_PAGES 16

static struct {
    size_t count;
    uint64_t time_ns;
    char frames[128]; /* innermost first */
} finished;

static void take_stack(UNUSED EventHandler *handler, const SampleRecord *record, const Stack *stack)
{
    finished.count++;
    finished.time_ns = record->header.time_ns;
    size_t used = 0;
    for (size_t i = 0; i < stack->count; i++) {
        const Frame *frame = &stack->frames[i];
        used += (size_t)snprintf(finished.frames + used, sizeof finished.frames - used, "%s", frame->file->path);
        if (frame->offset != FRAME_NO_OFFSET)
            used += (size_t)snprintf(finished.frames + used, sizeof finished.frames - used, "+%#x ", frame->offset);
    }
}

static void ignore_progress(UNUSED Sink *sink)
{
}

typedef struct TrackerRig {
    Binaries *binaries;
    Tracker *tracker;
} TrackerRig;

static TrackerRig rig_new(void)
{
    static const EventHandlerKind handler = {
        .size = sizeof(EventHandler), .purposes = PURPOSE_BIT(SAMPLE_OF_CPU), .take_stack = take_stack};
    static const EventHandlerKind *const handlers[] = {&handler, NULL};
    static Sink sink = {.progress = ignore_progress};
    static const CommandPolicy commands = {0};
    memset(&finished, 0, sizeof finished);
    Binaries *binaries = binaries_new(&(BinariesOptions){0});
    Tracker *tracker = tracker_new(
        &(TrackerOptions){.binaries = binaries, .sink = &sink, .handlers = handlers, .commands = &commands});
    assert_non_null(tracker);
    return (TrackerRig){binaries, tracker};
}

static void rig_release(TrackerRig *rig)
{
    tracker_free(rig->tracker);
    binaries_free(rig->binaries);
}

static void feed(TrackerRig *rig, const void *fixed, size_t fixed_size, const void *tail, size_t tail_size)
{
    SCOPED(buffer_release) Buffer bytes = {0};
    event_append(&bytes, fixed, fixed_size, tail, tail_size);
    assert_true(event_is_valid((const void *)bytes.bytes, bytes.size));
    tracker_feed(rig->tracker, (const void *)bytes.bytes, -1);
}

static void execute(TrackerRig *rig, uint64_t time_ns)
{
    TaskEvent event = {.header = {.kind = EVENT_EXEC, .time_ns = time_ns}, .pid = PID, .tid = PID};
    feed(rig, &event, sizeof event, "", 0);
}

static void map(TrackerRig *rig, uint64_t time_ns, uint64_t inode, const char *path)
{
    MapEvent event = {.header = {.kind = EVENT_MAP, .time_ns = time_ns},
                      .pid = PID,
                      .start = CODE_START,
                      .end = CODE_START + 0x1000,
                      .inode.inode = inode};
    feed(rig, &event, sizeof event, path, strlen(path) + 1);
}

static void sample(TrackerRig *rig, uint64_t time_ns)
{
    static const char stack[STACK_PAGES * SAMPLE_PAGE_SIZE];
    SampleRecord record = {.header = {.kind = EVENT_SAMPLE, .time_ns = time_ns},
                           .purpose = SAMPLE_OF_CPU,
                           .flags = SAMPLE_USER,
                           .pid = PID,
                           .tid = PID,
                           .thinning = 1,
                           .page_count = STACK_PAGES,
                           .stack_address = 0x7000000,
                           .state = {.known = (ArchRegisterSet)-1, .interrupted = 1}};
    record.state.registers[ARCH_PC] = CODE_START + SAMPLED_OFFSET;
    record.state.registers[ARCH_SP] = record.stack_address;
    feed(rig, &record, sizeof record, stack, sizeof stack);
}

/* A file that is gone still gives its path and the offset, which shows which mapping the sample has used. */
static void answer_that_it_is_gone(TrackerRig *rig, uint64_t time_ns, uint64_t inode, uint64_t mapped_ns)
{
    FileEvent event = {.header = {.kind = EVENT_FILE, .time_ns = time_ns},
                       .inode.inode = inode,
                       .mapped_ns = mapped_ns,
                       .finding = FILE_MISSING};
    feed(rig, &event, sizeof event, "", 1);
}

TEST(a_sample_waits_for_its_file_and_keeps_the_mappings_of_its_own_moment)
{
    SCOPED(rig_release) TrackerRig rig = rig_new();
    execute(&rig, 10);
    map(&rig, 20, 1, "/first");
    sample(&rig, 30);
    map(&rig, 40, 2, "/second");
    answer_that_it_is_gone(&rig, 50, 2, 40);
    assert_int_equal(finished.count, 0);
    assert_int_equal(tracker_oldest_waiting_ns(rig.tracker), 30);

    answer_that_it_is_gone(&rig, 60, 1, 20);
    assert_int_equal(finished.count, 1);
    assert_string_equal(finished.frames, "/first+0x800 [truncated]");
    assert_int_equal(tracker_statistics(rig.tracker)->outcomes[UNWOUND_NO_FILE], 1);
    assert_int_equal(tracker_oldest_waiting_ns(rig.tracker), UINT64_MAX);
}

TEST(a_sample_of_an_older_process_waits_for_the_scan_of_its_maps)
{
    SCOPED(rig_release) TrackerRig rig = rig_new();
    sample(&rig, 30);
    assert_int_equal(finished.count, 0);

    char text[] = "400000-401000 r-xp 00003000 00:00 1 /older\n";
    SCOPED(buffer_release) Buffer maps = {0};
    proc_maps_decode(text, PID, 40, &maps);
    ScanEvent scan = {.header = {.kind = EVENT_SCAN, .time_ns = 50}, .began_ns = 40, .pid = PID};
    feed(&rig, &scan, sizeof scan, maps.bytes, maps.size);
    tracker_give_up(rig.tracker, UINT64_MAX);
    assert_string_equal(finished.frames, "/older+0x3800 [truncated]");
}

TEST(a_new_program_has_none_of_the_old_ones_mappings)
{
    SCOPED(rig_release) TrackerRig rig = rig_new();
    execute(&rig, 10);
    map(&rig, 20, 1, "/first");
    execute(&rig, 30);
    sample(&rig, 40);
    tracker_give_up(rig.tracker, UINT64_MAX);
    assert_string_equal(finished.frames, "[unknown][truncated]");
}

TEST(giving_up_finishes_only_the_samples_from_before_that_time)
{
    SCOPED(rig_release) TrackerRig rig = rig_new();
    execute(&rig, 10);
    map(&rig, 20, 1, "/first");
    for (uint64_t time_ns = 100; time_ns <= 500; time_ns += 100)
        sample(&rig, time_ns);
    tracker_give_up(rig.tracker, 300);
    assert_int_equal(finished.count, 2);
    assert_int_equal(tracker_oldest_waiting_ns(rig.tracker), 300);
}

TEST(past_64_mib_the_oldest_samples_stop_waiting_and_none_is_lost)
{
    SCOPED(rig_release) TrackerRig rig = rig_new();
    execute(&rig, 10);
    map(&rig, 20, 1, "/first");
    const size_t count = 1500;
    for (size_t i = 1; i <= count; i++)
        sample(&rig, 100 * i);
    size_t waiting = 64 * MIB / (sizeof(SampleRecord) + (size_t)STACK_PAGES * SAMPLE_PAGE_SIZE);
    assert_int_equal(finished.count, count - waiting);
    assert_int_equal(finished.time_ns, 100 * (count - waiting));

    answer_that_it_is_gone(&rig, 100 * count + 1, 1, 20);
    assert_int_equal(finished.count, count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sample_waits_for_its_file_and_keeps_the_mappings_of_its_own_moment),
        cmocka_unit_test(a_sample_of_an_older_process_waits_for_the_scan_of_its_maps),
        cmocka_unit_test(a_new_program_has_none_of_the_old_ones_mappings),
        cmocka_unit_test(giving_up_finishes_only_the_samples_from_before_that_time),
        cmocka_unit_test(past_64_mib_the_oldest_samples_stop_waiting_and_none_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
