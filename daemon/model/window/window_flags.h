/* What a window says of itself besides its sources. The store keeps both in one list of names. */
#pragma once

#include "model/sources.h"

enum {
    WINDOW_QUIET = 1 << 0,     /* the cpu source sampled cgroups, and not CPUs */
    WINDOW_SOME_CPUS = 1 << 1, /* isolated CPUs, or those that the user left out, were not sampled */
    WINDOW_PAUSED = 1 << 2,    /* its program paused the recording */
    WINDOW_UNTIMED = 1 << 3,   /* an imported file does not say how long it covers, so its length means nothing */
    WINDOW_CONTINUED = 1 << 4, /* it has what did not fit into the window before, and so the same time */
    WINDOW_SAMPLED_SWITCHES = 1 << 5, /* for some of it, the scheduler's hooks did not watch every switch */
    WINDOW_ALL_FLAGS = (1 << 6) - 1,
};

typedef uint32_t WindowFlags;

/* The name of that flag, and also that of a pause of all sources. */
#define NAME_OF_PAUSED "paused"

/* The list as it is stored. Reading one passes over the names of sources, and any that this version does not know. */
SourceList window_flags_format(SourceSet sources, WindowFlags flags);
WindowFlags window_flags_read(const char *list);
