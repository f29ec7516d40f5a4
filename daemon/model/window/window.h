/*
 * One stretch of time: its samples, summed by type, labels, process and stack; its counters' points; and in a recording
 * its events and tracks. It holds its files by reference.
 */
#pragma once

#include "base/interner.h"
#include "model/answer/quality.h"
#include "model/window/sink.h"
#include "model/window/window_entry.h"

/* For one service and source. Its further label sets lose their command, thread, pid and waker: see folding.h. */
#define WINDOW_MAX_SERVICE_LABEL_SETS 8000

/* Past this many, the items of further tracks are lost. */
#define WINDOW_MAX_TRACKS 100000

/* The part of an entry that is provisional: see window_gaps.c. */
typedef struct ProvisionalSums {
    uint64_t value, samples, others;
} ProvisionalSums;

/* When a source that the window has was not collecting. */
#define PAUSE_OF_ALL_SOURCES SOURCE_COUNT

typedef struct SourcePause {
    SourceId source; /* or PAUSE_OF_ALL_SOURCES */
    TimeRange range;
} SourcePause;

typedef ARRAY(SourcePause) SourcePauses;

/* The time of its first item counts from the window's serial. */
typedef struct WindowTrack {
    WindowKey key;
    TrackWriter items;
} WindowTrack;

typedef ARRAY(WindowTrack) WindowTracks;

typedef struct Window {
    uint64_t serial;          /* the same in every snapshot of one window */
    int64_t start_ns, end_ns; /* wall clock; only a snapshot has an end */
    uint64_t period_ns;
    SourceSet sources;
    WindowFlags flags;
    SourcePauses source_pauses; /* wall clock; only a snapshot has any */
    uint64_t samples, skipped;  /* of the cpu source */
    uint64_t lost[SOURCE_COUNT][LOSS_COUNT];
    WindowFiles files;
    WindowEntries entries;
    ARRAY(ProvisionalSums) provisional; /* by entry, for the first few or all */
    Interner stacks;                    /* of WindowFrame[], outermost first */
    Interner label_sets;                /* of packed labels */
    Interner blames;                    /* see wait_labels.h. A snapshot has labels in their place */
    Interner file_ids, entry_ids;
    Interner services;        /* each is a source's id and a service's name */
    IdArray label_set_counts; /* for each of those */
    bool keeps_all_labels;    /* for an owner that ends it by its size */

    /* The times of these are monotonic, and so count from the serial. */
    CounterPoints points;
    ThreadEvents events;
    Interner counters;     /* packed */
    Interner event_series; /* of WindowKey */
    WindowTracks tracks;
    Interner track_ids;
    size_t track_bytes;
    ProcessLog processes; /* each row's key is a label set */
} Window;

Window *window_new(void);
void window_free(Window *window);
DEFINE_AUTO(Window, window_free);

/* See Sink. */
int window_add(Window *window, const Sample *sample);
int window_add_points(Window *window, const Counter *counter, const Point *points, size_t count);
int window_add_event(Window *window, const Sample *sample, ThreadEvent event);
int window_add_process(Window *window, Labels labels, ProcessRow row);
void window_clear_level(Window *window, const ProfileType *type);

/* Like window_add, but a snapshot can leave the sample out until the next window_confirm. */
int window_add_provisional(Window *window, const Sample *sample);
void window_confirm(Window *window);

/* These two give -E2BIG past WINDOW_MAX_TRACKS. */
int window_add_span(Window *window, Track *track, const Span *span);
int window_add_heap_change(Window *window, Track *track, const HeapChange *change);

/* For a key whose labels and stack are the window's own already. */
int window_add_entry(Window *window, const WindowEntry *entry);

/* Lists a file even if no sample of this window has it, so that its better names reach the store. */
int window_add_file(Window *window, CodeFile *file, uint32_t *ret_index);

size_t window_memory(const Window *window);

static inline Labels window_labels(const Window *window, uint32_t id)
{
    return (Labels){interner_key(&window->label_sets, id), interner_key_size(&window->label_sets, id)};
}

/* The path of a stack's outermost frame, such as a marker; or "". */
static inline const char *window_root_of(const Window *window, uint32_t stack)
{
    const WindowFrame *frames = interner_key(&window->stacks, stack);
    return interner_key_size(&window->stacks, stack) ? window->files.items[frames->file].file->path : "";
}

/*
 * A copy for another thread to read, with the remainders apportioned. Nothing can be added to it. Free it on this
 * thread. The last one takes the points, events and tracks, which can be megabytes, away from the window.
 */
int window_snapshot(Window *window, bool is_last, Window **ret);

/* The sources whose samples a snapshot leaves out: all of them, or the provisional ones. */
typedef struct WindowOmissions {
    SourceSet whole, provisional;
} WindowOmissions;

int window_snapshot_without(Window *window, WindowOmissions omissions, bool is_last, Window **ret);
