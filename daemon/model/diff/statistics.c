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

/* Hoare's selection: afterwards no value before `rank` is larger than that at `rank`, and none after it is smaller. */
static void select_rank(double *values, ptrdiff_t count, ptrdiff_t rank)
{
    for (ptrdiff_t low = 0, high = count - 1; low < high;) {
        double pivot = values[rank];
        ptrdiff_t left = low, right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (pivot < values[right])
                right--;
            if (left > right)
                break;
            values[left] = EXCHANGE(values[right], values[left]);
            left++;
            right--;
        }
        if (right < rank)
            low = left;
        if (rank < left)
            high = right;
    }
}

double median_of(double *values, size_t count)
{
    assert(count > 0);

    select_rank(values, (ptrdiff_t)count, (ptrdiff_t)count / 2);
    if (count % 2)
        return values[count / 2];
    double below = values[0];
    for (size_t i = 1; i < count / 2; i++)
        below = fmax(below, values[i]);
    return (below + values[count / 2]) / 2;
}
