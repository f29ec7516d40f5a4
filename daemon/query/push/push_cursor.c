#include "query/push/push_cursor.h"

#include <stdio.h>

#include "base/proto.h"
#include "push.pb-c.h"

void push_cursor_release(PushCursor *cursor)
{
    array_release(&cursor->marks);
}

int push_cursor_unpack(const void *bytes, size_t size, PushCursor *cursor)
{
    AUTO(proto_free) Profd__PushCursor *message = profd__push_cursor__unpack(NULL, size, bytes);
    if (!message)
        return -EBADMSG;
    cursor->store_id = message->store_id;
    cursor->since_ns = message->since_ns;
    cursor->drained_ns = message->drained_ns;
    snprintf(cursor->partial_segment, sizeof cursor->partial_segment, "%s", message->partial_segment);
    cursor->partial_id = message->partial_id;
    cursor->partial_stacks = message->partial_stacks;
    for (size_t i = 0; i < message->n_marks; i++) {
        const Profd__PushCursor__Mark *stored = message->marks[i];
        PushMark mark = {"", stored->closed_id, stored->closed_end_ns, stored->open_id, stored->is_drained};
        snprintf(mark.segment, sizeof mark.segment, "%s", stored->segment);
        if (ARRAY_PUSH(&cursor->marks, mark) < 0)
            return -ENOMEM;
    }
    return 0;
}

void push_cursor_pack(const PushCursor *cursor, Buffer *out)
{
    Profd__PushCursor head = PROFD__PUSH_CURSOR__INIT;
    head.store_id = cursor->store_id;
    head.since_ns = cursor->since_ns ?: 1; /* so that it is never empty */
    head.partial_segment = (char *)cursor->partial_segment;
    head.drained_ns = cursor->drained_ns;
    head.partial_id = cursor->partial_id;
    head.partial_stacks = cursor->partial_stacks;
    proto_append(out, &head.base);
    ARRAY_EACH(mark, &cursor->marks) {
        Profd__PushCursor__Mark stored = PROFD__PUSH_CURSOR__MARK__INIT;
        stored.segment = mark->segment;
        stored.closed_id = mark->closed_id;
        stored.closed_end_ns = mark->closed_end_ns;
        stored.open_id = mark->open_id;
        stored.is_drained = mark->is_drained;
        PROTO_APPEND_ONE(out, Profd__PushCursor, PROFD__PUSH_CURSOR__INIT, marks, &stored);
    }
}
