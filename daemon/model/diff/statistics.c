#include "model/diff/statistics.h"

#include <assert.h>
#include <math.h>

#define HALVINGS 60

/* The chance that t lies within tan(angle) * sqrt(degrees) of zero. For whole degrees that is a finite sum. */
static double chance_within(double angle, unsigned degrees)
{
    bool is_odd = degrees % 2;
    double cosine = cos(angle), term = is_odd ? cosine : 1, sum = 0;
    for (unsigned power = is_odd; power + 2 <= degrees; power += 2) {
        sum += term;
        term *= cosine * cosine * (power + 1) / (power + 2);
    }
    return is_odd ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

double student_critical(double chance, unsigned degrees)
{
    double low = 0, high = M_PI_2;
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (low + high) / 2;
        if (chance_within(middle, degrees) < 1 - chance)
            low = middle;
        else
            high = middle;
    }
    return tan(high) * sqrt(degrees);
}

static int by_value(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

double median_of(double *values, size_t count)
{
    assert(count > 0);

    qsort(values, count, sizeof *values, by_value);
    return (values[count / 2] + values[(count - 1) / 2]) / 2;
}
