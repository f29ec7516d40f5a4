/* The sink of a trace's import: it puts items into windows, and streams those to the daemon as they end. */
#pragma once

#include "base/clock.h"
#include "model/window.h"

/* Times are since the epoch, and below this. */
#define OUTLET_MAX_TIME_NS ((uint64_t)1 << 62)

typedef struct Outlet {
    Sink sink;
    int fd;
    SourceSet sources; /* for the caller to set */
    void (*before_end)(void *context, int64_t end_ns);
    void *context;

    int failure; /* the first one */
    uint64_t span_counts[SPAN_NO_START + 1], change_counts[HEAP_CHANGE_KIND_COUNT];
    uint64_t lost[SOURCE_COUNT][LOSS_COUNT], lost_in_all[LOSS_COUNT];
    int64_t latest_ns;

    /* The rest is private. */
    Window *window;
    int64_t due_ns, ended_ns;
    Buffer bytes;
} Outlet;

/* `before_end` is called before each window ends, and may still add to it. */
void outlet_init(Outlet *outlet, int fd, void (*before_end)(void *context, int64_t end_ns), void *context);
void outlet_release(Outlet *outlet);

void outlet_turn(Outlet *outlet, int64_t time_ns);

/* Call it before each item, with times that do not fall. */
static inline void outlet_advance(Outlet *outlet, int64_t time_ns)
{
    if (time_ns >= outlet->due_ns)
        outlet_turn(outlet, time_ns);
    outlet->latest_ns = time_ns;
}

/* Ends the open window, and tells the daemon that nothing follows for now. */
void outlet_pause(Outlet *outlet);

/* Ends the open window, and then the stream. */
void outlet_finish(Outlet *outlet, const char *summary, const StringArray *notes);
