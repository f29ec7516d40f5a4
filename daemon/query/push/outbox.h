/* The history as an outbox: the windows that a cursor has not passed yet. */
#pragma once

#include "model/profile/profile.h"
#include "query/push/push_cursor.h"
#include "query/select/selection.h"

typedef struct OutboxRequest {
    const char *selector;
    char *const *by; /* the labels that are kept, beside service_name */
    size_t by_count;
    Labels labels; /* added to all */
    int64_t now_ns, max_age_ns;
    uint64_t started_ns; /* an open window with an earlier serial is one that a crash left behind */
} OutboxRequest;

typedef struct OutboxWindow {
    size_t mark; /* in the cursor */
    int64_t id;
    TimeRange range;
    uint64_t period_ns;
    bool is_open, is_expired;
    size_t end; /* of its samples, which follow those of the one before */
} OutboxWindow;

/*
 * A window's samples are in the same order whenever it is read, with equal labels together. Each label set starts with
 * the type as a name, and the unit as its value.
 */
typedef struct Outbox {
    PushCursor cursor;
    Profile *profile;
    ARRAY(OutboxWindow) windows; /* the oldest few */
    uint64_t pending;            /* all */
} Outbox;

void outbox_release(Outbox *outbox);

/* Fills an outbox that has only its cursor, and gives that a mark for each segment. -EINVAL for a faulty request. */
int outbox_read(const OutboxRequest *request, PreopenedStore *store, Outbox *outbox, Error *error);

/* The samples of the first window that have been sent already. */
size_t outbox_sent(const Outbox *outbox);

/* Move the cursor past a window, or past some of its samples. */
void outbox_pass(Outbox *outbox, const OutboxWindow *window);
void outbox_pass_part(Outbox *outbox, const OutboxWindow *window, size_t samples);
