/* Where a session's windows go: the continuous history, or one recording. A target is the writer thread's alone. */
#pragma once

#include "base/error.h"
#include "model/window/window.h"
#include "store/retention/retention.h"

#define RECORDING_NAME_MAX 100

typedef struct Target {
    /* A window that is not final will be written again, with more in it. A failure costs that write only. */
    int (*write)(struct Target *target, const Window *window, bool is_final, Error *error);
    /* Closes the files, and frees the target. */
    int (*close)(struct Target *target, Error *error);
    /* For damage that a reader has met in the segment of this name: see damage.h. Only the history has it. */
    void (*set_aside)(struct Target *target, const char *name);
} Target;

typedef struct HistoryOptions {
    const char *directory;
    Retention retention;
    size_t cpus; /* more of them bring more stacks, and allow a segment larger dictionaries */
} HistoryOptions;

/* One segment for each UTC day, or more if they grow large; rolled up, and kept in bounds. The caller holds the store's
 * lock. */
int history_open(HistoryOptions options, Target **ret, Error *error);

/* For a history that no thread is using at the moment. It holds from the next window on. */
void history_set_retention(Target *target, Retention retention);

/* Letters, digits and ._- only, since it becomes part of a file name. */
int recording_check_name(const char *name, Error *error);

typedef enum RecordingKind {
    RECORDING_COLLECTED, /* on this machine */
    RECORDING_IMPORTED,
} RecordingKind;

/*
 * -EEXIST if the store has a recording of that name. `labels` are added to all its samples. Once a write has failed
 * with -ENOSPC for the disk's reserve, or with -EFBIG, all later ones do, and what came before is kept.
 */
int recording_create(const char *store, const char *name, Labels labels, RecordingKind kind, Target **ret,
                     Error *error);

typedef struct WindowFeed {
    /* Returns 1 with a snapshot, which the caller frees; 0 at the end; or a failure. */
    int (*next)(struct WindowFeed *feed, Window **ret, Error *error);
} WindowFeed;

/* Adds a whole recording, or after any failure nothing. -EEXIST comes before the first window. For any one thread. */
int recording_import(const char *store, const char *name, Labels labels, WindowFeed *feed, Error *error);

int recording_delete(const char *store, const char *name, Error *error);
