/* Finds the windows of a segment's history that were written after a certain one, for pushing them on. */
#pragma once

#include "store/read/reader.h"

typedef struct PendingWindow {
    int64_t id;
    TimeRange range;
    uint64_t period_ns;
    WindowKind kind;
} PendingWindow;

typedef ARRAY(PendingWindow) PendingWindows;

/* What has been pushed already, and what must not be pushed yet. */
typedef struct PendingBounds {
    int64_t closed_id, closed_end_ns;   /* of the last closed window that was pushed */
    int64_t open_id;                    /* of the last one that was pushed after a crash had left it open */
    uint64_t first_serial, last_serial; /* open windows with these serials are still growing */
} PendingBounds;

/* Appends them in the order of writing. Roll-ups count only where their windows are gone. Failures are the database's.
 */
void pending_windows_read(Database *database, const PendingBounds *bounds, PendingWindows *windows);

/* The highest id, up to `highest_id`, of a window that has ended by `end_ns`; or 0. */
int64_t pending_last_id_until(Database *database, int64_t highest_id, int64_t end_ns);
