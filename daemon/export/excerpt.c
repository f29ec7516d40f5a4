#include "export/excerpt.h"

#include "base/clock.h"

/* It divides each of Grafana's steps from 15 s on. */
#define HALF_NS (5 * NS_PER_S)

/* Two halves of a state would not add up to it, but show it half as high. */
static bool needs_halving(const Excerpt *excerpt)
{
    int64_t duration_ns = excerpt->range.end_ns - excerpt->range.start_ns;
    bool is_about_two_halves = duration_ns > 3 * HALF_NS / 2 && duration_ns < 5 * HALF_NS / 2;
    return is_about_two_halves && !profile_type_is_level(excerpt->type);
}

bool excerpt_counts_periods(const Excerpt *excerpt)
{
    bool is_whole = excerpt->period_ns && string_equal(excerpt->type, profile_type_cpu.name);
    for (size_t i = 0; i < excerpt->count && is_whole; i++)
        is_whole = excerpt->samples[i].value % excerpt->period_ns == 0;
    return is_whole;
}

/* Values stay multiples of `unit`. The halves take turns at getting an odd one. */
static Excerpt take_half(const Excerpt *excerpt, uint64_t unit, bool is_second, TallyItem *room)
{
    Excerpt half = *excerpt;
    half.samples = room;
    half.count = 0;
    if (is_second)
        half.range.start_ns += HALF_NS;
    else
        half.range.end_ns = half.range.start_ns + HALF_NS;

    bool gets_odd_unit = !is_second;
    for (size_t i = 0; i < excerpt->count; i++) {
        TallyItem sample = excerpt->samples[i];
        uint64_t units = sample.value / unit;
        sample.value = units / 2 * unit;
        if (units % 2) {
            sample.value += gets_odd_unit ? unit : 0;
            gets_odd_unit = !gets_odd_unit;
        }
        if (sample.value)
            room[half.count++] = sample;
    }
    return half;
}

size_t excerpt_halve(const Excerpt *excerpt, TallyItem *room, Excerpt ret[2])
{
    if (!needs_halving(excerpt)) {
        ret[0] = *excerpt;
        return 1;
    }

    uint64_t unit = excerpt_counts_periods(excerpt) ? excerpt->period_ns : 1;
    ret[0] = take_half(excerpt, unit, false, room);
    ret[1] = take_half(excerpt, unit, true, room + excerpt->count);
    return ret[1].count ? 2 : 1;
}
