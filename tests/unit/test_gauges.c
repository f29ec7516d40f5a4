/* Counters from files, at times that the test chooses. */
#include <math.h>
#include <stdio.h>

#include "tests/unit/unit.h"

#include "base/clock.h"
#include "base/io.h"
#include "decode/event.h"
#include "source/polling/gauge.h"

typedef struct Step {
    int64_t second;
    const char *content;
    double expected; /* NAN for no point */
} Step;

static void check(GaugeType type, int64_t range, const Step *steps, size_t count)
{
    SCOPED(fd_close) int fd = io_memory_file("", 0);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    SCOPED(gauges_release) Gauges gauges = {0};
    gauges_add(&gauges, &type, (Labels){"", 0}, (GaugeInput){path, .range = range});
    for (const Step *step = steps; step < steps + count; step++) {
        SCOPED(buffer_release) Buffer events = {0};
        assert_true(ftruncate(fd, 0) == 0 && pwrite(fd, step->content, strlen(step->content), 0) >= 0);
        gauges_read(&gauges, step->second * NS_PER_S, &events);
        assert_int_equal(events.size == 0, isnan(step->expected) != 0);
        if (events.size)
            assert_float_equal(((const PointEvent *)events.bytes)->points[0].value, step->expected, 1e-6);
    }
}

static const GaugeType energy = {"energy", UNIT_WATTS, GAUGE_RATE, 1e-6, 0, 5000};

TEST(a_wrap_is_added_back_unless_there_could_have_been_two_or_it_was_a_reset)
{
    const Step steps[] = {{1, "65000000000\n", NAN}, {11, "65400000000\n", 40},   {21, "168000000\n", 30},
                          {321, "900000000\n", NAN}, {331, "910000000\n", 1},     {332, "5\n", NAN},
                          {333, "2000005\n", 2},     {400, "60000000000\n", NAN}, {410, "1000\n", NAN}};
    check(energy, 65532000000, steps, COUNT_OF(steps));
}

TEST(without_a_range_a_fall_is_unknown_and_so_is_the_time_around_a_bad_reading)
{
    const Step steps[] = {
        {1, "9000000", NAN}, {2, "1000000", NAN}, {3, " 4000000 \r\n", 3}, {4, "", NAN},
        {5, "9000000", NAN}, {6, "12x", NAN},     {7, "1", NAN},           {8, "99999999999999999999", NAN}};
    check(energy, 0, steps, COUNT_OF(steps));
}

TEST(idle_time_that_comes_in_a_lump_is_never_more_than_all_and_none_is_lost)
{
    const Step steps[] = {{1, "0", NAN}, {2, "0", 0}, {3, "2500000", 1}, {4, "2500000", 1}, {5, "2750000", 0.75}};
    check((GaugeType){"idle", UNIT_SHARE, GAUGE_SHARE, 1e-6, 0, 1}, 0, steps, COUNT_OF(steps));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrap_is_added_back_unless_there_could_have_been_two_or_it_was_a_reset),
        cmocka_unit_test(without_a_range_a_fall_is_unknown_and_so_is_the_time_around_a_bad_reading),
        cmocka_unit_test(idle_time_that_comes_in_a_lump_is_never_more_than_all_and_none_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
