#include "query/tracks/span_spread.h"

#include <math.h>

#define SEARCH_SLOTS 4096

/* Calls come by their ends. This many may overlap, and still be put in the order of their starts. */
#define TIMER_MOST_OVERLAPPING 64

/*
 * Finds the duration that has a rank. Each reading counts the candidates into slots of equal width, and goes on with
 * one slot's; once they are few, it keeps them.
 */
typedef struct PercentileSearch {
    int64_t least_ns, most_ns;
    uint64_t candidates, rank; /* among those, from 0 */
    bool keeps;
    unsigned shift;
    size_t used;
    int64_t slots[SEARCH_SLOTS];
} PercentileSearch;

typedef struct Timer {
    const TimeRanges *blind_times;
    int64_t waiting_ns[TIMER_MOST_OVERLAPPING]; /* a ring of starts, in rising order */
    size_t first, count;
    int64_t last_ns; /* the start before those, or -1 */
    bool is_disordered;
    uint64_t intervals;
    double squares;
} Timer;

static void search_start(PercentileSearch *search, const SpanSums *sums, unsigned percent)
{
    search->candidates = sums->count;
    search->rank = (sums->count * percent + 99) / 100 - 1;
    search->least_ns = search->rank == sums->count - 1 ? sums->max_ns : sums->min_ns;
    search->most_ns = sums->max_ns;
}

static bool search_is_done(const PercentileSearch *search)
{
    return search->least_ns >= search->most_ns;
}

static void search_begin_reading(PercentileSearch *search)
{
    uint64_t width = (uint64_t)(search->most_ns - search->least_ns);
    for (search->shift = 0; width >> search->shift >= SEARCH_SLOTS;)
        search->shift++;
    search->keeps = search->shift && search->candidates <= SEARCH_SLOTS;
    search->used = search->keeps ? 0 : (width >> search->shift) + 1;
    memset(search->slots, 0, search->used * sizeof *search->slots);
}

static inline void search_add(PercentileSearch *search, int64_t duration_ns)
{
    uint64_t above_ns = (uint64_t)(duration_ns - search->least_ns);
    if (above_ns > (uint64_t)(search->most_ns - search->least_ns))
        return;
    if (!search->keeps)
        search->slots[above_ns >> search->shift]++;
    else if (search->used < SEARCH_SLOTS)
        search->slots[search->used++] = duration_ns;
}

static int by_value(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static void search_end_reading(PercentileSearch *search)
{
    if (search->keeps) {
        array_sort(search->slots, search->used, sizeof *search->slots, by_value);
        search->least_ns = search->most_ns = search->rank < search->used ? search->slots[search->rank] : 0;
        return;
    }
    size_t slot = 0;
    for (; slot + 1 < search->used && search->rank >= (uint64_t)search->slots[slot]; slot++)
        search->rank -= (uint64_t)search->slots[slot];
    search->candidates = (uint64_t)search->slots[slot];
    search->least_ns += (int64_t)(slot << search->shift);
    search->most_ns = MINIMUM(search->most_ns, search->least_ns + ((int64_t)1 << search->shift) - 1);
}

void spread_find_blind_times(const SelectedSegment *segment, TimeRanges *times)
{
    Database *database = segment->database;
    ARRAY_EACH(window, &segment->windows) {
        SCOPED(quality_release) Quality losses = {0};
        SCOPED(array_release) SourcePauses pauses = {0};
        reader_losses(database, window, SOURCE_BIT(SOURCE_ROS2), &losses);
        reader_source_pauses(database, window, 0, &pauses);
        if (losses.lost.count)
            reader_has_memory(database, ARRAY_PUSH(times, window->range));
        ARRAY_EACH(pause, &pauses)
            reader_has_memory(database, ARRAY_PUSH(times, pause->range));
    }
}

static bool overlaps_any(const TimeRanges *times, TimeRange range)
{
    ARRAY_EACH(time, times)
        if (time->start_ns < range.end_ns && time->end_ns > range.start_ns)
            return true;
    return false;
}

static int64_t *waiting_at(Timer *timer, size_t index)
{
    return &timer->waiting_ns[(timer->first + index) % TIMER_MOST_OVERLAPPING];
}

static void timer_take_earliest(Timer *timer, Spread *spread)
{
    int64_t start_ns = *waiting_at(timer, 0);
    timer->first++;
    timer->count--;
    TimeRange interval = {EXCHANGE(timer->last_ns, start_ns), start_ns};
    if (interval.start_ns < 0)
        return;
    int64_t error_ns = interval.end_ns - interval.start_ns - spread->period_ns;
    if (error_ns > spread->period_ns / 2 && overlaps_any(timer->blind_times, interval)) {
        spread->doubtful_intervals++;
        return;
    }
    timer->intervals++;
    timer->squares += (double)error_ns * (double)error_ns;
    spread->max_jitter_ns = MAXIMUM(spread->max_jitter_ns, llabs(error_ns));
}

static void timer_add(Timer *timer, const Span *span, Spread *spread)
{
    spread->overruns += span->duration_ns > spread->period_ns;
    if (timer->count == TIMER_MOST_OVERLAPPING)
        timer_take_earliest(timer, spread);
    int64_t start_ns = span_start_ns(span);
    if (start_ns < timer->last_ns) {
        timer->is_disordered = true;
        return;
    }
    size_t at = timer->count++;
    for (; at && *waiting_at(timer, at - 1) > start_ns; at--)
        *waiting_at(timer, at) = *waiting_at(timer, at - 1);
    *waiting_at(timer, at) = start_ns;
}

/* A start without an end is stored long after its time, so those are found first and then put in their places. */
static int measure_timer(const SelectedTrack *track, TimeRange range, const TimeRanges *blind_times, Spread *spread)
{
    SCOPED(array_release) ARRAY(int64_t) unended = {0};
    if (track->spans.starts_without_end)
        SPANS_EACH(span, track)
            if (span.state == SPAN_NO_END && range_contains(range, span.end_ns) &&
                ARRAY_PUSH(&unended, span.end_ns) < 0)
                return -ENOMEM;
    ARRAY_SORT(&unended, by_value);

    Timer timer = {blind_times, .last_ns = -1};
    size_t next = 0;
    SPANS_EACH(span, track) {
        if (!span_is_call_in(&span, range))
            continue;
        for (; next < unended.count && unended.items[next] <= span_start_ns(&span); next++)
            timer_add(&timer, &(Span){.end_ns = unended.items[next]}, spread);
        timer_add(&timer, &span, spread);
    }
    for (; next < unended.count; next++)
        timer_add(&timer, &(Span){.end_ns = unended.items[next]}, spread);
    while (timer.count)
        timer_take_earliest(&timer, spread);
    spread->has_jitter = timer.intervals && !timer.is_disordered;
    if (spread->has_jitter)
        spread->jitter_ns = llround(MINIMUM(sqrt(timer.squares / (double)timer.intervals), 9e18));
    return 0;
}

/* Each bound is the same multiple of the one before. */
static void choose_bounds(const SpanSums *sums, int64_t bounds_ns[SPREAD_BUCKETS])
{
    double least = (double)MAXIMUM(sums->min_ns, 1), ratio = (double)sums->max_ns / least;
    for (size_t i = 0; i < SPREAD_BUCKETS; i++) {
        int64_t bound_ns = (int64_t)(least * pow(ratio, (double)(i + 1) / SPREAD_BUCKETS));
        bounds_ns[i] = i + 1 < SPREAD_BUCKETS ? MINIMUM(MAXIMUM(bound_ns, sums->min_ns), sums->max_ns) : sums->max_ns;
    }
}

static int count_calls(const SelectedTrack *track, TimeRange range, Spread *spread)
{
    SCOPED(interner_release) Interner threads = INTERNER_OF(uint32_t);
    int64_t last_tid = -1;
    choose_bounds(&track->spans, spread->bounds_ns);
    SPANS_EACH(span, track) {
        if (!span_is_call_in(&span, range))
            continue;
        size_t bucket = 0;
        for (size_t i = 0; i + 1 < SPREAD_BUCKETS; i++)
            bucket += span.duration_ns > spread->bounds_ns[i];
        spread->buckets[bucket]++;
        uint32_t id, tid = span.tid;
        if (EXCHANGE(last_tid, tid) != tid && interner_add(&threads, &tid, sizeof tid, &id) < 0)
            return -ENOMEM;
    }
    spread->threads = threads.count;
    return 0;
}

static int find_percentiles(const SelectedTrack *track, TimeRange range, Spread *spread)
{
    AUTO(free) PercentileSearch *middle = malloc(2 * sizeof *middle);
    if (!middle)
        return -ENOMEM;
    PercentileSearch *high = middle + 1;
    search_start(middle, &track->spans, 50);
    search_start(high, &track->spans, 99);
    while (!search_is_done(middle) || !search_is_done(high)) {
        search_begin_reading(middle);
        search_begin_reading(high);
        SPANS_EACH(span, track)
            if (span_is_call_in(&span, range)) {
                search_add(middle, span.duration_ns);
                search_add(high, span.duration_ns);
            }
        search_end_reading(middle);
        search_end_reading(high);
    }
    spread->p50_ns = middle->least_ns;
    spread->p99_ns = high->least_ns;
    return 0;
}

READS_TRACKS int spread_measure(const SelectedTrack *track, TimeRange range, const TimeRanges *blind_times, Spread *ret)
{
    uint64_t period_ns = 0;
    text_parse_number(track_label(track, LABEL_SPAN_PERIOD), 1, INT64_MAX, &period_ns);
    Spread spread = {.period_ns = (int64_t)period_ns};
    if (count_calls(track, range, &spread) < 0 || find_percentiles(track, range, &spread) < 0 ||
        (period_ns && measure_timer(track, range, blind_times, &spread) < 0))
        return -ENOMEM;
    *ret = spread;
    return 0;
}
