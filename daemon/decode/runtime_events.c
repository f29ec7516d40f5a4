#include "decode/runtime_events.h"

#include "decode/unwind_table.h"

/* Whether an item has a sound size, and at least `count` texts after its fixed part. */
static bool has_texts(const Event *event, const void *item, size_t fixed_size, const uint32_t *size, size_t count)
{
    size_t room = (size_t)((const char *)event + event->size - (const char *)item);
    if (room < fixed_size || *size < fixed_size || *size > room || *size % 8)
        return false;
    for (size_t at = fixed_size; at < *size && count; at++)
        count -= !((const char *)item)[at];
    return !count;
}

static bool jit_is_valid(const JitEvent *event)
{
    if (event->header.size < sizeof *event + sizeof(JitBatch))
        return event->header.size == sizeof *event;
    TAIL_EACH(JitEntry, entry, event, (const JitBatch *)(event + 1) + 1)
        if (!has_texts(&event->header, entry, sizeof *entry, &entry->size, 2) || entry->start >= entry->end)
            return false;
    return true;
}

static bool jvm_is_valid(const JvmEvent *event)
{
    if (event->header.size < sizeof *event)
        return false;
    TAIL_EACH(JvmPlace, place, event, event + 1)
        if (!has_texts(&event->header, place, sizeof *place, &place->size, 0) ||
            !has_texts(&event->header, place, sizeof *place, &place->size, place->name_count) ||
            !unwind_rule_is_valid(place->rule))
            return false;
    return true;
}

bool runtime_event_is_valid(const Event *event)
{
    const PythonCodeRecord *code = (const void *)event;
    const size_t code_size = offsetof(PythonCodeRecord, lines);
    if (event->kind == EVENT_PYTHON_CODE)
        return event->size >= code_size && code->line_bytes <= event->size - code_size;
    return event->kind == EVENT_JIT ? jit_is_valid((const void *)event) : jvm_is_valid((const void *)event);
}
