/*
 * Goes through the records of a segment's windows, and yields those whose series the caller selects.
 *
 * Every record names its series by an id. Reading a series and matching it against a selector is slow, and the same
 * few recur in each window. So the caller is asked once for each series, when its first record is met, and gives the
 * selected ones a key of its own choice, such as a label set in the answer. Each record then comes with that key.
 *
 *     SCOPED(series_iterator_release) SeriesIterator iterator = series_iterator(database, select_series, context);
 *     ARRAY_EACH(window, &segment->windows) {
 *         series_iterator_start(&iterator, window, RECORDS_OF_COUNTERS);
 *         while ((r = series_iterator_next(&iterator, error)) > 0)
 *             add_point(context, iterator.key, iterator.points.point);
 *         if (r < 0)
 *             return r;
 *     }
 *
 * Damage is the database's failure, and just ends the records. The caller checks for it before it keeps any result.
 */
#pragma once

#include "store/format/counter_chunk.h"
#include "store/format/event_chunk.h"
#include "store/format/track_chunk.h"
#include "store/read/reader.h"

/* Returns 1 and a key to select the series, 0 to pass over it, or a failure of the request. It may change `series`. */
typedef int (*SeriesSelect)(void *context, StoredSeries *series, uint32_t *ret_key, Error *error);

typedef enum RecordKind {
    RECORDS_OF_SAMPLES,  /* chunks of stacks with their values */
    RECORDS_OF_COUNTERS, /* points */
    RECORDS_OF_THREADS,  /* single events */
    RECORDS_OF_TRACKS,   /* chunks of spans, or of a heap's changes */
} RecordKind;

typedef struct SeriesIterator {
    Database *database;
    SeriesSelect select;
    void *context;
    SourceSet sources; /* the caller may narrow it: chunks of other sources' samples may then be left unread */

    /* The current record: its series, that one's key, and the member of its kind. */
    uint32_t series_id, key;
    StoredChunk chunk;
    PointReader points;
    EventReader events;
    TrackChunk track_chunk;

    /* Private. */
    RecordKind kind;
    ChunkRows chunk_rows;
    TrackChunks track_chunks;
    size_t next_track_chunk;
    IdArray verdicts; /* for each series */
    StoredSeries series;
} SeriesIterator;

/* For one segment. It reads nothing yet. */
SeriesIterator series_iterator(Database *database, SeriesSelect select, void *context);
void series_iterator_release(SeriesIterator *iterator);

/* Turns to one kind of records in one window. The keys stay. */
void series_iterator_start(SeriesIterator *iterator, const StoredWindow *window, RecordKind kind);

/* 1 at a selected record, 0 at the end, or the failure of `select`. */
int series_iterator_next(SeriesIterator *iterator, Error *error);
