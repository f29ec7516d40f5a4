#include "base/clock.h"
#include "gateway/watchdog.h"
#include "tests/unit/unit.h"

TEST(a_step_is_overdue_only_past_its_timeout_and_until_it_ends)
{
    WatchedStep timely, late;
    watchdog_begin(&timely, NS_PER_MINUTE);
    assert_false(watchdog_has_overdue_step());

    watchdog_begin(&late, -31 * NS_PER_S);
    assert_true(watchdog_has_overdue_step());
    watchdog_extend(&late, NS_PER_HOUR);
    assert_false(watchdog_has_overdue_step());
    watchdog_extend(&late, -NS_PER_HOUR);
    assert_true(watchdog_has_overdue_step());

    watchdog_end(&late);
    assert_false(watchdog_has_overdue_step());
    watchdog_end(&timely);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_step_is_overdue_only_past_its_timeout_and_until_it_ends)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
