/* What a source delivers, and to whom. */
#pragma once

#include "model/counter.h"
#include "model/process_log.h"
#include "model/profile_types.h"
#include "model/stack.h"
#include "model/tracks/heap_change.h"
#include "model/tracks/span.h"
#include "model/wait_reason.h"
#include "model/window/thread_event.h"
#include "model/window/window_flags.h"

/* Why samples are missing. */
typedef enum Loss {
    LOSS_RING_FULL,
    LOSS_NO_MEMORY,
    LOSS_NOT_STORED,
    LOSS_MAP_FULL,
    LOSS_PAST_LIMIT,
    LOSS_UNSEEN,
    LOSS_INVALID,
    LOSS_DISCARDED, /* by the tracer that wrote an imported trace */
    /* These two count packets, whose events are unknown. */
    LOSS_MISSING_PACKETS,
    LOSS_DAMAGED_PACKETS,
    LOSS_COUNT,
} Loss;

/* The name that is stored and shown. */
const char *loss_name(Loss loss);

/* What is known of a wait beside its stack. Texts that are not known are "". See wait_labels.h. */
typedef struct WaitBlame {
    WaitReason reason;
    bool is_on_futex;
    const char *blocker, *waited_for;
    const char *holder;        /* these two take their place if the wait turns out to be for a lock */
    const Stack *holder_stack; /* or NULL */
} WaitBlame;

typedef struct Sample {
    const ProfileType *type;
    uint64_t time_ns;
    uint64_t
        since_ns; /* or 0. If not, the value came about evenly from then until time_ns; a level was last told then */
    uint64_t value;
    uint32_t skipped; /* samples that the CPU budget did not allow, and that the value includes */
    uint32_t repeats; /* further samples that a foreign file has summed up with this one */

    /* Where a total is known exactly and only some of it has a stack: see apportion.h. */
    uint64_t others;   /* how much of the total this sample is likely to stand for, beside its own value */
    bool is_remainder; /* the value is a part of the total that has no stack */

    ProcessId process;
    Labels labels; /* without the pid */
    const Stack *stack;
    const WaitBlame *blame; /* or NULL */
} Sample;

/* How far collection has come. */
typedef struct Progress {
    int64_t wall_ns;
    uint64_t complete_ns; /* the sources that deliver in batches have delivered everything before this */
    SourceSet sources, paused;
    bool has_stopped; /* the time that it takes to wind up is not part of the data */
    WindowFlags flags;
} Progress;

/* Times are monotonic. Nothing passed to these outlives the call. */
typedef struct Sink {
    /* Samples come nearly in time order; one that waited for a file comes late. */
    void (*add)(struct Sink *sink, const Sample *sample);
    void (*add_points)(struct Sink *sink, const Counter *counter, const Point *points, size_t count);
    /* The sample gives the event its labels, its stack and its window. */
    void (*add_event)(struct Sink *sink, const Sample *sample, ThreadEvent event);
    void (*add_span)(struct Sink *sink, Track *track, const Span *span);
    /* A pause leaves none of these out, since each counts on those before it. */
    void (*add_heap_change)(struct Sink *sink, Track *track, const HeapChange *change);
    /* The first is for a loss that has just happened. */
    void (*lose)(struct Sink *sink, SourceId source, Loss loss, uint64_t samples);
    void (*lose_between)(struct Sink *sink, SourceId source, Loss loss, uint64_t samples, uint64_t since_ns,
                         uint64_t until_ns);
    /* Nothing of the source got through in that time. */
    void (*add_outage)(struct Sink *sink, SourceId source, uint64_t since_ns, uint64_t until_ns);
    /* The first call comes before any sample. */
    void (*advance)(struct Sink *sink, uint64_t time_ns, const Progress *progress);
    /* Something that samples or names were waiting for has arrived. */
    void (*progress)(struct Sink *sink);
    /* Drops what the windows of the sample's time have of its type. The samples of the new state follow. */
    void (*clear_level)(struct Sink *sink, const Sample *sample);
    /* The row's key does not count. */
    void (*add_process)(struct Sink *sink, Labels labels, const ProcessRow *row);
} Sink;
