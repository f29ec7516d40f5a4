#include "model/window/pauses.h"

int pauses_set(Pauses *pauses, bool is_paused, uint64_t time_ns)
{
    Pause none = {0}, *last = pauses->count ? &pauses->items[pauses->count - 1] : &none;
    if (is_paused == (last->end_ns == PAUSE_GOES_ON))
        return 0;
    if (!is_paused) {
        last->end_ns = MAXIMUM(time_ns, last->start_ns);
        pauses->count -= last->end_ns == last->start_ns;
        return 0;
    }
    Pause added = {MAXIMUM(time_ns, last->end_ns), PAUSE_GOES_ON, last->before_ns + last->end_ns - last->start_ns};
    return pauses->count >= PAUSES_MAX ? -E2BIG : ARRAY_PUSH(pauses, added);
}

size_t pauses_find(const Pauses *pauses, uint64_t time_ns)
{
    return ARRAY_FIRST_PAST(pauses, pause, pause->end_ns > time_ns);
}

bool pauses_contain(const Pauses *pauses, uint64_t time_ns)
{
    size_t at = pauses_find(pauses, time_ns);
    return at < pauses->count && pauses->items[at].start_ns <= time_ns;
}

static uint64_t paused_before(const Pauses *pauses, uint64_t time_ns)
{
    if (!pauses->count)
        return 0;
    size_t at = pauses_find(pauses, time_ns);
    const Pause *pause = &pauses->items[MINIMUM(at, pauses->count - 1)];
    return pause->before_ns + MAXIMUM(MINIMUM(time_ns, pause->end_ns), pause->start_ns) - pause->start_ns;
}

uint64_t pauses_leave(const Pauses *pauses, uint64_t since_ns, uint64_t until_ns)
{
    return until_ns - since_ns - (paused_before(pauses, until_ns) - paused_before(pauses, since_ns));
}
