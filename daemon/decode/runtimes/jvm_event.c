#include "decode/runtimes/jvm_event.h"

#include "decode/unwind_table.h"

bool jvm_event_is_valid(const RuntimeRecord *record)
{
    const JvmEvent *event = (const void *)record;
    if (record->header.size < sizeof event->memory || event->memory.finding >= MEMORY_FINDING_COUNT)
        return false;
    if (event->memory.finding != MEMORY_PARSED)
        return record->header.size == sizeof event->memory;
    if (record->header.size < sizeof *event || event->report.finding >= JVM_FINDING_COUNT)
        return false;

    TAIL_EACH(JvmPlace, place, event, event + 1) {
        if (!payload_item_fits(event, place, sizeof *place, &place->size) || !unwind_rule_is_valid(place->rule))
            return false;
        if (payload_count_texts(place->names, place->size - sizeof *place) < place->name_count)
            return false;
    }
    return true;
}
