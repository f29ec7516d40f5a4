/* The sink of a trace's import: it puts items into windows, and streams those to the daemon as they end. */
#pragma once

#include "base/clock.h"
#include "model/window/window.h"

/* Times are since the epoch, and below this. */
#define TRACE_SINK_MAX_TIME_NS ((uint64_t)1 << 62)

typedef struct TraceSink {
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
} TraceSink;

/* `before_end` is called before each window ends, and may still add to it. */
void trace_sink_init(TraceSink *trace_sink, int fd, void (*before_end)(void *context, int64_t end_ns), void *context);
void trace_sink_release(TraceSink *trace_sink);

void trace_sink_turn(TraceSink *trace_sink, int64_t time_ns);

/* Call it before each item, with times that do not fall. */
static inline void trace_sink_advance(TraceSink *trace_sink, int64_t time_ns)
{
    if (time_ns >= trace_sink->due_ns)
        trace_sink_turn(trace_sink, time_ns);
    trace_sink->latest_ns = time_ns;
}

/* Ends the open window, and tells the daemon that nothing follows for now. */
void trace_sink_pause(TraceSink *trace_sink);

/* Ends the open window, and then the stream. */
void trace_sink_finish(TraceSink *trace_sink, const char *summary, const StringArray *notes);
