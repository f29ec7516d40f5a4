#include "store/write/rollup.h"

#include "base/clock.h"
#include "store/format/counter_chunk.h"
#include "store/format/summary_row.h"
#include "store/format/track_chunk.h"
#include "store/read/reader.h"
#include "store/read/stack_tree.h"
#include "store/write/window_writer.h"

typedef struct Member {
    int64_t id;
    TimeRange range;
    int64_t period_ns;
    uint64_t skipped;
    SourceSet sources;
    WindowFlags flags;
} Member;

typedef struct ChunkReference {
    bool is_of_scheduler;
    uint32_t series;
    int64_t id;
} ChunkReference;

/* One series is summed at a time, so that the memory needed is that of the stacks, and not of the samples. */
typedef struct Rolling {
    Database *database;
    uint32_t stack_count;
    ARRAY(Member) members;
    ARRAY(ChunkReference) chunks;
    IdArray level_series; /* in rising order */
    Tally sums;
    TallyItems entries;
    Buffer bytes;
} Rolling;

static void rolling_release(Rolling *rolling)
{
    array_release(&rolling->members);
    array_release(&rolling->chunks);
    array_release(&rolling->level_series);
    tally_release(&rolling->sums);
    array_release(&rolling->entries);
    buffer_release(&rolling->bytes);
}

static void list_chunks(Rolling *rolling, const Member *member)
{
    Database *database = rolling->database;
    sqlite3_stmt *rows =
        database_query(database, "SELECT series, id FROM chunk WHERE id >= ? AND id < ?", CHUNKS_OF(member->id));
    while (database_row(database, rows)) {
        int64_t id = sqlite3_column_int64(rows, 1);
        ChunkReference chunk = {id % CHUNKS_PER_WINDOW >= CHUNKS_OF_SCHEDULER, column_id(rows, 0), id};
        reader_has_memory(database, ARRAY_PUSH(&rolling->chunks, chunk));
    }
}

static int by_series(const void *left, const void *right)
{
    const ChunkReference *a = left, *b = right;
    return COMPARE(a->is_of_scheduler, b->is_of_scheduler) ?: COMPARE(a->series, b->series) ?: COMPARE(a->id, b->id);
}

static bool is_level(const Rolling *rolling, uint32_t series)
{
    const IdArray *levels = &rolling->level_series;
    size_t index = ARRAY_FIRST_PAST(levels, known, *known >= series);
    return index < levels->count && levels->items[index] == series;
}

/* A level is not added up. The roll-up has that of the last window which has any. */
static void drop_earlier_levels(Rolling *rolling)
{
    int64_t last_window = 0;
    ARRAY_EACH(chunk, &rolling->chunks)
        if (is_level(rolling, chunk->series))
            last_window = chunk->id / CHUNKS_PER_WINDOW;
    size_t kept = 0;
    ARRAY_EACH(chunk, &rolling->chunks)
        if (chunk->id / CHUNKS_PER_WINDOW == last_window || !is_level(rolling, chunk->series))
            rolling->chunks.items[kept++] = *chunk;
    rolling->chunks.count = kept;
}

static void sum_chunks(Rolling *rolling, int64_t rollup)
{
    Database *database = rolling->database;
    drop_earlier_levels(rolling);
    const ChunkReference *chunks = rolling->chunks.items;
    ARRAY_SORT(&rolling->chunks, by_series);
    reader_has_memory(database, tally_reserve(&rolling->sums, rolling->stack_count));
    int64_t id = rollup * CHUNKS_PER_WINDOW;
    for (size_t at = 0; at < rolling->chunks.count && !database->failure; at++) {
        StoredChunk chunk;
        sqlite3_stmt *row = database_query(
            database, "SELECT series, total, samples, entries, id FROM chunk WHERE id = ?", NUMBER(chunks[at].id));
        rolling->entries.count = 0;
        if (reader_next_chunk(&(ChunkRows){database, row}, &chunk))
            reader_entries(database, &chunk, rolling->stack_count, 0, &rolling->entries);
        sqlite3_reset(row);
        reader_has_memory(database, tally_add_all(&rolling->sums, &rolling->entries));
        if (at + 1 < rolling->chunks.count && chunks[at + 1].series == chunks[at].series)
            continue;
        if (chunks[at].is_of_scheduler)
            id = MAXIMUM(id, rollup * CHUNKS_PER_WINDOW + CHUNKS_OF_SCHEDULER);
        if (reader_has_memory(database, tally_take(&rolling->sums, &rolling->entries)))
            chunk_insert(database, id++, chunks[at].series, rolling->entries.items, rolling->entries.count,
                         &rolling->bytes);
    }
}

static void sum_counters(Database *database, const Member *first, const Member *last, int64_t rollup)
{
    SCOPED(interner_release) Interner series = INTERNER_OF(uint32_t);
    SCOPED(array_release) ARRAY(PointSum) sums = {0};
    uint32_t index;
    for (const Member *member = first; member <= last; member++)
        for (PointReader reader = point_reader(database, member->id, member->range.start_ns);
             point_reader_next(&reader);)
            if (reader_has_memory(database, interner_add(&series, &reader.series, sizeof reader.series, &index)) &&
                reader_has_memory(database, ARRAY_EXTEND(&sums, series.count)))
                point_sum_add(&sums.items[index], reader.point, reader.least, reader.most);
    for (index = 0; index < sums.count; index++)
        counter_chunk_insert_sum(database, rollup * CHUNKS_PER_WINDOW + index,
                                 *(const uint32_t *)interner_key(&series, index), first->range.start_ns,
                                 &sums.items[index]);
}

/* The history has no other tracks. */
static void gather_processes(Database *database, const Member *first, const Member *last, int64_t rollup)
{
    SCOPED(process_log_release) ProcessLog log = {0};
    SCOPED(array_release) TrackChunks chunks = {0};
    SCOPED(array_release) ProcessRows rows = {0};
    for (const Member *member = first; member <= last; member++)
        track_chunks_list(database, member->id, member->range.start_ns, &chunks);
    ARRAY_EACH(chunk, &chunks) {
        rows.count = 0;
        process_chunk_read(database, chunk, chunk->series, &rows);
        ARRAY_EACH(row, &rows)
            reader_has_memory(database, process_log_add(&log, row));
    }
    process_chunks_insert(database, rollup * CHUNKS_PER_WINDOW, first->range.start_ns, &log.rows);
}

/* A roll-up has none unless all its windows have. */
static void sum_summaries(Database *database, const Member *first, const Member *last, int64_t rollup)
{
    SCOPED(summary_release) Summary summary = {0};
    SCOPED(array_release) SummaryCells cells = {0};
    for (const Member *member = first; member <= last; member++) {
        if (!summary_row_read(database, member->id, &summary.names, &cells))
            return;
        summary_absorb(&summary, &cells);
    }
    summary_row_insert(database, rollup, &summary);
}

static void roll_run(Rolling *rolling, const Member *first, const Member *last)
{
    Database *database = rolling->database;
    uint64_t skipped = 0;
    const Member *flagged = first;
    for (const Member *member = first; member <= last; member++) {
        skipped += member->skipped;
        flagged = member->flags & WINDOW_SAMPLED_SWITCHES ? member : flagged;
    }
    database_run(database,
                 "INSERT INTO time_window SELECT NULL, ?, ?, ?, 0, 0, ?, ?, 0, sources FROM time_window WHERE id = ?",
                 NUMBER(first->range.start_ns), NUMBER(last->range.end_ns), NUMBER(first->period_ns), NUMBER(skipped),
                 NUMBER(WINDOW_ROLLUP), NUMBER(flagged->id));
    int64_t id = sqlite3_last_insert_rowid(database->connection);
    for (const Member *member = first; member <= last; member++) {
        database_run(database, "UPDATE time_window SET rollup = ? WHERE id = ?", NUMBER(id), NUMBER(member->id));
        database_run(database,
                     "INSERT INTO loss SELECT ?, reason, samples FROM loss WHERE time_window = ?"
                     " ON CONFLICT DO UPDATE SET samples = samples + excluded.samples",
                     NUMBER(id), NUMBER(member->id));
        database_run(database,
                     "INSERT OR IGNORE INTO rest SELECT ?, source, start_ns, end_ns FROM rest WHERE time_window = ?",
                     NUMBER(id), NUMBER(member->id));
    }
    sum_chunks(rolling, id);
    sum_counters(database, first, last, id);
    sum_summaries(database, first, last, id);
    if (sources_have(first->sources, SOURCE_PROCESSES))
        gather_processes(database, first, last, id);
}

/* Sampled switches come and go with the load. A roll-up has that flag if any of its windows has. */
static bool continues(const Member *before, const Member *member)
{
    WindowFlags changed = (member->flags ^ before->flags) & ~(WindowFlags)WINDOW_SAMPLED_SWITCHES;
    return member->range.start_ns == before->range.end_ns && member->period_ns == before->period_ns &&
           member->sources == before->sources && !changed &&
           member->range.start_ns / NS_PER_HOUR == before->range.start_ns / NS_PER_HOUR;
}

/* In the order of writing: after a step of the clock, that of their times would interleave two runs. */
void rollup_make(Database *database, int64_t before_ns)
{
    SCOPED(rolling_release) Rolling rolling = {.database = database, .stack_count = stack_tree_count(database)};
    sqlite3_stmt *rows =
        database_query(database,
                       "SELECT id, start_ns, end_ns, period_ns, skipped, sources FROM time_window WHERE kind = ?"
                       " AND rollup = 0 AND recording = 0 AND start_ns < ? ORDER BY id",
                       NUMBER(WINDOW_CLOSED), NUMBER(before_ns));
    while (database_row(database, rows)) {
        Member member = {
            sqlite3_column_int64(rows, 0),      {sqlite3_column_int64(rows, 1), sqlite3_column_int64(rows, 2)},
            sqlite3_column_int64(rows, 3),      (uint64_t)sqlite3_column_int64(rows, 4),
            sources_read(column_text(rows, 5)), window_flags_read(column_text(rows, 5))};
        if (member.range.start_ns < 0 || member.range.end_ns < member.range.start_ns)
            database_damaged(database);
        reader_has_memory(database, ARRAY_PUSH(&rolling.members, member));
    }

    if (rolling.members.count)
        reader_series_of_type(database, profile_type_resident.name, &rolling.level_series);
    const Member *members = rolling.members.items;
    for (size_t first = 0, at = 0; at < rolling.members.count && !database->failure; at++) {
        list_chunks(&rolling, &members[at]);
        /* A window has far fewer than half of the chunks that it may, so a run that ends here has room for its own. */
        int64_t room =
            members[at].sources & sources_with(SOURCE_IS_STORED_APART) ? CHUNKS_OF_SCHEDULER : CHUNKS_PER_WINDOW;
        if (at + 1 < rolling.members.count && continues(&members[at], &members[at + 1]) &&
            (int64_t)rolling.chunks.count < room / 2)
            continue;
        roll_run(&rolling, &members[first], &members[at]);
        rolling.chunks.count = 0;
        first = at + 1;
    }
}

void rollup_thin(Database *database)
{
    database_run(database, "UPDATE time_window SET kind = ? WHERE kind = ? AND recording = 0", NUMBER(WINDOW_CLOSED),
                 NUMBER(WINDOW_OPEN));
    rollup_make(database, INT64_MAX);
    for (int64_t id = 0;
         (id = database_number(
              database, database_query(database, "SELECT id FROM time_window WHERE id > ? AND rollup", NUMBER(id)),
              0));)
        window_delete(database, id);
    database_run(database, "UPDATE time_window SET kind = ? WHERE kind = ?", NUMBER(WINDOW_THINNED),
                 NUMBER(WINDOW_ROLLUP));
}
