/* What happened in a recording, event by event. */
#pragma once

#include "model/counter.h"
#include "model/profile.h"
#include "model/thread_event.h"

typedef struct Timeline {
    Profile *profile;    /* has no samples: its stacks and label sets are the events' stacks and series */
    ThreadEvents events; /* by their start */
    CounterSet counters;
} Timeline;

static inline void timeline_release(Timeline *timeline)
{
    profile_free(timeline->profile);
    array_release(&timeline->events);
    counter_set_release(&timeline->counters);
}
