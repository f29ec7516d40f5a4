#include "decode/runtimes/place_event.h"

#include "decode/unwind_table.h"

static const char *read_text(Cursor *bytes)
{
    size_t length = strnlen((const char *)bytes->at, (size_t)(bytes->end - bytes->at));
    Cursor text = cursor_take(bytes, length + 1);
    return bytes->failed ? "" : (const char *)text.at;
}

PlaceFrame place_frame_read(Cursor *frames)
{
    PlaceFrame frame;
    frame.line = (uint32_t)cursor_varint(frames) & INT32_MAX;
    frame.first_line = (uint32_t)cursor_varint(frames);
    frame.name = read_text(frames);
    frame.source = read_text(frames);
    return frame;
}

bool place_event_is_valid(const RuntimeRecord *record)
{
    const PlaceEvent *event = (const void *)record;
    if (record->header.size < sizeof event->memory || event->memory.finding >= MEMORY_FINDING_COUNT)
        return false;
    if (event->memory.finding != MEMORY_PARSED)
        return record->header.size == sizeof event->memory;
    if (record->header.size < sizeof *event || event->report.finding >= MACHINE_FINDING_COUNT)
        return false;

    TAIL_EACH(PlaceAnswer, place, event, event + 1) {
        if (!payload_item_fits(event, place, sizeof *place, &place->size) || !unwind_rule_is_valid(place->rule))
            return false;
        Cursor frames = place_frames(place);
        for (size_t i = 0; i < place->frame_count && !frames.failed; i++)
            place_frame_read(&frames);
        if (frames.failed)
            return false;
    }
    return true;
}
