#include "import/ctf/trace_sink.h"

#include "base/io.h"
#include "model/window/dump.h"

#define WINDOW_NS NS_PER_S

/* A window ends early at this size, which the caches hold on its way to the store, and more for each of its tracks. */
#define WINDOW_BYTES (512 * KIB)
#define WINDOW_BYTES_PER_TRACK (1 * KIB)

void trace_sink_release(TraceSink *trace_sink)
{
    window_free(trace_sink->window);
    buffer_release(&trace_sink->bytes);
}

static void flush(TraceSink *trace_sink)
{
    Buffer *bytes = &trace_sink->bytes;
    if (!trace_sink->failure)
        trace_sink->failure = bytes->failed ? -ENOMEM : io_write_all(trace_sink->fd, bytes->bytes, bytes->size);
    buffer_clear(bytes);
}

static void open_window(TraceSink *trace_sink, int64_t start_ns)
{
    trace_sink->window = window_new();
    if (trace_sink->window)
        trace_sink->window->serial = (uint64_t)start_ns;
    else
        trace_sink->failure = -ENOMEM;
    trace_sink->due_ns = start_ns + WINDOW_NS;
}

static void close_window(TraceSink *trace_sink, int64_t end_ns)
{
    if (!trace_sink->window)
        return;
    end_ns = MAXIMUM(end_ns, (int64_t)trace_sink->window->serial + 1);
    trace_sink->before_end(trace_sink->context, end_ns);
    AUTO(window_free) Window *window = TAKE(trace_sink->window);
    window->end_ns = trace_sink->ended_ns = end_ns;
    window->sources = trace_sink->sources | SOURCE_BIT(SOURCE_EVENTS);
    memcpy(window->lost, trace_sink->lost, sizeof window->lost);
    memset(trace_sink->lost, 0, sizeof trace_sink->lost);
    trace_sink->due_ns = 0;
    dump_stream_window(&trace_sink->bytes, window);
    flush(trace_sink);
}

/* Windows leave no gaps: a time without items is one long window. */
void trace_sink_turn(TraceSink *trace_sink, int64_t time_ns)
{
    if (trace_sink->window)
        close_window(trace_sink, MINIMUM((int64_t)trace_sink->window->serial + WINDOW_NS, time_ns));
    int64_t start_ns = trace_sink->ended_ns ?: time_ns;
    if (time_ns - start_ns >= WINDOW_NS) {
        open_window(trace_sink, start_ns);
        close_window(trace_sink, time_ns - (time_ns - start_ns) % WINDOW_NS);
    }
    open_window(trace_sink, trace_sink->ended_ns ?: time_ns);
}

static void lose(Sink *sink, SourceId source, Loss loss, uint64_t count)
{
    TraceSink *trace_sink = CONTAINER_OF(sink, TraceSink, sink);
    trace_sink->lost[source][loss] += count;
    trace_sink->lost_in_all[loss] += count;
}

static bool is_full(const Window *window)
{
    return window->track_bytes >= WINDOW_BYTES &&
           window->track_bytes >= WINDOW_BYTES + window->tracks.count * WINDOW_BYTES_PER_TRACK;
}

static void add_span(Sink *sink, Track *track, const Span *span)
{
    TraceSink *trace_sink = CONTAINER_OF(sink, TraceSink, sink);
    const Window *window = trace_sink->window;
    if (!window || is_full(window) ||
        (track->window_mark != window->serial + 1 && window->label_sets.keys.size >= 32 * WINDOW_BYTES) ||
        window->tracks.count >= WINDOW_MAX_TRACKS / 2)
        trace_sink_turn(trace_sink, trace_sink->latest_ns);
    if (trace_sink->window && window_add_span(trace_sink->window, track, span) < 0)
        trace_sink->failure = -ENOMEM;
    trace_sink->span_counts[span->state]++;
}

/* A heap is in the middle of a change, so the window ends only before the next event. */
static void add_heap_change(Sink *sink, Track *track, const HeapChange *change)
{
    TraceSink *trace_sink = CONTAINER_OF(sink, TraceSink, sink);
    Window *window = trace_sink->window;
    if (!window || window_add_heap_change(window, track, change) < 0)
        trace_sink->failure = -ENOMEM;
    else if (is_full(window) || window->tracks.count >= WINDOW_MAX_TRACKS / 2)
        trace_sink->due_ns = 0;
    trace_sink->change_counts[change->kind]++;
}

static void add_points(Sink *sink, const Counter *counter, const Point *points, size_t count)
{
    TraceSink *trace_sink = CONTAINER_OF(sink, TraceSink, sink);
    if (!trace_sink->window || window_add_points(trace_sink->window, counter, points, count) < 0)
        trace_sink->failure = -ENOMEM;
}

void trace_sink_init(TraceSink *trace_sink, int fd, void (*before_end)(void *context, int64_t end_ns), void *context)
{
    *trace_sink =
        (TraceSink){{.add_points = add_points, .add_span = add_span, .add_heap_change = add_heap_change, .lose = lose},
                    .fd = fd,
                    .before_end = before_end,
                    .context = context};
}

/* Losses may have come since the last window. */
static void close_last(TraceSink *trace_sink)
{
    static const uint64_t none[SOURCE_COUNT][LOSS_COUNT];
    if (!trace_sink->window && trace_sink->ended_ns && memcmp(trace_sink->lost, none, sizeof none) != 0)
        open_window(trace_sink, trace_sink->ended_ns);
    close_window(trace_sink, trace_sink->latest_ns + 1);
}

void trace_sink_pause(TraceSink *trace_sink)
{
    close_last(trace_sink);
    dump_stream_pause(&trace_sink->bytes);
    flush(trace_sink);
}

void trace_sink_finish(TraceSink *trace_sink, const char *summary, const StringArray *notes)
{
    close_last(trace_sink);
    dump_stream_end(&trace_sink->bytes, summary, notes);
    flush(trace_sink);
}
