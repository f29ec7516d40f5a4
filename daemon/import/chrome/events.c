/* Pairs a trace's events into spans, and its counters' values into points. */
#include "import/chrome/items.h"

/* How far an end looks for a start of its name. */
#define MAX_SEARCH 64

typedef enum PhaseFamily {
    FAMILY_COMPLETE,
    FAMILY_THREAD,
    FAMILY_ASYNC,
    FAMILY_COUNTER,
    FAMILY_METADATA,
} PhaseFamily;

static PhaseFamily family_of(const ChromeEvent *event)
{
    switch (event->phase) {
    case 'X':
        return FAMILY_COMPLETE;
    case 'B':
    case 'E':
        return FAMILY_THREAD;
    case 'C':
        return FAMILY_COUNTER;
    case 'M':
        return FAMILY_METADATA;
    default:
        return FAMILY_ASYNC;
    }
}

/* Events of one lane follow each other: those of a thread, of an asynchronous id, or of a counter's series. */
static int by_lane(const ChromeEvent *a, const ChromeEvent *b)
{
    PhaseFamily family = family_of(a);
    if (family != family_of(b))
        return COMPARE(family, family_of(b));
    if (family == FAMILY_ASYNC)
        return COMPARE(a->category, b->category) ?: COMPARE(a->id, b->id) ?: COMPARE(a->has_global_id, b->has_global_id)
                   ?: a->has_global_id ? 0 : COMPARE(a->pid, b->pid);
    if (family == FAMILY_COUNTER)
        return COMPARE(a->pid, b->pid) ?: COMPARE(a->name, b->name) ?: COMPARE(a->id, b->id) ?: COMPARE(a->argument, b->argument);
    return COMPARE(a->pid, b->pid) ?: COMPARE(a->tid, b->tid);
}

static int by_lane_and_time(const void *left, const void *right)
{
    const ChromeEvent *a = left, *b = right;
    return by_lane(a, b) ?: COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->order, b->order);
}

static void add_span(Items *items, const ChromeEvent *event, int64_t duration_ns, SpanState state)
{
    uint64_t key[] = {event->pid, event->name, event->category, family_of(event) == FAMILY_ASYNC};
    Item item = {event->time_ns + duration_ns, duration_ns, event, .state = state, .kind = ITEM_SPAN};
    if (interner_add(&items->tracks, key, sizeof key, &item.track) < 0)
        items->import->failure = -ENOMEM;
    items_add(items, item);
}

static bool is_start(const ChromeEvent *event)
{
    return event->phase == 'B' || event->phase == 'b' || event->phase == 'S';
}

typedef ARRAY(const ChromeEvent *) Starts;

/* 1 more than the place of the innermost open start that it can end, or 0. */
static size_t find_start(const Starts *open, const ChromeEvent *end)
{
    for (size_t i = open->count; i > 0 && open->count - i < MAX_SEARCH; i--)
        if (!end->name || open->items[i - 1]->name == end->name)
            return i;
    return 0;
}

/* Where both have one time, some programs write the end first. */
static bool swap_with_start(ChromeEvent *end, const ChromeEvent *limit)
{
    for (ChromeEvent *later = end + 1; later < limit && later->time_ns == end->time_ns && later - end < MAX_SEARCH;
         later++)
        if (is_start(later) && later->name == end->name) {
            *later = EXCHANGE(*end, *later);
            return true;
        }
    return false;
}

static void pair_lane(Items *items, ChromeEvent *event, const ChromeEvent *limit)
{
    SCOPED(array_release) Starts open = {0};
    for (; event < limit; event++) {
        size_t found = is_start(event) ? 0 : find_start(&open, event);
        if (found) {
            const ChromeEvent *start = open.items[found - 1];
            memmove(&open.items[found - 1], &open.items[found], (open.count-- - found) * sizeof *open.items);
            add_span(items, start, event->time_ns - start->time_ns, SPAN_WHOLE);
        } else if (!is_start(event) && !swap_with_start(event, limit))
            add_span(items, event, 0, SPAN_NO_START);
        else if (ARRAY_PUSH(&open, event) < 0)
            items->import->failure = -ENOMEM;
    }
    ARRAY_EACH(start, &open)
        add_span(items, *start, 0, SPAN_NO_END);
}

/* A value holds until the next, and the last one until the trace ends. */
static void add_points(Items *items, const ChromeEvent *event, const ChromeEvent *limit, int64_t end_ns)
{
    for (; event < limit; event++) {
        int64_t duration_ns =
            (event + 1 < limit ? event[1].time_ns : MAXIMUM(end_ns, event->time_ns + 1)) - event->time_ns;
        if (duration_ns)
            items_add(items, (Item){event->time_ns, duration_ns, event, .kind = ITEM_POINT});
    }
}

static int by_track_and_start(const void *left, const void *right)
{
    const Item *a = left, *b = right;
    return COMPARE(a->kind, b->kind) ?: COMPARE(a->track, b->track) ?: COMPARE(a->event->tid, b->event->tid)
               ?: COMPARE(a->event->time_ns, b->event->time_ns) ?: COMPARE(b->duration_ns, a->duration_ns);
}

/* Asynchronous spans overlap without being inside each other. */
static void mark_nested(Items *items)
{
    ARRAY_SORT(&items->all, by_track_and_start);
    const Item *outer = NULL;
    ARRAY_EACH(item, &items->all) {
        if (item->kind != ITEM_SPAN || item->state != SPAN_WHOLE || family_of(item->event) == FAMILY_ASYNC)
            continue;
        if (outer && outer->track == item->track && outer->event->tid == item->event->tid &&
            item->time_ns <= outer->time_ns)
            item->state = SPAN_NESTED;
        else
            outer = item;
    }
}

void items_add_events(Items *items)
{
    ChromeEvents *events = &items->document->events;
    int64_t end_ns = NO_TIME;
    ARRAY_SORT(events, by_lane_and_time);
    ARRAY_EACH(event, events)
        if (family_of(event) != FAMILY_METADATA)
            end_ns = MAXIMUM(end_ns, event->time_ns + (event->phase == 'X' ? MAXIMUM(event->duration_ns, 0) : 0));
    for (size_t first = 0, end = 1; first < events->count; first = end++) {
        ChromeEvent *event = &events->items[first];
        PhaseFamily family = family_of(event);
        while (family != FAMILY_COMPLETE && end < events->count && by_lane(event, &events->items[end]) == 0)
            end++;
        if (family == FAMILY_COMPLETE)
            add_span(items, event, MAXIMUM(event->duration_ns, 0), event->duration_ns < 0 ? SPAN_NO_END : SPAN_WHOLE);
        else if (family == FAMILY_COUNTER)
            add_points(items, event, events->items + end, end_ns);
        else if (family != FAMILY_METADATA)
            pair_lane(items, event, events->items + end);
    }
    mark_nested(items);
}
