#include "tests/unit/unit.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "store/format/chunk.h"
#include "store/write/segment.h"

#define WINDOW_S 10
#define NEW_FILES 100 /* in each window */

typedef struct Fixture {
    char path[64];
    Segment *segment;
    uint64_t windows, files;
} Fixture;

static int open_segment(void **state)
{
    static Fixture fixture;
    fixture = (Fixture){.path = "/tmp/profd-test-XXXXXX"};
    *state = &fixture;
    close(mkstemp(fixture.path));
    return segment_open(fixture.path, SEGMENT_ANY, &fixture.segment, &(Error){0});
}

static int close_segment(void **state)
{
    Fixture *fixture = *state;
    segment_free(fixture->segment);
    return unlink(fixture->path);
}

static void add_stack(Window *window, CodeFile *file, uint32_t leaf)
{
    static Stack stack;
    stack.count = 0;
    for (uint32_t offset = leaf; offset < leaf + 5; offset++)
        stack_push(&stack, file, offset);
    assert_int_equal(window_add(window, &(Sample){&profile_type_cpu, .value = 1, .labels = {"", 0}, .stack = &stack}),
                     0);
}

/* The lasting file, if any, gets new locations in each window, between those of files that are seen once. */
static void churn(Fixture *fixture, int minutes, CodeFile *lasting)
{
    for (int left = minutes * 60 / WINDOW_S; left; left--) {
        CodeFile files[NEW_FILES];
        AUTO(window_free) Window *window = window_new(), *snapshot = NULL;
        window->serial = ++fixture->windows * WINDOW_S * NS_PER_S;
        for (size_t i = 0; i < NEW_FILES; i++) {
            files[i] = (CodeFile){.id.hash = 1000 + fixture->files++, .path = "/new"};
            add_stack(window, &files[i], 0);
            if (lasting && i == NEW_FILES / 2)
                add_stack(window, lasting, (uint32_t)fixture->windows);
        }
        assert_int_equal(window_snapshot(window, true, &snapshot), 0);
        assert_int_equal(segment_write(fixture->segment, snapshot, &(WindowOwner){0}, true, &(Error){0}), 0);
        segment_evict(fixture->segment);
    }
}

static sqlite3_stmt *ask(const Fixture *fixture, const char *sql)
{
    sqlite3 *connection;
    sqlite3_stmt *rows;
    assert_int_equal(sqlite3_open(fixture->path, &connection), SQLITE_OK);
    assert_int_equal(sqlite3_prepare_v2(connection, sql, -1, &rows, NULL), SQLITE_OK);
    sqlite3_close_v2(connection);
    return rows;
}

static int number_from(const Fixture *fixture, const char *sql)
{
    sqlite3_stmt *row = ask(fixture, sql);
    assert_int_equal(sqlite3_step(row), SQLITE_ROW);
    int number = sqlite3_column_int(row, 0);
    sqlite3_finalize(row);
    return number;
}

static void memory_stays_level_while_files_come_and_go(void **state)
{
    Fixture *fixture = *state;
    churn(fixture, 2, NULL);
    size_t early_bytes = segment_memory(fixture->segment);
    for (int minute = 2; minute < 40; minute++) {
        churn(fixture, 1, NULL);
        assert_in_range(segment_memory(fixture->segment), early_bytes / 2, 2 * early_bytes);
    }
    assert_true(segment_evicted_bytes(fixture->segment) > 10 * early_bytes);
}

static void a_file_that_keeps_returning_is_stored_twice_and_no_more(void **state)
{
    Fixture *fixture = *state;
    CodeFile job = {.id.hash = 1, .path = "/job"};
    for (int run = 0; run < 4; run++) {
        churn(fixture, 1, &job);
        churn(fixture, 5, NULL);
        if (run == 2) {
            segment_free(TAKE(fixture->segment));
            assert_int_equal(segment_open(fixture->path, SEGMENT_EXISTING, &fixture->segment, &(Error){0}), 0);
        }
    }
    assert_int_equal(
        number_from(fixture, "SELECT count(*) FROM file JOIN string ON string.id = path WHERE text = '/job'"), 2);
}

static void a_closed_segment_opens_again_while_a_child_still_has_its_descriptors(void **state)
{
    Fixture *fixture = *state;
    pid_t child = fork();
    if (child == 0)
        _exit(pause());
    assert_true(child > 0);
    segment_free(TAKE(fixture->segment));
    int r = segment_open(fixture->path, SEGMENT_EXISTING, &fixture->segment, &(Error){0});
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_int_equal(r, 0);
}

static void better_names_reach_all_locations_of_a_file_that_was_kept_and_no_others(void **state)
{
    static const struct {
        NamesHeader header;
        NamesFunction function;
        char strings[4];
    } index = {
        {.magic = NAMES_MAGIC, .level = NAMES_SYMBOLS, .function_count = 1, .string_bytes = 4}, {0, 9999, 1}, "\0f"};
    Fixture *fixture = *state;
    CodeFile server = {.id.hash = 1, .path = "/server"};
    churn(fixture, 5, NULL);
    churn(fixture, 10, &server);
    SCOPED(fd_close) int fd = io_memory_file(&index, sizeof index);
    assert_int_equal(names_open(fd, &server.names), 0);
    churn(fixture, 1, &server);
    names_unref(server.names);

    uint32_t file = (uint32_t)number_from(fixture, "SELECT id FROM file WHERE names"), named = 0;
    sqlite3_stmt *rows = ask(fixture, "SELECT locations FROM location_block");
    while (sqlite3_step(rows) == SQLITE_ROW) {
        Cursor bytes = column_bytes(rows, 0);
        for (StoredLocation location; location_decode(&bytes, &location); named += location.head.line_count)
            assert_int_equal(location.head.line_count, location.head.file == file);
    }
    sqlite3_finalize(rows);
    assert_int_equal(named, 11 * 60 / WINDOW_S + 4);
}

#define WITH_SEGMENT(test) cmocka_unit_test_setup_teardown(test, open_segment, close_segment)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SEGMENT(memory_stays_level_while_files_come_and_go),
        WITH_SEGMENT(a_file_that_keeps_returning_is_stored_twice_and_no_more),
        WITH_SEGMENT(a_closed_segment_opens_again_while_a_child_still_has_its_descriptors),
        WITH_SEGMENT(better_names_reach_all_locations_of_a_file_that_was_kept_and_no_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
