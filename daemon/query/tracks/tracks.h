/*
 * The tracks that a request selects: one for each callback, function or heap, whatever number of series it has. All
 * their items have been read once and found sound, and can be read again, a chunk at a time.
 */
#pragma once

#include "model/answer/table.h"
#include "model/tracks/track_sums.h"
#include "query/select/selection.h"
#include "store/format/track_chunk.h"

typedef enum TrackKind {
    TRACKS_OF_SPANS,
    TRACKS_OF_HEAPS,
} TrackKind;

typedef struct SelectedTrack {
    Buffer labels; /* the fullest that it has had */
    size_t segment;
    Database *database;
    TrackChunks chunks; /* in their order */
    union {
        SpanSums spans;
        HeapSums heap;
    };
    HeapPlan plan;
} SelectedTrack;

/* Set the first member, and zero the rest. */
typedef struct Tracks {
    bool makes_plans; /* for heaps */
    TimeRange range;  /* that was asked for */
    ARRAY(SelectedTrack) all;
    SelectedSegments segments;
    SourceSet sources; /* of the recordings that were read */
    bool reads_recordings;
    size_t unselected; /* tracks that the selector has left out */
} Tracks;

void tracks_release(Tracks *tracks);

/* It gives a zeroed report its range and its quality. -EINVAL if the request is at fault. */
int tracks_open(const SelectionRequest *request, TrackKind kind, PreopenedStore *store, Tracks *tracks, Report *report,
                Error *error);

/* After reading again: 0, or the failure of a segment. */
int tracks_check(const Tracks *tracks, Error *error);

/* Keeps the first `count`. */
void tracks_truncate(Tracks *tracks, size_t count);

/* The same, with a note, for a limit on rows. 0 is none. */
void tracks_limit(Tracks *tracks, size_t limit, Report *report);

/* By which was stored first, to settle ties. */
int tracks_compare_order(const SelectedTrack *a, const SelectedTrack *b);

/* Adds the hint for an answer that has nothing. */
void tracks_explain_nothing(const Tracks *tracks, TrackKind kind, Report *report);

static inline const char *track_label(const SelectedTrack *track, const char *name)
{
    return labels_get(labels_in(&track->labels), name);
}

/* Adds columns that are named for labels. Text leaves out those that tell people nothing, such as the one recording. */
void track_add_columns(Table *table, const Tracks *tracks, const Column *columns, size_t count);

/* Adds a track's cells for such columns, of text or of numbers. */
void track_add_labels(Table *table, const SelectedTrack *track, const Column *columns, size_t count);

/* Runs a statement for each Span or HeapChange `item`, which it declares. `break` does not end that. */
#define TRACK_EACH(Type, read, item, track)                                                                            \
    ARRAY_EACH(chunk_, &(track)->chunks)                                                                               \
        for (TrackCursor items_ = track_chunk_items((track)->database, chunk_); cursor_has_more(&items_.bytes);)       \
            for (Type item; read(&items_, &item);)
#define SPANS_EACH(span, track) TRACK_EACH(Span, span_read, span, track)
#define HEAP_CHANGES_EACH(change, track) TRACK_EACH(HeapChange, heap_change_read, change, track)
