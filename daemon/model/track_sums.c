#include "model/track_sums.h"

#include "base/decimal.h"

READS_TRACKS int span_sums_add(SpanSums *sums, TrackCursor items, TimeRange range)
{
    SpanSums now = *sums;
    for (Span span; span_read(&items, &span);) {
        if (span_start_ns(&span) < 0 || (!span_is_whole(&span) && span.duration_ns))
            return -EBADMSG;
        if (!range_contains(range, span_start_ns(&span)))
            continue;
        if (!span_is_whole(&span)) {
            now.starts_without_end += span.state == SPAN_NO_END;
            now.ends_without_start += span.state == SPAN_NO_START;
            continue;
        }
        if (__builtin_add_overflow(now.sum_ns, span.duration_ns, &now.sum_ns))
            return -EBADMSG;
        now.outermost_ns += span.state == SPAN_WHOLE ? span.duration_ns : 0;
        now.min_ns = now.count++ ? MINIMUM(now.min_ns, span.duration_ns) : span.duration_ns;
        now.max_ns = MAXIMUM(now.max_ns, span.duration_ns);
        now.intra_process_count += span.is_intra_process;
    }
    *sums = now;
    return items.bytes.failed ? -EBADMSG : 0;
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

static inline bool add_change(HeapSums *sums, const HeapChange *change, TimeRange range)
{
    follow_whole_track(sums, change);
    if (change->time_ns >= range.end_ns)
        return true;
    int64_t blocks = heap_change_allocates(change->kind) - heap_change_releases(change->kind);
    sums->live_blocks += blocks;
    if (__builtin_add_overflow(sums->live_bytes, blocks * (int64_t)change->size, &sums->live_bytes))
        return false;
    if (change->time_ns >= range.start_ns)
        return add_change_in_range(sums, change);
    /* A range starts with what is live by then. */
    sums->peak_bytes = sums->has_changes ? sums->peak_bytes : sums->live_bytes;
    return true;
}

static inline void plan_change(HeapPlan *plan, const HeapChange *change, TimeRange range)
{
    if (!range_contains(range, change->time_ns - change->age_ns))
        return;
    if (heap_change_allocates(change->kind))
        plan->digits += decimal_width((uint64_t)change->time_ns) + decimal_width(0) + decimal_width(change->size) +
                        decimal_width(change->tid) +
                        (change->kind == HEAP_REALLOC ? decimal_width(change->previous_size) : 0);
    else {
        plan->digits += decimal_width((uint64_t)change->age_ns) - decimal_width(0);
        plan->lifetimes_ns += (uint64_t)change->age_ns;
    }
}

READS_TRACKS int heap_sums_add(HeapSums *sums, HeapPlan *plan, TrackCursor items, TimeRange range)
{
    while (cursor_has_more(&items.bytes)) {
        size_t bytes_left = (size_t)(items.bytes.end - items.bytes.at);
        if (plan &&
            ARRAY_PUSH(&plan->pieces, (HeapPiece){plan->chunks, bytes_left, items.last, sums->all_allocations}) < 0)
            return -ENOMEM;
        uint64_t end = sums->all_allocations + HEAP_PIECE_ALLOCATIONS;
        for (HeapChange change; sums->all_allocations < end && heap_change_read(&items, &change);) {
            if (!add_change(sums, &change, range))
                return -EBADMSG;
            if (plan)
                plan_change(plan, &change, range);
        }
    }
    if (plan)
        plan->chunks++;
    return items.bytes.failed ? -EBADMSG : 0;
}
