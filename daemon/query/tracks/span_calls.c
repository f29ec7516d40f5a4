#include "query/tracks/span_calls.h"

#include "query/tracks/spans.h"

const Column call_columns[CALL_COLUMN_COUNT] = {
    {"tid", .kind = COLUMN_COUNT}, {"start", .kind = COLUMN_MOMENT},    {"duration", .kind = COLUMN_DURATION},
    {"nested", COLUMN_COUNT, ""},  {"intra_process", COLUMN_COUNT, ""},
};

/* How far one track has been read. */
typedef struct CallLane {
    size_t next_chunk;
    Buffer bytes;
    TrackCursor items;
    bool has_call;
    Span call;
} CallLane;

/* When a lane's next call ends or, if that is in a chunk yet to be read, when that chunk's window starts. */
typedef struct Turn {
    int64_t time_ns;
    size_t lane;
} Turn;

typedef struct Merging {
    const Tracks *tracks;
    ARRAY(CallLane) lanes;
    ARRAY(Turn) turns; /* a binary heap, with the earliest first */
} Merging;

static void merging_release(Merging *merging)
{
    ARRAY_EACH(lane, &merging->lanes)
        buffer_release(&lane->bytes);
    array_release(&merging->lanes);
    array_release(&merging->turns);
}

static int by_time(const void *left, const void *right)
{
    const Turn *a = left, *b = right;
    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->lane, b->lane);
}

static void replace_earliest(Merging *merging, Turn turn)
{
    Turn *turns = merging->turns.items;
    size_t at = 0;
    for (size_t child = 1; child < merging->turns.count; at = child, child = 2 * at + 1) {
        child += child + 1 < merging->turns.count && by_time(&turns[child + 1], &turns[child]) < 0;
        if (by_time(&turn, &turns[child]) < 0)
            break;
        turns[at] = turns[child];
    }
    turns[at] = turn;
}

static int load_chunk(CallLane *lane, const SelectedTrack *track)
{
    lane->items = track_chunk_items(track->database, &track->chunks.items[lane->next_chunk++]);
    buffer_append(&lane->bytes, lane->items.bytes.at, (size_t)(lane->items.bytes.end - lane->items.bytes.at));
    lane->items.bytes = cursor_over(lane->bytes.bytes, lane->bytes.size);
    return lane->bytes.failed ? -ENOMEM : 0;
}

static void advance(Merging *merging, size_t index)
{
    CallLane *lane = &merging->lanes.items[index];
    const TrackChunks *chunks = &merging->tracks->all.items[index].chunks;
    while (span_read(&lane->items, &lane->call))
        if (span_is_call_in(&lane->call, merging->tracks->range)) {
            lane->has_call = true;
            return replace_earliest(merging, (Turn){lane->call.end_ns, index});
        }

    lane->has_call = false;
    buffer_release(&lane->bytes);
    if (lane->next_chunk < chunks->count)
        return replace_earliest(merging, (Turn){chunks->items[lane->next_chunk].window_start_ns, index});

    /* The lane is finished, so the last of the heap takes its turn. */
    merging->turns.count--;
    replace_earliest(merging, merging->turns.items[merging->turns.count]);
}

int calls_each(const Tracks *tracks, size_t count, CallVisit visit, void *context, Error *error)
{
    SCOPED(merging_release) Merging merging = {.tracks = tracks};
    if (ARRAY_EXTEND(&merging.lanes, tracks->all.count) < 0 || ARRAY_EXTEND(&merging.turns, tracks->all.count) < 0)
        return error_memory(error);
    for (size_t i = 0; i < tracks->all.count; i++)
        merging.turns.items[i] = (Turn){tracks->all.items[i].chunks.items[0].window_start_ns, i};
    ARRAY_SORT(&merging.turns, by_time);

    while (count && merging.turns.count) {
        size_t index = merging.turns.items[0].lane;
        CallLane *lane = &merging.lanes.items[index];
        const Span *call = &lane->call;
        if (!lane->has_call && load_chunk(lane, &tracks->all.items[index]) < 0)
            return error_memory(error);
        if (lane->has_call && !visit(context, index,
                                     (int64_t[]){call->tid, span_start_ns(call), call->duration_ns,
                                                 call->state == SPAN_NESTED, call->is_intra_process}))
            break;
        count -= lane->has_call;
        advance(&merging, index);
    }
    return tracks_check(tracks, error);
}

size_t calls_choose(const Tracks *tracks, size_t limit, Report *report)
{
    size_t count = 0;
    ARRAY_EACH(track, &tracks->all)
        count += track->spans.count;
    return report_limit(report, count, limit);
}

typedef struct CallListing {
    const Tracks *tracks;
    Table *table;
} CallListing;

static bool add_row(void *context, size_t track, const int64_t numbers[CALL_COLUMN_COUNT])
{
    const CallListing *listing = context;
    spans_add_name_cells(listing->table, &listing->tracks->all.items[track]);
    for (size_t i = 0; i < CALL_COLUMN_COUNT; i++)
        table_number(listing->table, true, numbers[i]);
    return !listing->table->failed;
}

int calls_list(const Tracks *tracks, size_t count, Report *report, Error *error)
{
    spans_add_name_columns(&report->table, tracks);
    table_add_columns(&report->table, call_columns, CALL_COLUMN_COUNT);
    int r = calls_each(tracks, count, add_row, &(CallListing){tracks, &report->table}, error);
    return report->table.failed ? error_memory(error) : r;
}
