#include "decode/runtimes/jit_event.h"

bool jit_event_is_valid(const RuntimeRecord *record)
{
    const JitEvent *event = (const void *)record;
    if (record->header.size < sizeof *event + sizeof(JitBatch))
        return record->header.size == sizeof *event;
    TAIL_EACH(JitEntry, entry, event, (const JitBatch *)(event + 1) + 1) {
        if (!payload_item_fits(event, entry, sizeof *entry, &entry->size) || entry->start >= entry->end)
            return false;
        if (payload_count_texts(entry->texts, entry->size - sizeof *entry) < 2)
            return false;
    }
    return true;
}
