#include "model/track_sums.h"

bool span_sums_add(SpanSums *sums, TrackCursor items, TimeRange range)
{
    SpanSums now = *sums;
    for (Span span; span_read(&items, &span);) {
        if (span_start_ns(&span) < 0 || (!span_is_whole(&span) && span.duration_ns))
            return false;
        if (!range_contains(range, span_start_ns(&span)))
            continue;
        if (!span_is_whole(&span)) {
            now.starts_without_end += span.state == SPAN_NO_END;
            now.ends_without_start += span.state == SPAN_NO_START;
            continue;
        }
        if (__builtin_add_overflow(now.sum_ns, span.duration_ns, &now.sum_ns))
            return false;
        now.outermost_ns += span.state == SPAN_WHOLE ? span.duration_ns : 0;
        now.min_ns = now.count++ ? MINIMUM(now.min_ns, span.duration_ns) : span.duration_ns;
        now.max_ns = MAXIMUM(now.max_ns, span.duration_ns);
        now.intra_process_count += span.is_intra_process;
    }
    *sums = now;
    return !items.bytes.failed;
}

static inline void follow_whole_track(HeapSums *sums, const HeapChange *change)
{
    sums->first_ns = sums->has_begun ? sums->first_ns : change->time_ns;
    sums->has_begun = true;
    sums->last_ns = change->time_ns;
    if (heap_change_allocates(change->kind)) {
        sums->all_allocations++;
        sums->all_live_bytes += change->size;
    } else if (heap_change_releases(change->kind)) {
        sums->has_holes |= change->distance >= sums->all_allocations || change->size > sums->all_live_bytes;
        sums->all_live_bytes -= change->size;
    }
}

static inline bool add_change_in_range(HeapSums *sums, const HeapChange *change)
{
    if (!sums->has_changes)
        sums->busy = (TimeRange){change->time_ns, change->time_ns};
    sums->has_changes = true;
    sums->busy.start_ns = MINIMUM(sums->busy.start_ns, change->time_ns);
    sums->busy.end_ns = MAXIMUM(sums->busy.end_ns, change->time_ns);
    sums->changes[change->kind]++;
    sums->peak_bytes = MAXIMUM(sums->peak_bytes, sums->live_bytes);
    if (change->kind == HEAP_RELEASE)
        sums->lifetimes_ns += (double)change->age_ns;
    if (!heap_change_allocates(change->kind))
        return true;
    sums->allocations++;
    return !__builtin_add_overflow(sums->allocated_bytes, change->size, &sums->allocated_bytes);
}

bool heap_sums_add(HeapSums *sums, TrackCursor items, TimeRange range)
{
    HeapSums now = *sums;
    for (HeapChange change; heap_change_read(&items, &change);) {
        follow_whole_track(&now, &change);
        if (change.time_ns >= range.end_ns)
            continue;
        int64_t blocks = heap_change_allocates(change.kind) - heap_change_releases(change.kind);
        now.live_blocks += blocks;
        if (__builtin_add_overflow(now.live_bytes, blocks * (int64_t)change.size, &now.live_bytes))
            return false;
        /* A range starts with what is live by then. */
        if (change.time_ns < range.start_ns && !now.has_changes)
            now.peak_bytes = now.live_bytes;
        else if (change.time_ns >= range.start_ns && !add_change_in_range(&now, &change))
            return false;
    }
    *sums = now;
    return !items.bytes.failed;
}
