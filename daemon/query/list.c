#include "query/list.h"

#include "base/saturate.h"

typedef enum ListSubject {
    SUBJECT_TYPES,
    SUBJECT_LABELS,
    SUBJECT_VALUES,
    SUBJECT_RECORDINGS,
    SUBJECT_SERIES,
    SUBJECT_RANGE,
    SUBJECT_COUNT,
} ListSubject;

static const struct {
    const char *name;
    size_t column_count;
    Column columns[5];
} subjects[SUBJECT_COUNT] = {
    [SUBJECT_TYPES] =
        {"types", 3, {{"type", .kind = COLUMN_TEXT}, {"unit", .kind = COLUMN_TEXT}, {"samples", .kind = COLUMN_COUNT}}},
    [SUBJECT_LABELS] = {"labels", 1, {{"label", .kind = COLUMN_TEXT}}},
    [SUBJECT_VALUES] = {"values", 1, {{"value", .kind = COLUMN_TEXT}}},
    [SUBJECT_RECORDINGS] = {"recordings",
                            5,
                            {{"name", .kind = COLUMN_TEXT},
                             {"start", .kind = COLUMN_TIME},
                             {"duration", .kind = COLUMN_DURATION},
                             {"samples", .kind = COLUMN_COUNT},
                             {"state", .kind = COLUMN_TEXT}}},
    [SUBJECT_SERIES] = {"series",
                        3,
                        {{"type", .kind = COLUMN_TEXT},
                         {"unit", .kind = COLUMN_TEXT},
                         {"labels", .kind = COLUMN_LABELS}}},
    [SUBJECT_RANGE] = {"range", 2, {{"start", .kind = COLUMN_TIME}, {"end", .kind = COLUMN_TIME}}},
};

typedef struct StoreListing {
    ListSubject subject;
    const ListRequest *request;
    const Selector *selector;
    bool has_range;
    Table *table;
    Interner rows; /* by their first column, or a series by all */
} StoreListing;

static void listing_release(StoreListing *listing)
{
    interner_release(&listing->rows);
}

/* Adds a row, or for a known one only its samples. */
static int add_row(StoreListing *listing, const char *name, const char *unit, uint64_t samples)
{
    Table *table = listing->table;
    uint32_t id;
    int r = *name ? interner_add_string(&listing->rows, name, &id) : 0;
    if (r > 0)
        table_text(table, name);
    if (r > 0 && unit) {
        table_text(table, unit);
        table_number(table, !track_type_command(name), 0);
    }
    if (r < 0 || table->failed)
        return -ENOMEM;
    if (*name && unit)
        saturate_add(&table_row(table, id)[2].number, (int64_t)samples);
    return 0;
}

static int add_label_set(StoreListing *listing, const StoredSeries *series)
{
    const ListRequest *request = listing->request;
    SCOPED(buffer_release) Buffer key = {0};
    buffer_append(&key, series->type, strlen(series->type) + 1);
    size_t start = key.size;
    LABELS_EACH(name, labels_in(&series->labels)) {
        bool is_kept = !request->by_count;
        for (size_t i = 0; i < request->by_count; i++)
            is_kept |= string_equal(request->by[i], name);
        if (is_kept)
            labels_add(&key, name, label_value(name));
    }
    uint32_t id;
    int r = key.failed ? -ENOMEM : interner_add(&listing->rows, key.bytes, key.size, &id);
    if (r > 0) {
        table_text(listing->table, series->type);
        table_text(listing->table, series->unit);
        table_labels(listing->table, (Labels){buffer_text(&key) + start, key.size - start});
    }
    return listing->table->failed ? -ENOMEM : r;
}

static int add_series(StoreListing *listing, const StoredSeries *series, uint64_t samples, Error *error)
{
    Labels labels = labels_in(&series->labels);
    if (!selector_allows_type(listing->selector, series->type) || string_ends_with(series->type, TYPE_EDGES_SUFFIX))
        return 0;
    int r = selector_matches(listing->selector, labels, NULL, error);
    if (r <= 0)
        return r;

    r = 0;
    if (listing->subject == SUBJECT_TYPES)
        r = add_row(listing, series->type, series->unit, samples);
    else if (listing->subject == SUBJECT_SERIES)
        r = add_label_set(listing, series);
    else if (listing->subject == SUBJECT_VALUES)
        r = add_row(listing, labels_get(labels, listing->request->label), NULL, 0);
    else
        LABELS_EACH(name, labels)
            r |= add_row(listing, name, NULL, 0);
    return r < 0 ? error_memory(error) : 0;
}

/* Only series that have samples or items count: a window that was written while open leaves some behind that have none.
 */
static int list_series(void *context, const SelectedSegment *segment, Error *error)
{
    Database *database = segment->database;
    SCOPED(array_release) ARRAY(uint64_t) samples = {0};
    if (ARRAY_EXTEND(&samples, reader_series_count(database)) < 0)
        return error_memory(error);
    ARRAY_EACH(window, &segment->windows) {
        sqlite3_stmt *chunks = reader_chunks(database, window, SOURCES_ALL);
        for (StoredChunk chunk; reader_next_chunk(database, chunks, &chunk);)
            if (chunk.series < samples.count)
                samples.items[chunk.series] += chunk.samples;
    }
    SCOPED(array_release) TrackChunks tracks = {0};
    selected_track_chunks(segment, &tracks);
    ARRAY_EACH(chunk, &tracks)
        if (chunk->series < samples.count)
            samples.items[chunk->series]++;

    StoredSeries series = {0};
    int r = 0;
    for (uint32_t id = 0; id < samples.count && r == 0; id++) {
        if (samples.items[id])
            reader_series(database, id, &series);
        if (samples.items[id] && !database->failure)
            r = add_series(context, &series, samples.items[id], error);
    }
    buffer_release(&series.labels);
    return r;
}

/* Those of the type that a query without one shows, which is put into `series` once a window tells it. */
static uint64_t samples_in(Database *database, const StoredWindow *window, StoredSeries *series)
{
    const ProfileType *type = profile_type_default(window->sources);
    StoredChunk first;
    if (!type && !series->type[0] && reader_next_chunk(database, reader_chunks(database, window, SOURCES_ALL), &first))
        reader_series(database, first.series, series);
    buffer_release(&series->labels);
    const char *name = type ? type->name : series->type;
    sqlite3_stmt *sum =
        database_query(database,
                       "SELECT sum(samples) FROM chunk CROSS JOIN series CROSS JOIN string WHERE chunk.id >= ?"
                       " AND chunk.id < ? AND series.id = series AND string.id = type AND text = ?",
                       CHUNKS_OF(window->id), TEXT(name));
    return (uint64_t)database_number(database, sum, 0);
}

static int list_recordings(void *context, const SelectedSegment *segment, Error *error)
{
    StoreListing *listing = context;
    ARRAY_EACH(recording, &segment->recordings) {
        int64_t start_ns = 0, duration_ns = 0;
        uint64_t samples = 0;
        SourceSet sources = 0;
        WindowFlags flags = 0;
        StoredSeries series = {0};
        ARRAY_EACH(window, &segment->windows) {
            if (window->recording != recording->id)
                continue;
            start_ns = start_ns ?: window->range.start_ns;
            if (!(window->flags & WINDOW_CONTINUED))
                saturate_add(&duration_ns, window->range.end_ns - window->range.start_ns);
            sources |= window->sources;
            flags |= window->flags;
            samples += samples_in(segment->database, window, &series);
        }
        if (segment->database->failure || (!start_ns && listing->has_range))
            continue;
        table_text(listing->table, recording->name);
        table_number(listing->table, start_ns, start_ns);
        table_number(listing->table, !(flags & WINDOW_UNTIMED), duration_ns);
        table_number(listing->table, samples || !(sources & sources_with(SOURCE_USES_UPROBES)), (int64_t)samples);
        table_text(listing->table, recording->is_finished ? "finished" : "unfinished");
    }
    return listing->table->failed ? error_memory(error) : 0;
}

static int list_range(void *context, const SelectedSegment *segment, Error *error)
{
    Table *table = ((StoreListing *)context)->table;
    for (size_t i = 0; i < segment->windows.count && !segment->database->failure; i++) {
        TimeRange range = segment->windows.items[i].range;
        if (table->cells.count)
            range = (TimeRange){MINIMUM(range.start_ns, table->cells.items[0].number),
                                MAXIMUM(range.end_ns, table->cells.items[1].number)};
        table->cells.count = 0;
        table_number(table, true, range.start_ns);
        table_number(table, true, range.end_ns);
        if (table->failed)
            return error_memory(error);
    }
    return 0;
}

/* Recordings go by their start, and everything else by name. */
static int by_time_and_name(const void *left, const void *right, void *context)
{
    const Table *table = context;
    const Cell *a = left, *b = right;
    return (table->columns[1].kind == COLUMN_TIME ? COMPARE(a[1].number, b[1].number) : 0)
               ?: strverscmp(interner_key(&table->texts, a->text), interner_key(&table->texts, b->text));
}

int list_run(const ListRequest *request, PreopenedStore *store, Table *table, Quality *quality, Error *error)
{
    ListSubject subject = 0;
    while (subject < SUBJECT_COUNT && !string_equal(subjects[subject].name, request->what))
        subject++;
    if (subject == SUBJECT_COUNT)
        return error_set(error, -EINVAL,
                         "cannot list '%.80s'; choose types, labels, values LABEL, series, range, recordings, events "
                         "or gpu-counters",
                         request->what);
    if (subject == SUBJECT_VALUES && (!*request->label || request->label[label_name_length(request->label)]))
        return error_set(error, -EINVAL,
                         "list values needs a label name, such as comm; profctl list labels shows them");

    SCOPED(selection_release) Selection selection = {0};
    int r = selection_make(&request->selection, store, true, &selection, error);
    if (r < 0)
        return r;
    selection.reads_history = subject != SUBJECT_RECORDINGS || preopened_is_one_file(store);

    table_add_columns(table, subjects[subject].columns, subjects[subject].column_count);
    SCOPED(listing_release)
    StoreListing listing = {.subject = subject,
                            .request = request,
                            .selector = &selection.selector,
                            .has_range = request->selection.since_ns || request->selection.until_ns,
                            .table = table};
    r = selection_each_segment(&selection, store,
                               subject == SUBJECT_RECORDINGS ? list_recordings
                               : subject == SUBJECT_RANGE    ? list_range
                                                             : list_series,
                               &listing, quality, error);
    if (r < 0)
        return r;
    if (table->cells.count)
        qsort_r(table->cells.items, table_row_count(table), table->column_count * sizeof(Cell), by_time_and_name,
                table);
    else if (quality_add_note(quality, "found no %s", request->what) < 0)
        return error_memory(error);
    return 0;
}
