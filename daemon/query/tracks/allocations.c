#include "query/tracks/allocations.h"

typedef struct Lifetime {
    size_t index; /* in its piece */
    int64_t age_ns;
} Lifetime;

typedef ARRAY(Lifetime) Lifetimes;

typedef struct AllocationScan {
    const HeapPieces *pieces;
    ARRAY(Lifetimes) waiting; /* for each piece: from the releases of its blocks in later ones */
    HeapChange *allocations;
} AllocationScan;

static void scan_release(AllocationScan *scan)
{
    ARRAY_EACH(lifetimes, &scan->waiting)
        array_release(lifetimes);
    array_release(&scan->waiting);
    free(scan->allocations);
}

/* The last piece before `end` that starts at or before an allocation. Most blocks are young, so it looks near first. */
static size_t piece_of(const HeapPieces *pieces, size_t end, uint64_t ordinal)
{
    size_t low = end - 1;
    for (size_t step = 1; pieces->items[low].first_ordinal > ordinal; step *= 2) {
        end = low;
        low -= MINIMUM(step, low);
    }
    return low + FIRST_WHERE(end - low - 1, i, pieces->items[low + 1 + i].first_ordinal > ordinal);
}

/* Returns the number of its allocations, -ENOMEM or -EBADMSG. */
READS_TRACKS static ssize_t read_piece(AllocationScan *scan, size_t index, TrackCursor items)
{
    const HeapPieces *pieces = scan->pieces;
    HeapChange *allocations = scan->allocations;
    uint64_t first_ordinal = pieces->items[index].first_ordinal;
    size_t count = 0;
    for (HeapChange change; count < HEAP_PIECE_ALLOCATIONS && heap_change_read(&items, &change);) {
        if (heap_change_allocates(change.kind))
            allocations[count++] = change;
        else if (!heap_change_releases(change.kind))
            continue;
        else if (change.distance < count)
            allocations[count - 1 - change.distance].age_ns = change.age_ns;
        else if (change.distance - count >= first_ordinal)
            return -EBADMSG;
        else {
            uint64_t ordinal = first_ordinal + count - 1 - change.distance;
            size_t owner = piece_of(pieces, index, ordinal);
            Lifetime lifetime = {ordinal - pieces->items[owner].first_ordinal, change.age_ns};
            if (ARRAY_PUSH(&scan->waiting.items[owner], lifetime) < 0)
                return -ENOMEM;
        }
    }
    ARRAY_EACH(lifetime, &scan->waiting.items[index])
        if (lifetime->index < count)
            allocations[lifetime->index].age_ns = lifetime->age_ns;
    array_release(&scan->waiting.items[index]);
    return (ssize_t)count;
}

static size_t keep_in_range(HeapChange *allocations, size_t count, TimeRange range)
{
    size_t kept = 0;
    while (kept < count && range_contains(range, allocations[kept].time_ns))
        kept++;
    for (size_t i = kept; i < count; i++)
        if (range_contains(range, allocations[i].time_ns))
            allocations[kept++] = allocations[i];
    return kept;
}

int allocations_each_backwards(const SelectedTrack *track, TimeRange range, AllocationsVisit visit, void *context,
                               Error *error)
{
    const HeapPieces *pieces = &track->plan.pieces;
    SCOPED(scan_release)
    AllocationScan scan = {pieces, .allocations = malloc(HEAP_PIECE_ALLOCATIONS * sizeof(HeapChange))};
    if (!scan.allocations || ARRAY_EXTEND(&scan.waiting, pieces->count) < 0)
        return error_memory(error);
    Cursor chunk = {0};
    for (size_t i = pieces->count; i-- > 0;) {
        const HeapPiece *piece = &pieces->items[i];
        if (i + 1 == pieces->count || piece->chunk != piece[1].chunk)
            chunk = track_chunk_items(track->database, &track->chunks.items[piece->chunk]).bytes;
        ssize_t count = -EBADMSG;
        if (piece->bytes_left <= (size_t)(chunk.end - chunk.at)) {
            TrackCursor items = {cursor_over(chunk.end - piece->bytes_left, piece->bytes_left), piece->last};
            count = read_piece(&scan, i, items);
        }
        if (count == -ENOMEM)
            return error_memory(error);
        if (count < 0)
            database_damaged(track->database);
        int r = database_check(track->database, error);
        if (r < 0)
            return r;

        size_t kept = keep_in_range(scan.allocations, (size_t)count, range);
        r = visit(context, scan.allocations, kept, error);
        if (r < 0)
            return r;
    }
    return 0;
}
