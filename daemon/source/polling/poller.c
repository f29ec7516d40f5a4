#include "source/polling/poller.h"

#include "base/clock.h"

/* Energy read faster than this would show any client what a CPU computes. */
#define SHORTEST_INTERVAL_NS (90 * NS_PER_MS)

/* An energy counter can wrap in a few minutes, and a window can be longer. */
#define LONGEST_INTERVAL_NS (30 * NS_PER_S)

/* Windows do not wait longer than this for a sensor. */
#define TIMEOUT_NS (2 * NS_PER_S)

typedef struct Poller {
    Source source;
    const SourceSetup *setup; /* NULL once it has been freed during a reading */
    PolledReader *reader;
    sd_event_source *timer;
    Task reading;
    Buffer events;
    uint64_t began_ns, cpu_ns;
    bool is_reading, is_stopped;
} Poller;

static Poller *poller_of(const Source *source)
{
    return CONTAINER_OF(source, Poller, source);
}

void poller_free(Source *source)
{
    Poller *poller = poller_of(source);
    poller->timer = sd_event_source_disable_unref(poller->timer);
    poller->setup = NULL;
    if (poller->is_reading)
        return;
    poller->reader->free(poller->reader);
    buffer_release(&poller->events);
    free(poller);
}

static void set_timer(Poller *poller, uint64_t after_ns)
{
    sd_event_source_set_time(poller->timer, (poller->began_ns + after_ns) / NS_PER_US);
    sd_event_source_set_enabled(poller->timer, SD_EVENT_ONESHOT);
}

static void reading_run(Task *task)
{
    Poller *poller = CONTAINER_OF(task, Poller, reading);
    buffer_clear(&poller->events);
    poller->reader->read(poller->reader, &poller->events);
}

static void reading_done(Task *task)
{
    Poller *poller = CONTAINER_OF(task, Poller, reading);
    const SourceSetup *setup = poller->setup;
    poller->is_reading = false;
    if (!setup)
        return poller_free(&poller->source);
    poller->cpu_ns += task->cpu_ns;
    poller->source.note = poller->reader->note;
    poller->source.problem.message[0] = '\0';
    setup->deliver(setup->context, &poller->events);
    if (poller->is_stopped)
        sd_event_source_set_enabled(poller->timer, SD_EVENT_OFF);
    else
        set_timer(poller, setup->options.is_recording ? poller->reader->recording_interval_ns : LONGEST_INTERVAL_NS);
    if (EXCHANGE(poller->source.complete_ns, UINT64_MAX) != UINT64_MAX)
        setup->on_progress(setup->context);
}

static void begin_reading(Poller *poller)
{
    poller->is_reading = true;
    poller->began_ns = clock_monotonic_ns();
    set_timer(poller, TIMEOUT_NS);
    pool_submit(poller->setup->readers, &poller->reading);
}

static int on_timer(UNUSED sd_event_source *timer, UNUSED uint64_t usec, void *context)
{
    Poller *poller = context;
    if (!poller->is_reading) {
        begin_reading(poller);
        return 0;
    }
    error_format(&poller->source.problem, 0,
                 "a sensor is slow to answer, so counters are late or missing; look for a "
                 "hung driver in the kernel's log");
    poller->source.complete_ns = UINT64_MAX;
    poller->setup->on_progress(poller->setup->context);
    return 0;
}

int poller_open(const SourceKind *kind, const SourceSetup *setup, PolledReader *reader, Source **ret, Error *error)
{
    Poller *poller = reader ? malloc(sizeof *poller) : NULL;
    if (!poller) {
        if (reader)
            reader->free(reader);
        return error_memory(error);
    }
    *poller = (Poller){.source = {.kind = kind, .complete_ns = UINT64_MAX},
                       .setup = setup,
                       .reader = reader,
                       .reading = {.run = reading_run, .done = reading_done}};
    *ret = &poller->source;
    return 0;
}

int poller_start(Source *source, Error *error)
{
    Poller *poller = poller_of(source);
    source->cpu_count = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    if (poller->timer)
        return 0;
    if (sd_event_add_time(poller->setup->loop, &poller->timer, CLOCK_MONOTONIC, UINT64_MAX, 5000, on_timer, poller) < 0)
        return error_memory(error);
    begin_reading(poller);
    return 0;
}

/* A window is held back only while a reading that it needs is on its way. */
void poller_flush(Source *source)
{
    Poller *poller = poller_of(source);
    uint64_t last_ns = poller->began_ns;
    if (!poller->is_reading && clock_monotonic_ns() >= last_ns + SHORTEST_INTERVAL_NS)
        begin_reading(poller);
    if (poller->is_reading && !source->problem.message[0])
        source->complete_ns = MINIMUM(source->complete_ns, last_ns);
}

void poller_stop(Source *source)
{
    Poller *poller = poller_of(source);
    poller->is_stopped = true;
    poller_flush(source);
    if (!poller->is_reading)
        sd_event_source_set_enabled(poller->timer, SD_EVENT_OFF);
}

void poller_add_cost(const Source *source, SourceCost *cost)
{
    cost->daemon_ns += poller_of(source)->cpu_ns;
}
