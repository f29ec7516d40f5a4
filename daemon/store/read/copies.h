/*
 * Finds the data that a store holds twice, as after cp history-2026-12-25-1.db backup.db, so that it counts once.
 *
 * Names and bytes tell nothing, since the original goes on growing, is rolled up and is thinned. What stays is how a
 * segment began: its first window, and the first rows of its dictionaries. A part, which is the history or one
 * recording within one segment, is a copy of another if both began alike. Segments of two machines do not, even where
 * their windows have the same times. An export begins anywhere, and so is a copy of whatever may be from the same
 * host.
 */
#pragma once

#include "store/read/reader.h"

typedef struct PartWindow {
    int64_t start_ns;
    uint64_t serial;    /* 0 for an import's window, and once it is thinned */
    uint64_t sums_hash; /* tells those without a serial apart */
} PartWindow;

typedef struct SegmentPart {
    int64_t recording; /* its id in its segment, or 0 for the history */
    uint64_t name_hash, dictionary_hash;
    uint64_t host_hash; /* 0 if the host is not known */
    bool has_stacks, is_export;
    PartWindow first_written, first_in_time; /* these differ after a step of the clock, or a crash */
    const char *path;                        /* of its segment; it must outlast the part */
    TimeRanges counted;                      /* the times of its windows that have been read: sorted, and apart */
} SegmentPart;

typedef ARRAY(SegmentPart) SegmentParts;

void segment_parts_release(SegmentParts *parts);

/* Appends the parts that have windows: each of `recordings`, and with `has_history` that. Failures are the database's.
 */
void segment_parts_read(Database *database, const char *path, bool has_history, const StoredRecordings *recordings,
                        SegmentParts *parts);

/* The first of `earlier` that began as `part` did, or NULL. */
const SegmentPart *segment_parts_find_original(const SegmentParts *earlier, const SegmentPart *part);

/* Whether any such part has counted some of that time. */
bool segment_parts_have_counted(const SegmentParts *earlier, const SegmentPart *part, TimeRange range);

/* Moves `parts` to `earlier`, as having counted their windows among these, which are in the order of their starts. */
int segment_parts_keep(SegmentParts *earlier, SegmentParts *parts, const StoredWindows *windows);
