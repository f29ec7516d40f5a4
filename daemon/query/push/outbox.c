#include "query/push/outbox.h"

#include <stdio.h>

#include "query/profile/query.h"
#include "store/layout.h"
#include "store/read/copier.h"
#include "store/read/copies.h"
#include "store/read/stack_tree.h"

/* One answer's worth. The rest is only counted. */
#define BATCH_SAMPLES 100000
#define BATCH_WINDOWS 1000

/* Past this many, the marks of drained segments are given up, so that the cursor stays small. */
#define MANY_MARKS 256

#define NOT_SELECTED UINT32_MAX

typedef struct OutboxScan {
    const OutboxRequest *request;
    Outbox *outbox;
    Selector selector;
    StringArray by;

    /* Of one segment. */
    Database *database;
    uint32_t stack_count;
    IdArray labels_of; /* for each series: its label set + 1, NOT_SELECTED, or 0 until it is met */
    TallyItems items;
} OutboxScan;

static void reading_release(OutboxScan *reading)
{
    selector_release(&reading->selector);
    strings_release(&reading->by);
    array_release(&reading->labels_of);
    array_release(&reading->items);
}

void outbox_release(Outbox *outbox)
{
    push_cursor_release(&outbox->cursor);
    profile_free(TAKE(outbox->profile));
    array_release(&outbox->windows);
}

static int meet_series(OutboxScan *reading, uint32_t id, Error *error)
{
    StoredSeries series = {0};
    reader_series(reading->database, id, &series);
    SCOPED(buffer_release) Buffer all = series.labels, kept = {0};
    reading->labels_of.items[id] = NOT_SELECTED;
    int r = reading->database->failure || !*series.unit || !selector_allows_type(&reading->selector, series.type)
                ? 0
                : selector_matches(&reading->selector, labels_in(&all), NULL, error);
    if (r <= 0)
        return r;
    labels_add(&kept, series.type, series.unit);
    ARRAY_EACH(name, &reading->by)
        labels_add(&kept, *name, labels_get(labels_in(&all), *name));
    buffer_append(&kept, reading->request->labels.bytes, reading->request->labels.size);
    uint32_t index;
    if (kept.failed || interner_add(&reading->outbox->profile->label_sets, kept.bytes, kept.size, &index) < 0)
        return error_memory(error);
    reading->labels_of.items[id] = index + 1;
    return 0;
}

static int by_labels_and_stack(const void *left, const void *right)
{
    const TallyItem *a = left, *b = right;
    return COMPARE(a->labels, b->labels) ?: COMPARE(a->stack, b->stack);
}

/* Label sets are sorted by their first chunk, which does not depend on what else is being read. */
static int read_window(OutboxScan *reading, const StoredWindow *window, Error *error)
{
    Database *database = reading->database;
    SCOPED(interner_release) Interner ranks = INTERNER_OF(uint32_t);
    SCOPED(array_release) TallyItems entries = {0};
    sqlite3_stmt *chunks = reader_chunks(database, window, SOURCES_ALL);
    for (StoredChunk chunk; reader_next_chunk(database, chunks, &chunk);) {
        if (chunk.series >= reading->labels_of.count) {
            database_damaged(database);
            break;
        }
        uint32_t *labels = &reading->labels_of.items[chunk.series], rank;
        int r = *labels ? 0 : meet_series(reading, chunk.series, error);
        if (r < 0)
            return r;
        if (*labels != NOT_SELECTED && reader_has_memory(database, interner_add(&ranks, labels, sizeof *labels, &rank)))
            reader_entries(database, &chunk, reading->stack_count, rank, &entries);
    }
    ARRAY_SORT(&entries, by_labels_and_stack);
    ARRAY_EACH(entry, &entries) {
        TallyItem item = *entry;
        for (; entry + 1 < entries.items + entries.count && by_labels_and_stack(entry, entry + 1) == 0; entry++)
            item = (TallyItem){item.stack, item.labels, item.value + entry[1].value, item.samples + entry[1].samples};
        item.labels = *(const uint32_t *)interner_key(&ranks, item.labels) - 1;
        if (item.value && ARRAY_PUSH(&reading->items, item) < 0)
            return error_memory(error);
    }
    return 0;
}

static int64_t last_id_until(Database *database, int64_t highest_id, int64_t end_ns)
{
    return database_number(database,
                           database_query(database,
                                          "SELECT id FROM time_window WHERE id <= ? AND +end_ns <= ? ORDER BY id DESC",
                                          NUMBER(highest_id), NUMBER(end_ns)),
                           0);
}

/* Roll-ups count only where their windows are gone. */
static sqlite3_stmt *pending_windows(OutboxScan *reading, const PushMark *mark)
{
    return database_query(
        reading->database,
        "SELECT id, start_ns, end_ns, period_ns, kind FROM time_window WHERE id > min(?1, ?2) AND recording = 0"
        " AND ((id > ?1 AND (kind = ?4 OR (kind = ?5 AND +end_ns > ?3)))"
        " OR (id > ?2 AND kind = ?6 AND serial NOT BETWEEN ?7 AND ?8)) ORDER BY id",
        NUMBER(mark->closed_id), NUMBER(mark->open_id), NUMBER(mark->closed_end_ns), NUMBER(WINDOW_CLOSED),
        NUMBER(WINDOW_THINNED), NUMBER(WINDOW_OPEN), NUMBER(reading->request->started_ns),
        NUMBER(clock_monotonic_ns() + NS_PER_MINUTE));
}

static int read_windows(OutboxScan *reading, PushMark *mark, Error *error)
{
    Outbox *outbox = reading->outbox;
    Database *database = reading->database;
    size_t before = outbox->profile->samples.count;
    sqlite3_stmt *rows = pending_windows(reading, mark);
    while (database_row(database, rows)) {
        OutboxWindow window = {.mark = (size_t)(mark - outbox->cursor.marks.items),
                               .id = sqlite3_column_int64(rows, 0),
                               .range = {sqlite3_column_int64(rows, 1), sqlite3_column_int64(rows, 2)},
                               .period_ns = (uint64_t)sqlite3_column_int64(rows, 3),
                               .is_open = column_id(rows, 4) == WINDOW_OPEN};
        window.is_expired = window.range.start_ns < reading->request->now_ns - reading->request->max_age_ns ||
                            (column_id(rows, 4) == WINDOW_THINNED && window.range.start_ns < mark->closed_end_ns);
        outbox->pending++;
        if (window.id < 0 || window.id >= INT64_MAX / CHUNKS_PER_WINDOW || window.range.start_ns < 0 ||
            window.range.end_ns < window.range.start_ns)
            database_damaged(database);
        if (database->failure || outbox->windows.count >= BATCH_WINDOWS ||
            before + reading->items.count >= BATCH_SAMPLES)
            continue;
        if (!reading->stack_count) {
            reading->stack_count = stack_tree_count(database);
            reader_has_memory(database, ARRAY_EXTEND(&reading->labels_of, reader_series_count(database)));
        }
        int r = window.is_expired ? 0 : read_window(reading, &(StoredWindow){.id = window.id}, error);
        window.end = before + reading->items.count;
        if (r < 0 || ARRAY_PUSH(&outbox->windows, window) < 0)
            return r < 0 ? r : error_memory(error);
    }
    copier_copy(database, &reading->items, DETAIL_ADDRESSES, outbox->profile);
    return !database->failure && ARRAY_APPEND(&outbox->profile->samples, &reading->items) < 0 ? error_memory(error) : 0;
}

/* One that cannot be read is left for later, with a note. */
static int read_segment(OutboxScan *reading, PreopenedStore *store, size_t index, PushMark *mark, Error *error)
{
    Outbox *outbox = reading->outbox;
    bool is_over = store_day_of(mark->segment) + HISTORY_REACH_NS < reading->request->now_ns;
    if (mark->is_drained && is_over)
        return 0;
    AUTO(database_free) Database *database = NULL;
    size_t known = outbox->windows.count;
    uint64_t pending = outbox->pending;
    int r = preopened_connect(store, index, &database, error);
    if (database) {
        reading->database = database;
        reading->stack_count = reading->labels_of.count = reading->items.count = 0;
        PushMark checked = *mark;
        checked.closed_id = last_id_until(database, mark->closed_id, mark->closed_end_ns);
        checked.open_id = mark->open_id == INT64_MAX ? checked.closed_id : mark->open_id;
        *mark = database->failure ? *mark : checked;
        if ((r = read_windows(reading, mark, error)) < 0)
            return r;
        r = database_check(database, error);
    }
    mark->is_drained = r == 0 && is_over && outbox->pending == pending;
    if (r == 0 || r == -ENOMEM)
        return r;
    outbox->windows.count = known;
    outbox->pending = pending;
    return quality_add_note(&outbox->profile->quality, "left out %s", error->message) < 0 ? error_memory(error) : 0;
}

/* A new mark lies after whatever had ended when pushing began. It is given its place once the segment is read. */
static int renew_marks(PreopenedStore *store, int64_t now_ns, PushCursor *cursor, IdArray *segments)
{
    /* A clock that was once ahead must not have written off the days that are still to come. */
    int64_t over_before_ns = now_ns - HISTORY_REACH_NS;
    cursor->drained_ns = MINIMUM(cursor->drained_ns, over_before_ns);
    SCOPED(push_cursor_release) PushCursor old = {.drained_ns = cursor->drained_ns};
    if (ARRAY_APPEND(&old.marks, &cursor->marks) < 0)
        return -ENOMEM;
    cursor->marks.count = 0;
    for (uint32_t i = 0; i < preopened_count(store); i++) {
        PushMark mark = {.closed_id = INT64_MAX, .closed_end_ns = cursor->since_ns, .open_id = INT64_MAX};
        snprintf(mark.segment, sizeof mark.segment, "%s", path_base(preopened_path(store, i)));
        int64_t day_ns = store_day_of(mark.segment);
        mark.is_drained = day_ns + HISTORY_REACH_NS < cursor->since_ns;
        bool is_known = false;
        ARRAY_EACH(known, &old.marks)
            if (string_equal(known->segment, mark.segment)) {
                mark = *known;
                is_known = true;
            }
        if (day_ns < 0 || (!is_known && day_ns < old.drained_ns))
            continue;
        if (mark.is_drained && day_ns < over_before_ns && preopened_count(store) > MANY_MARKS)
            cursor->drained_ns = MAXIMUM(cursor->drained_ns, day_ns + 1);
        else if (ARRAY_PUSH(&cursor->marks, mark) < 0 || ARRAY_PUSH(segments, i) < 0)
            return -ENOMEM;
    }
    cursor->since_ns = 0;
    return 0;
}

static bool is_new(const PushMark *mark)
{
    return mark->closed_id == INT64_MAX && !mark->is_drained;
}

static bool has_new_mark_on(const PushCursor *cursor, int64_t day_ns)
{
    ARRAY_EACH(mark, &cursor->marks)
        if (is_new(mark) && store_day_of(mark->segment) == day_ns)
            return true;
    return false;
}

/* Adds the segment to `earlier`. If it is new, and a copy of one of those, its mark passes what that one has. */
static int pass_copied_windows(PreopenedStore *store, size_t index, PushMark *mark, SegmentParts *earlier)
{
    AUTO(database_free) Database *database = NULL;
    preopened_connect(store, index, &database, &(Error){0});
    if (!database)
        return 0;

    SCOPED(segment_parts_release) SegmentParts parts = {0};
    segment_parts_read(database, preopened_path(store, index), true, &(StoredRecordings){0}, &parts);
    int64_t end_ns = database_number(database, database_query(database, "SELECT max(end_ns) FROM time_window"), 0);
    if (database->failure || !parts.count)
        return 0;

    const SegmentPart *original = segment_parts_find_original(earlier, parts.items);
    if (original && is_new(mark))
        mark->closed_end_ns = MAXIMUM(mark->closed_end_ns, original->counted.items[0].end_ns);
    StoredWindow everything = {.range = {0, end_ns}};
    return segment_parts_keep(earlier, &parts, &(StoredWindows){.items = &everything, .count = 1});
}

/* Segments that pushing knows already come first, since they are the originals. Only a day with a new one is read. */
static int pass_copies(PreopenedStore *store, const IdArray *segments, PushCursor *cursor)
{
    SCOPED(segment_parts_release) SegmentParts earlier = {0};
    int r = 0;
    for (size_t i = 0; i < segments->count && r == 0; i++) {
        PushMark *mark = &cursor->marks.items[i];
        if (!is_new(mark) && has_new_mark_on(cursor, store_day_of(mark->segment)))
            r = pass_copied_windows(store, segments->items[i], mark, &earlier);
    }
    for (size_t i = 0; i < segments->count && r == 0; i++)
        if (is_new(&cursor->marks.items[i]))
            r = pass_copied_windows(store, segments->items[i], &cursor->marks.items[i], &earlier);
    return r;
}

int outbox_read(const OutboxRequest *request, PreopenedStore *store, Outbox *outbox, Error *error)
{
    SCOPED(reading_release) OutboxScan reading = {.request = request, .outbox = outbox};
    SCOPED(array_release) IdArray segments = {0};
    if (!(outbox->profile = profile_new()) || strings_push(&reading.by, LABEL_SERVICE) < 0 ||
        renew_marks(store, request->now_ns, &outbox->cursor, &segments) < 0)
        return error_memory(error);
    if (pass_copies(store, &segments, &outbox->cursor) < 0)
        return error_memory(error);

    int r = selector_parse(request->selector, &reading.selector, error)
                ?: query_read_groups(request->by, request->by_count, &reading.by, error);
    for (size_t i = 0; i < segments.count && r == 0; i++)
        r = read_segment(&reading, store, segments.items[i], &outbox->cursor.marks.items[i], error);
    return r;
}

size_t outbox_sent(const Outbox *outbox)
{
    const PushCursor *cursor = &outbox->cursor;
    const OutboxWindow *first = outbox->windows.items;
    if (!outbox->windows.count || first->id != cursor->partial_id ||
        !string_equal(cursor->marks.items[first->mark].segment, cursor->partial_segment))
        return 0;
    return MINIMUM(cursor->partial_stacks, first->end);
}

void outbox_pass(Outbox *outbox, const OutboxWindow *window)
{
    PushMark *mark = &outbox->cursor.marks.items[window->mark];
    *(window->is_open ? &mark->open_id : &mark->closed_id) = window->id;
    mark->closed_end_ns = window->is_open ? mark->closed_end_ns : window->range.end_ns;
    outbox->cursor.partial_segment[0] = '\0';
    outbox->cursor.partial_id = 0;
    outbox->cursor.partial_stacks = 0;
}

void outbox_pass_part(Outbox *outbox, const OutboxWindow *window, size_t samples)
{
    PushCursor *cursor = &outbox->cursor;
    memcpy(cursor->partial_segment, cursor->marks.items[window->mark].segment, sizeof cursor->partial_segment);
    cursor->partial_id = window->id;
    cursor->partial_stacks = samples;
}
