/* What telling a change from noise needs. */
#pragma once

#include "base/macros.h"

/* The value that Student's t exceeds, on either side, with that chance. */
double student_critical(double chance, unsigned degrees);

/* It reorders them. There is at least one. */
double median_of(double *values, size_t count);
