#include "tests/unit/unit.h"

#include "model/diff/statistics.h"

/* The values are those of printed tables. */
TEST(students_t_has_its_known_values)
{
    assert_float_equal(student_critical(0.05, 1), 12.706, 0.001);
    assert_float_equal(student_critical(0.05, 2), 4.303, 0.001);
    assert_float_equal(student_critical(0.01, 7), 3.499, 0.001);
    assert_float_equal(student_critical(0.001, 10), 4.587, 0.001);
    assert_float_equal(student_critical(0.001, 120), 3.373, 0.001);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(students_t_has_its_known_values)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
