#include "store/write/window_writer.h"

#include <inttypes.h>
#include <stdio.h>

#include "store/format/chunk.h"
#include "store/format/counter_chunk.h"
#include "store/format/event_chunk.h"
#include "store/format/track_chunk.h"

/* In an entry's series, so that those of the scheduler's sources sort last. */
#define OF_SCHEDULER (1u << 31)

/* One window on its way into a segment. */
typedef struct WindowWriter {
    Dictionary *dictionary;
    const Window *window;
    const WindowOwner *owner;
    IdArray file_ids, stack_ids; /* for each of the window's: 1 more than the file's place, or the stack's id */
    Interner series_keys;
    IdArray series_ids;
    ARRAY(TallyItem) entries; /* with their series for labels */
    Buffer bytes;
} WindowWriter;

static void writing_release(WindowWriter *writing)
{
    array_release(&writing->file_ids);
    array_release(&writing->stack_ids);
    interner_release(&writing->series_keys);
    array_release(&writing->series_ids);
    array_release(&writing->entries);
    buffer_release(&writing->bytes);
}

static uint32_t stack_of(WindowWriter *writing, uint32_t index)
{
    if (writing->stack_ids.items[index])
        return writing->stack_ids.items[index] - 1;

    const Window *window = writing->window;
    const WindowFrame *frames = interner_key(&window->stacks, index);
    uint32_t stack = 0;
    for (size_t i = 0; i < interner_key_size(&window->stacks, index) / sizeof *frames; i++) {
        const WindowFile *held = &window->files.items[frames[i].file];
        uint32_t *file = &writing->file_ids.items[frames[i].file];
        if (!*file)
            *file = dictionary_file(writing->dictionary, held->file, held->names) + 1;
        uint32_t location = dictionary_location(writing->dictionary, *file - 1, held->names, frames[i].offset);
        stack = dictionary_stack(writing->dictionary, stack, location);
    }
    stack = dictionary_stack_id(writing->dictionary, stack);
    writing->stack_ids.items[index] = stack + 1;
    return stack;
}

static uint32_t series_with(WindowWriter *writing, const ProfileType *type, Labels labels, uint32_t pid)
{
    char number[16];
    snprintf(number, sizeof number, "%" PRIu32, pid);
    buffer_clear(&writing->bytes);
    buffer_append(&writing->bytes, labels.bytes, labels.size);
    labels_add(&writing->bytes, LABEL_PID, pid ? number : "");
    buffer_append(&writing->bytes, writing->owner->labels.bytes, writing->owner->labels.size);
    if (!writing->bytes.failed)
        return dictionary_series(writing->dictionary, type, labels_in(&writing->bytes));
    database_fail(writing->dictionary->database, -ENOMEM, "out of memory");
    return 0;
}

static int series_of(WindowWriter *writing, const WindowKey *key, uint32_t *ret_id)
{
    WindowKey series_key = {.type = key->type, .pid = key->pid, .labels = key->labels};
    uint32_t index;
    int r = interner_add(&writing->series_keys, &series_key, sizeof series_key, &index);
    if (r > 0) {
        const Interner *sets = &writing->window->label_sets;
        Labels labels = {interner_key(sets, key->labels), interner_key_size(sets, key->labels)};
        r = ARRAY_PUSH(&writing->series_ids, series_with(writing, key->type, labels, key->pid));
    }
    if (r >= 0)
        *ret_id = writing->series_ids.items[index];
    return r;
}

static int by_series_and_stack(const void *left, const void *right)
{
    const TallyItem *a = left, *b = right;
    return a->labels != b->labels ? COMPARE(a->labels, b->labels) : COMPARE(a->stack, b->stack);
}

static int translate_entries(WindowWriter *writing)
{
    const Window *window = writing->window;
    if (ARRAY_EXTEND(&writing->file_ids, window->files.count) < 0 ||
        ARRAY_EXTEND(&writing->stack_ids, window->stacks.count) < 0 ||
        ARRAY_RESERVE(&writing->entries, window->entries.count) < 0)
        return -ENOMEM;

    dictionary_advance(writing->dictionary, window->serial);
    ARRAY_EACH(held, &window->files)
        dictionary_improve(writing->dictionary, held->file, held->names);
    ARRAY_EACH(entry, &window->entries) {
        TallyItem *added = &writing->entries.items[writing->entries.count++];
        *added = (TallyItem){stack_of(writing, entry->key.stack), 0, entry->value, entry->samples};
        if (series_of(writing, &entry->key, &added->labels) < 0)
            return -ENOMEM;
        added->labels |= source_has_trait(entry->key.type->source, SOURCE_IS_STORED_APART) ? OF_SCHEDULER : 0;
    }
    ARRAY_SORT(&writing->entries, by_series_and_stack);
    return 0;
}

/* Processes that have no pid share a series, and so may have a stack in common. */
static void insert_chunks(WindowWriter *writing, int64_t window_id)
{
    TallyItem *entries = writing->entries.items;
    int64_t id = window_id * CHUNKS_PER_WINDOW;
    for (size_t at = 0; at < writing->entries.count; id++) {
        TallyItem *chunk = &entries[at++];
        size_t count = 1;
        for (; at < writing->entries.count && entries[at].labels == chunk->labels; at++)
            if (entries[at].stack == chunk[count - 1].stack) {
                chunk[count - 1].value += entries[at].value;
                chunk[count - 1].samples += entries[at].samples;
            } else
                chunk[count++] = entries[at];
        if (chunk->labels & OF_SCHEDULER)
            id = MAXIMUM(id, window_id * CHUNKS_PER_WINDOW + CHUNKS_OF_SCHEDULER);
        chunk_insert(writing->dictionary->database, id, chunk->labels & ~OF_SCHEDULER, chunk, count, &writing->bytes);
    }
}

static int64_t wall_time_of(const Window *window, int64_t time_ns)
{
    return MAXIMUM(window->start_ns + (time_ns - (int64_t)window->serial), 0);
}

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const Point *)left)->start_ns, ((const Point *)right)->start_ns);
}

typedef struct PointRun {
    uint32_t counter, first, end;
} PointRun;

static int by_counter(const void *left, const void *right)
{
    const PointRun *a = left, *b = right;
    return COMPARE(a->counter, b->counter) ?: COMPARE(a->first, b->first);
}

/* A recording may have a thousand points of each counter. They come in long runs, so the runs are sorted. */
static int insert_points(WindowWriter *writing, int64_t window_id)
{
    const Window *window = writing->window;
    const CounterPoint *all = window->points.items;
    SCOPED(array_release) ARRAY(PointRun) runs = {0};
    SCOPED(array_release) Points points = {0};
    for (uint32_t first = 0, end = 1; first < window->points.count; first = end++) {
        while (end < window->points.count && all[end].counter == all[first].counter)
            end++;
        if (ARRAY_PUSH(&runs, (PointRun){all[first].counter, first, end}) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(&runs, by_counter);

    for (uint32_t id = 0, next = 0; id < window->counters.count; id++) {
        for (points.count = 0; next < runs.count && runs.items[next].counter == id; next++) {
            PointRun run = runs.items[next];
            if (ARRAY_RESERVE(&points, points.count + run.end - run.first) < 0)
                return -ENOMEM;
            for (const CounterPoint *item = all + run.first; item < all + run.end; item++)
                points.items[points.count++] =
                    (Point){wall_time_of(window, item->point.start_ns), item->point.duration_ns, item->point.value};
        }
        ARRAY_SORT(&points, by_start);
        Counter counter = counter_unpack(interner_key(&window->counters, id), interner_key_size(&window->counters, id));
        uint32_t series =
            series_with(writing, &(ProfileType){.name = counter.name, .unit = counter.unit}, counter.labels, 0);
        counter_chunk_insert(writing->dictionary->database, window_id * CHUNKS_PER_WINDOW + id, series,
                             window->start_ns, &points);
    }
    return 0;
}

static int insert_events(WindowWriter *writing, int64_t window_id)
{
    const Window *window = writing->window;
    SCOPED(array_release) ThreadEvents events = {0};
    if (ARRAY_APPEND(&events, &window->events) < 0)
        return -ENOMEM;
    ARRAY_EACH(event, &events) {
        event->start_ns = wall_time_of(window, event->start_ns);
        event->stack = stack_of(writing, event->stack);
        if (series_of(writing, interner_key(&window->event_series, event->series), &event->series) < 0)
            return -ENOMEM;
    }
    event_chunks_insert(writing->dictionary->database, window_id, window->start_ns, &events);
    return 0;
}

static int insert_tracks(WindowWriter *writing, int64_t window_id)
{
    int64_t id = window_id * CHUNKS_PER_WINDOW;
    ARRAY_EACH(track, &writing->window->tracks) {
        uint32_t series;
        if (series_of(writing, &track->key, &series) < 0)
            return -ENOMEM;
        track_chunk_insert(writing->dictionary->database, id++, series, &track->items.bytes);
    }
    return 0;
}

/* A reason of any source but cpu starts with the source's name. */
static void insert_losses(Database *database, const Window *window, int64_t id)
{
    for (SourceId source = 0; source < SOURCE_COUNT; source++)
        for (Loss loss = 0; loss < LOSS_COUNT; loss++) {
            if (!window->lost[source][loss])
                continue;
            char reason[64];
            snprintf(reason, sizeof reason, "%s:%s", source_name(source), loss_name(loss));
            database_run(database, "INSERT INTO loss VALUES (?, ?, ?)", NUMBER(id),
                         TEXT(source == SOURCE_CPU ? loss_name(loss) : reason), NUMBER(window->lost[source][loss]));
        }
}

void window_insert(Dictionary *dictionary, const Window *window, const WindowOwner *owner, bool is_final)
{
    Database *database = dictionary->database;
    SourceList sources = window_flags_format(window->sources, window->flags);
    database_run(database, "INSERT INTO time_window VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0, ?)", NUMBER(window->start_ns),
                 NUMBER(window->end_ns), NUMBER(window->period_ns), NUMBER(window->serial), NUMBER(owner->recording),
                 NUMBER(window->skipped), NUMBER(is_final ? WINDOW_CLOSED : WINDOW_OPEN), TEXT(sources.text));
    int64_t id = sqlite3_last_insert_rowid(database->connection);
    insert_losses(database, window, id);
    ARRAY_EACH(pause, &window->source_pauses)
        database_run(database, "INSERT INTO rest VALUES (?, ?, ?, ?)", NUMBER(id),
                     TEXT(pause->source == PAUSE_OF_ALL_SOURCES ? NAME_OF_PAUSED : source_name(pause->source)),
                     NUMBER(pause->range.start_ns), NUMBER(pause->range.end_ns));

    SCOPED(writing_release)
    WindowWriter writing = {
        .dictionary = dictionary, .window = window, .owner = owner, .series_keys = INTERNER_OF(WindowKey)};
    if (translate_entries(&writing) < 0 || insert_points(&writing, id) < 0 || insert_events(&writing, id) < 0 ||
        insert_tracks(&writing, id) < 0)
        database_fail(database, -ENOMEM, "out of memory");
    dictionary_flush(dictionary);
    insert_chunks(&writing, id);
}

void window_delete(Database *database, int64_t id)
{
    database_run(database, "DELETE FROM chunk WHERE id >= ? AND id < ?", CHUNKS_OF(id));
    database_run(database, "DELETE FROM counter_chunk WHERE id >= ? AND id < ?", CHUNKS_OF(id));
    database_run(database, "DELETE FROM event_chunk WHERE id >= ? AND id < ?", CHUNKS_OF(id));
    database_run(database, "DELETE FROM track_chunk WHERE id >= ? AND id < ?", CHUNKS_OF(id));
    database_run(database, "DELETE FROM loss WHERE time_window = ?", NUMBER(id));
    database_run(database, "DELETE FROM rest WHERE time_window = ?", NUMBER(id));
    database_run(database, "DELETE FROM time_window WHERE id = ?", NUMBER(id));
}
