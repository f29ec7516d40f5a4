/* How far pushing has come. schema/push.proto says what each member means. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"

typedef struct PushMark {
    char segment[64];
    int64_t closed_id, closed_end_ns, open_id;
    bool is_drained;
} PushMark;

typedef struct PushCursor {
    uint64_t store_id;
    int64_t since_ns, drained_ns;
    ARRAY(PushMark) marks;
    char partial_segment[64];
    int64_t partial_id;
    uint64_t partial_stacks;
} PushCursor;

void push_cursor_release(PushCursor *cursor);

/* Fills a zeroed one. -EBADMSG or -ENOMEM. */
int push_cursor_unpack(const void *bytes, size_t size, PushCursor *cursor);

/* Appends at least one byte. */
void push_cursor_pack(const PushCursor *cursor, Buffer *out);
