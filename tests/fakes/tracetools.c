/*
 * Stands in for libtracetools. As in Humble, each event is one empty function. With JAZZY it is three, which ask
 * whether a tracer wants the event; TRACER in the environment says that one does.
 */
#include "tracetools.h"

#include <stdlib.h>

#ifdef JAZZY

static volatile bool is_enabled;
static volatile long traced;

__attribute__((constructor)) static void find_tracer(void)
{
    is_enabled = getenv("TRACER");
}

#define DEFINE_EVENT(event, ...)                                                                                       \
    void ros_trace_##event(__VA_ARGS__)                                                                                \
    {                                                                                                                  \
        if (is_enabled)                                                                                                \
            traced += sizeof #event;                                                                                   \
    }                                                                                                                  \
    void ros_trace_do_##event(__VA_ARGS__)                                                                             \
    {                                                                                                                  \
        traced += sizeof #event;                                                                                       \
    }                                                                                                                  \
    bool ros_trace_enabled_##event(void)                                                                               \
    {                                                                                                                  \
        return is_enabled;                                                                                             \
    }

#else

#define DEFINE_EVENT(event, ...)                                                                                       \
    void ros_trace_##event(__VA_ARGS__)                                                                                \
    {                                                                                                                  \
    }

#endif

TRACETOOLS_EVENTS(DEFINE_EVENT)
