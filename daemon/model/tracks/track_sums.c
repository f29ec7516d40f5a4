#include "model/tracks/track_sums.h"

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
        now.min_ns = now.count ? MINIMUM(now.min_ns, span.duration_ns) : span.duration_ns;
        now.count++;
        now.max_ns = MAXIMUM(now.max_ns, span.duration_ns);
        now.intra_process_count += span.is_intra_process;
    }
    *sums = now;
    return items.bytes.failed ? -EBADMSG : 0;
}

uint64_t heap_allocation_count(const HeapSums *sums)
{
    uint64_t count = 0;
    for (HeapChangeKind kind = 0; heap_change_allocates(kind); kind++)
        count += sums->changes[kind];
    return count;
}

bool heap_has_changes(const HeapSums *sums)
{
    return memcmp(sums->changes, (uint64_t[HEAP_CHANGE_KIND_COUNT]){0}, sizeof sums->changes) != 0;
}

static inline size_t digits_of(const HeapChange *allocation)
{
    return decimal_width((uint64_t)allocation->time_ns) + decimal_width(0) + decimal_width(allocation->size) +
           decimal_width(allocation->tid) +
           (allocation->kind == HEAP_REALLOC ? decimal_width(allocation->previous_size) : 0);
}

static inline bool add_allocation(HeapSums *sums, HeapPlan *plan, const HeapChange *change, TimeRange range)
{
    sums->all_allocations++;
    sums->all_live_bytes += change->size;
    if (change->time_ns >= range.end_ns)
        return true;
    sums->live_blocks++;
    if (__builtin_add_overflow(sums->live_bytes, change->size, &sums->live_bytes))
        return false;
    if (change->time_ns < range.start_ns)
        return true;
    sums->changes[change->kind]++;
    if (plan)
        plan->digits += digits_of(change);
    return !__builtin_add_overflow(sums->allocated_bytes, change->size, &sums->allocated_bytes);
}

/* A peak ends with a release, unless it lasts to the end. */
static inline bool add_release(HeapSums *sums, HeapPlan *plan, const HeapChange *change, TimeRange range)
{
    if (change->distance >= sums->all_allocations || change->size > sums->all_live_bytes)
        sums->has_holes = true;
    sums->all_live_bytes -= change->size;
    if (plan && range_contains(range, change->time_ns - change->age_ns)) {
        plan->digits += decimal_width((uint64_t)change->age_ns) - decimal_width(0);
        plan->lifetimes_ns += (uint64_t)change->age_ns;
    }
    if (change->time_ns >= range.end_ns)
        return true;
    if (change->time_ns >= range.start_ns) {
        sums->changes[change->kind]++;
        sums->lifetimes_ns += change->kind == HEAP_RELEASE ? (uint64_t)change->age_ns : 0;
        sums->earlier_peak_bytes = MAXIMUM(sums->earlier_peak_bytes, sums->live_bytes);
    }
    sums->live_blocks--;
    return !__builtin_sub_overflow(sums->live_bytes, change->size, &sums->live_bytes);
}

static inline bool add_change(HeapSums *sums, HeapPlan *plan, const HeapChange *change, TimeRange range)
{
    if (heap_change_allocates(change->kind))
        return add_allocation(sums, plan, change, range);
    if (heap_change_releases(change->kind))
        return add_release(sums, plan, change, range);
    sums->changes[change->kind] += range_contains(range, change->time_ns);
    return true;
}

READS_TRACKS int heap_sums_add(HeapSums *sums, HeapPlan *plan, TrackCursor chunk, TimeRange range)
{
    HeapChange first;
    TrackCursor items = chunk;
    if (!sums->has_begun && heap_change_read(&chunk, &first)) {
        sums->has_begun = true;
        sums->first_ns = first.time_ns;
    }
    while (cursor_has_more(&items.bytes)) {
        size_t bytes_left = (size_t)(items.bytes.end - items.bytes.at);
        if (plan &&
            ARRAY_PUSH(&plan->pieces, (HeapPiece){plan->chunks, bytes_left, items.last, sums->all_allocations}) < 0)
            return -ENOMEM;
        uint64_t end = sums->all_allocations + HEAP_PIECE_ALLOCATIONS;
        for (HeapChange change; sums->all_allocations < end && heap_change_read(&items, &change);)
            if (!add_change(sums, plan, &change, range))
                return -EBADMSG;
        sums->last_ns = items.last.time_ns;
    }
    if (plan)
        plan->chunks++;
    return items.bytes.failed ? -EBADMSG : 0;
}
