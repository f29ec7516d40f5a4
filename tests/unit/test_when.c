#include "tests/unit/unit.h"

#include <time.h>

#include "base/clock.h"
#include "base/when.h"

/* The expected values are from GNU date. */
#define NOW_S 1798192800 /* 2026-12-25 11:00:00 in Berlin */

static int use_berlin(UNUSED void **state)
{
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    return 0;
}

TEST(every_documented_form_gives_its_moment)
{
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {
        {"now", 1798192800000},
        {"15m", 1798191900000},
        {"2h30m", 1798183800000},
        {"now-1d", 1798106400000},
        {"03:12", 1798164720000},
        {"3:12:30", 1798164750000},
        {"23:00", 1798149600000},
        {"today", 1798153200000},
        {"yesterday", 1798066800000},
        {"yesterday 03:12", 1798078320000},
        {"2026-12-25 03:12", 1798164720000},
        {"2026-07-01", 1782856800000},
        {"2026-12-25T03:12:00Z", 1798168320000},
        {"2026-12-25T03:12:00.25-05:30", 1798188120250},
        {"2026-12-25 03:12:00 +0100", 1798164720000},
        {"1798168320.5", 1798168320500},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t since_ns = 0, until_ns = -1;
        Error error;
        assert_int_equal(when_parse_range(cases[i].text, NULL, NOW_S * NS_PER_S, &since_ns, &until_ns, &error), 0);
        assert_int_equal(since_ns / NS_PER_MS, cases[i].ms);
        assert_int_equal(until_ns, 0);
    }
}

TEST(what_is_no_time_or_is_ambiguous_is_refused)
{
    const char *bad[] = {"",           "15",         "24:00",      "3:1",        "2026-02-29",
                         "2026-13-01", "01/02/2026", "9999-01-01", "now-",       "1798168320000",
                         "yesterdayx", "03:12Z",     "1969-01-01", "2026-12-25T"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        int64_t ns;
        Error error;
        assert_int_equal(when_parse_range(NULL, bad[i], NOW_S * NS_PER_S, &ns, &ns, &error), -EINVAL);
    }
}

TEST(a_bare_until_follows_since)
{
    int64_t since_ns, until_ns;
    Error error;
    assert_int_equal(when_parse_range("10:55", "11:05", NOW_S * NS_PER_S, &since_ns, &until_ns, &error), 0);
    assert_int_equal(since_ns / NS_PER_S, NOW_S - 300);
    assert_int_equal(until_ns / NS_PER_S, NOW_S + 300);
    assert_int_equal(when_parse_range("2026-12-20 03:12", "03:15", NOW_S * NS_PER_S, &since_ns, &until_ns, &error), 0);
    assert_int_equal(until_ns - since_ns, 3 * NS_PER_MINUTE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_documented_form_gives_its_moment),
        cmocka_unit_test(what_is_no_time_or_is_ambiguous_is_refused),
        cmocka_unit_test(a_bare_until_follows_since),
    };
    return cmocka_run_group_tests(tests, use_berlin, NULL);
}
