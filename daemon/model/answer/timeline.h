/* What happened in a recording, event by event. */
#pragma once

#include "model/counter.h"
#include "model/profile/profile.h"
#include "model/tracks/span.h"
#include "model/window/thread_event.h"

typedef struct TimelineSpan {
    Span span;
    uint32_t labels;
} TimelineSpan;

typedef struct Timeline {
    Profile *profile;          /* has no samples: its stacks and label sets are those of the events and spans */
    ThreadEvents events;       /* by their start */
    ARRAY(TimelineSpan) spans; /* by their start, and then the longest first */
    CounterSet counters;
} Timeline;

static inline void timeline_release(Timeline *timeline)
{
    profile_free(timeline->profile);
    array_release(&timeline->events);
    array_release(&timeline->spans);
    counter_set_release(&timeline->counters);
}
