/* The stretches of monotonic time that a recording leaves out, because its program asked for that. */
#pragma once

#include "base/array.h"

/* Past this many, a recording stays on. */
#define PAUSES_MAX 1000000

#define PAUSE_GOES_ON UINT64_MAX

typedef struct Pause {
    uint64_t start_ns, end_ns;
    uint64_t before_ns; /* the length of all earlier ones */
} Pause;

/* In order. A zeroed one has none. */
typedef ARRAY(Pause) Pauses;

/* A time before the last change counts as that time. -E2BIG past the limit, or -ENOMEM. */
int pauses_set(Pauses *pauses, bool is_paused, uint64_t time_ns);

/* The index of the first pause that ends after `time_ns`. */
size_t pauses_find(const Pauses *pauses, uint64_t time_ns);

bool pauses_contain(const Pauses *pauses, uint64_t time_ns);

/* How much of the time between the two is not paused. */
uint64_t pauses_leave(const Pauses *pauses, uint64_t since_ns, uint64_t until_ns);
