/* Where things are in a store: a directory of segments, or one segment by itself. */
#pragma once

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"

#define HISTORY_PREFIX "history-"
#define RECORDING_PREFIX "recording-"
#define SEGMENT_SUFFIX ".db"
#define CACHE_DIRECTORY "cache"
#define PUSH_CURSOR_FILE "push-cursor"

/* Of the marks that age_clock.h and reach.h keep beside a segment. */
#define AHEAD_MARK_ENDING "-ahead"
#define OLDEST_MARK_ENDING "-oldest"

/* An existing path is what it is. One that does not exist yet is a file if it ends in .db. */
bool store_is_one_file(const char *path);

/* The paths of the segments in a directory whose names start with `prefix`, sorted. */
int store_list(const char *directory, const char *prefix, StringArray *ret);

/* Whether a file's name starts like those that profd gives. */
bool store_is_own_name(const char *name);

/* The start of the day in a name that the history gives its segments; -1 for any other name. */
int64_t store_day_of(const char *path);

/* Such a segment's windows start in that day, and have ended this long after its start. */
#define HISTORY_REACH_NS (NS_PER_DAY + NS_PER_HOUR)

/* Fails if that is a file, where the history cannot be kept. */
int store_check_directory(const char *path, Error *error);

/* -ENOSPC if the history has to pause, since writing that many more bytes would take from the disk's reserve. */
int store_check_space(const char *directory, uint64_t bytes, Error *error);

/* Describes a failure to write there, with its fix. */
int store_explain_unwritable(const char *path, int code, Error *error);

/* Creates the directory and its cache if need be, for its owner alone. */
int store_create(const char *directory, Error *error);

/* Returns a descriptor that makes this process the only one to collect into the directory, for as long as it is open.
 */
int store_lock(const char *directory, Error *error);

/* The process that has that lock, or 0. Not for the holder, whose lock this would release. */
pid_t store_lock_holder(const char *directory);

/* Removes a segment with the files that SQLite keeps beside it. */
int store_remove_segment(const char *path);

/* Removes those files if the segment itself is gone. SQLite would take them for a later one's of that name. */
void store_remove_orphans(const char *path);

/* The same for all of profd's own segments in a directory. */
void store_sweep_orphans(const char *directory);

/* The bytes of a segment and of the files beside it. */
uint64_t store_segment_bytes(const char *path);

typedef struct StoreSize {
    uint64_t segments, bytes;
} StoreSize;

StoreSize store_size(const char *path);
