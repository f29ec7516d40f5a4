#include "import/ctf/outlet.h"

#include "base/io.h"
#include "model/dump.h"

#define WINDOW_NS NS_PER_S

/* A window ends early at this size, which the caches hold on its way to the store, and more for each of its tracks. */
#define WINDOW_BYTES (512 * KIB)
#define WINDOW_BYTES_PER_TRACK (1 * KIB)

void outlet_release(Outlet *outlet)
{
    window_free(outlet->window);
    buffer_release(&outlet->bytes);
}

static void flush(Outlet *outlet)
{
    Buffer *bytes = &outlet->bytes;
    outlet->failure = outlet->failure ?: bytes->failed ? -ENOMEM : io_write_all(outlet->fd, bytes->bytes, bytes->size);
    buffer_clear(bytes);
}

static void open_window(Outlet *outlet, int64_t start_ns)
{
    if ((outlet->window = window_new()))
        outlet->window->serial = (uint64_t)start_ns;
    else
        outlet->failure = -ENOMEM;
    outlet->due_ns = start_ns + WINDOW_NS;
}

static void close_window(Outlet *outlet, int64_t end_ns)
{
    if (!outlet->window)
        return;
    end_ns = MAXIMUM(end_ns, (int64_t)outlet->window->serial + 1);
    outlet->before_end(outlet->context, end_ns);
    AUTO(window_free) Window *window = TAKE(outlet->window);
    window->end_ns = outlet->ended_ns = end_ns;
    window->sources = outlet->sources | SOURCE_BIT(SOURCE_EVENTS);
    memcpy(window->lost, outlet->lost, sizeof window->lost);
    memset(outlet->lost, 0, sizeof outlet->lost);
    outlet->due_ns = 0;
    dump_stream_window(&outlet->bytes, window);
    flush(outlet);
}

/* Windows leave no gaps: a time without items is one long window. */
void outlet_turn(Outlet *outlet, int64_t time_ns)
{
    if (outlet->window)
        close_window(outlet, MINIMUM((int64_t)outlet->window->serial + WINDOW_NS, time_ns));
    int64_t start_ns = outlet->ended_ns ?: time_ns;
    if (time_ns - start_ns >= WINDOW_NS) {
        open_window(outlet, start_ns);
        close_window(outlet, time_ns - (time_ns - start_ns) % WINDOW_NS);
    }
    open_window(outlet, outlet->ended_ns ?: time_ns);
}

static void lose(Sink *sink, SourceId source, Loss loss, uint64_t count)
{
    Outlet *outlet = CONTAINER_OF(sink, Outlet, sink);
    outlet->lost[source][loss] += count;
    outlet->lost_in_all[loss] += count;
}

static bool is_full(const Window *window)
{
    return window->track_bytes >= WINDOW_BYTES &&
           window->track_bytes >= WINDOW_BYTES + window->tracks.count * WINDOW_BYTES_PER_TRACK;
}

static void add_span(Sink *sink, Track *track, const Span *span)
{
    Outlet *outlet = CONTAINER_OF(sink, Outlet, sink);
    const Window *window = outlet->window;
    if (!window || is_full(window) ||
        (track->window_mark != window->serial + 1 && window->label_sets.keys.size >= 32 * WINDOW_BYTES) ||
        window->tracks.count >= WINDOW_MAX_TRACKS / 2)
        outlet_turn(outlet, outlet->latest_ns);
    if (outlet->window && window_add_span(outlet->window, track, span) < 0)
        outlet->failure = -ENOMEM;
    outlet->span_counts[span->state]++;
}

/* A heap is in the middle of a change, so the window ends only before the next event. */
static void add_heap_change(Sink *sink, Track *track, const HeapChange *change)
{
    Outlet *outlet = CONTAINER_OF(sink, Outlet, sink);
    Window *window = outlet->window;
    if (!window || window_add_heap_change(window, track, change) < 0)
        outlet->failure = -ENOMEM;
    else if (is_full(window) || window->tracks.count >= WINDOW_MAX_TRACKS / 2)
        outlet->due_ns = 0;
    outlet->change_counts[change->kind]++;
}

static void add_points(Sink *sink, const Counter *counter, const Point *points, size_t count)
{
    Outlet *outlet = CONTAINER_OF(sink, Outlet, sink);
    if (!outlet->window || window_add_points(outlet->window, counter, points, count) < 0)
        outlet->failure = -ENOMEM;
}

void outlet_init(Outlet *outlet, int fd, void (*before_end)(void *context, int64_t end_ns), void *context)
{
    *outlet =
        (Outlet){{.add_points = add_points, .add_span = add_span, .add_heap_change = add_heap_change, .lose = lose},
                 .fd = fd,
                 .before_end = before_end,
                 .context = context};
}

/* Losses may have come since the last window. */
static void close_last(Outlet *outlet)
{
    static const uint64_t none[SOURCE_COUNT][LOSS_COUNT];
    if (!outlet->window && outlet->ended_ns && memcmp(outlet->lost, none, sizeof none) != 0)
        open_window(outlet, outlet->ended_ns);
    close_window(outlet, outlet->latest_ns + 1);
}

void outlet_pause(Outlet *outlet)
{
    close_last(outlet);
    dump_stream_pause(&outlet->bytes);
    flush(outlet);
}

void outlet_finish(Outlet *outlet, const char *summary, const StringArray *notes)
{
    close_last(outlet);
    dump_stream_end(&outlet->bytes, summary, notes);
    flush(outlet);
}
