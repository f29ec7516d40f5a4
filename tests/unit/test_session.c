/* Drives a session as a replay does, with a target that only notes what it is given. */
#include "tests/unit/unit.h"

#include "base/clock.h"
#include "server/session/session.h"

#define MOST_WINDOWS 8
#define FIRST_WALL_NS (1000 * NS_PER_S)

typedef struct NotedWindow {
    int64_t start_ns, end_ns;
    uint64_t cpu_ns, lost;
} NotedWindow;

typedef struct SessionRig {
    Target target;
    Services services;
    Session *session;
    NotedWindow windows[MOST_WINDOWS];
    size_t window_count;
    int write_result;
    bool is_closed, is_finished;
} SessionRig;

static int note_window(Target *target, const Window *window, bool is_final, Error *error)
{
    SessionRig *rig = CONTAINER_OF(target, SessionRig, target);
    if (rig->write_result < 0)
        return error_set(error, rig->write_result, "the disk has failed");
    if (!is_final || rig->window_count == MOST_WINDOWS)
        return 0;
    NotedWindow *noted = &rig->windows[rig->window_count++];
    *noted = (NotedWindow){window->start_ns, window->end_ns, .lost = window->lost[SOURCE_CPU][LOSS_RING_FULL]};
    ARRAY_EACH(entry, &window->entries)
        noted->cpu_ns += entry->value;
    return 0;
}

static int note_closing(Target *target, UNUSED Error *error)
{
    CONTAINER_OF(target, SessionRig, target)->is_closed = true;
    return 0;
}

static void rig_begin(SessionRig *rig)
{
    *rig = (SessionRig){.target = {.write = note_window, .close = note_closing}};
    assert_true(sd_event_new(&rig->services.loop) >= 0);
    assert_int_equal(pool_new(rig->services.loop, "writer", 1, &rig->services.writer), 0);
    rig->services.binaries = binaries_new(&(BinariesOptions){0});
    rig->session = session_new(&rig->services, (SessionOptions){.sources.frequency_hz = 19, .window_ns = NS_PER_S});
    assert_non_null(rig->session);
}

static void rig_release(SessionRig *rig)
{
    session_free(rig->session);
    pool_free(rig->services.writer, NS_PER_S);
    binaries_free(rig->services.binaries);
    sd_event_unref(rig->services.loop);
}

static void tick(SessionRig *rig, int64_t time_ms, int64_t complete_ms)
{
    Progress progress = {.wall_ns = FIRST_WALL_NS + time_ms * NS_PER_MS,
                         .complete_ns = complete_ms * NS_PER_MS,
                         .sources = SOURCE_BIT(SOURCE_CPU)};
    rig->session->sink.advance(&rig->session->sink, time_ms * NS_PER_MS, &progress);
}

static void add_sample(SessionRig *rig, int64_t time_ms, uint64_t value)
{
    static Stack stack;
    Sample sample = {&profile_type_cpu, time_ms * NS_PER_MS, .value = value, .labels = {"", 0}, .stack = &stack};
    rig->session->sink.add(&rig->session->sink, &sample);
}

static void await_writer(SessionRig *rig)
{
    while (rig->session->archive.backlog)
        assert_true(sd_event_run(rig->services.loop, UINT64_MAX) >= 0);
}

static void on_finished(void *context)
{
    ((SessionRig *)context)->is_finished = true;
}

static void finish(SessionRig *rig)
{
    session_finish(rig->session, 0, on_finished, rig);
    while (!rig->is_finished)
        assert_true(sd_event_run(rig->services.loop, UINT64_MAX) >= 0);
    assert_int_equal(rig->session->state, SESSION_CLOSED);
}

TEST(a_window_is_stored_once_its_sources_are_complete_and_finishing_stores_the_rest)
{
    SCOPED(rig_release) SessionRig rig;
    rig_begin(&rig);
    session_set_target(rig.session, &rig.target);
    tick(&rig, 0, 0);
    add_sample(&rig, 500, 3);
    add_sample(&rig, 1100, 40);
    tick(&rig, 1200, 900);
    await_writer(&rig);
    assert_int_equal(rig.window_count, 0);

    add_sample(&rig, 950, 4);
    tick(&rig, 1300, 1300);
    await_writer(&rig);
    assert_int_equal(rig.window_count, 1);
    assert_memory_equal(&rig.windows[0], (&(NotedWindow){FIRST_WALL_NS, FIRST_WALL_NS + NS_PER_S, 7, 0}),
                        sizeof(NotedWindow));
    assert_false(rig.is_closed);

    finish(&rig);
    assert_int_equal(rig.window_count, 2);
    assert_int_equal(rig.windows[1].cpu_ns, 40);
    assert_true(rig.is_closed);
}

TEST(windows_wait_for_the_target_and_keep_their_samples_and_losses)
{
    SCOPED(rig_release) SessionRig rig;
    rig_begin(&rig);
    tick(&rig, 0, 0);
    add_sample(&rig, 500, 3);
    rig.session->sink.lose(&rig.session->sink, SOURCE_CPU, LOSS_RING_FULL, 9);
    tick(&rig, 2500, 2500);
    assert_int_equal(rig.session->queue.windows.count, 3);

    session_set_target(rig.session, &rig.target);
    finish(&rig);
    assert_int_equal(rig.window_count, 3);
    assert_int_equal(rig.windows[0].cpu_ns, 3);
    assert_int_equal(rig.windows[0].lost, 9);
}

TEST(a_window_does_not_wait_for_ever_for_a_source)
{
    SCOPED(rig_release) SessionRig rig;
    rig_begin(&rig);
    session_set_target(rig.session, &rig.target);
    tick(&rig, 0, 0);
    add_sample(&rig, 500, 3);
    for (int64_t second = 1; second <= 16; second++) {
        assert_int_equal(rig.window_count, 0);
        tick(&rig, second * 1000, 0);
        await_writer(&rig);
    }
    assert_int_equal(rig.window_count, 1);
    finish(&rig);
}

TEST(a_failed_write_counts_its_samples_and_the_next_one_clears_the_problem)
{
    SCOPED(rig_release) SessionRig rig;
    rig_begin(&rig);
    session_set_target(rig.session, &rig.target);
    rig.write_result = -EIO;
    tick(&rig, 0, 0);
    add_sample(&rig, 400, 1);
    add_sample(&rig, 500, 1);
    tick(&rig, 1100, 1100);
    await_writer(&rig);
    assert_int_equal(rig.session->archive.dropped_samples, 2);
    assert_string_equal(rig.session->archive.problem.message, "the disk has failed");

    rig.write_result = 0;
    finish(&rig);
    assert_string_equal(rig.session->archive.problem.message, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_is_stored_once_its_sources_are_complete_and_finishing_stores_the_rest),
        cmocka_unit_test(windows_wait_for_the_target_and_keep_their_samples_and_losses),
        cmocka_unit_test(a_window_does_not_wait_for_ever_for_a_source),
        cmocka_unit_test(a_failed_write_counts_its_samples_and_the_next_one_clears_the_problem),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
