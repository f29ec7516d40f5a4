#include "source/pressure/rates.h"

#include <assert.h>

#include "base/clock.h"
#include "base/hash.h"
#include "decode/event.h"

typedef struct Total {
    uint64_t key, read_ns;
    double value;
} Total;

void rates_release(Rates *rates)
{
    MAP_EACH(Total, total, &rates->totals)
        free(total);
    map_release(&rates->totals);
}

static bool free_if_stale(void *object, void *context)
{
    Total *total = object;
    if (total->read_ns == ((const Rates *)context)->since_ns)
        return false;
    free(total);
    return true;
}

void rates_begin(Rates *rates, uint64_t now_ns)
{
    rates->totals.key_size = sizeof(uint64_t);
    rates->since_ns = EXCHANGE(rates->now_ns, now_ns);
    map_filter(&rates->totals, free_if_stale, rates);
}

/* NULL without memory. */
static Total *total_for(Rates *rates, uint64_t key)
{
    Total *total = map_get(&rates->totals, &key);
    if (total)
        return total;
    AUTO(free) Total *added = malloc(sizeof *added);
    if (!added)
        return NULL;
    *added = (Total){.key = key};
    return map_put(&rates->totals, added) < 0 ? NULL : TAKE(added);
}

void rate_group_add(RateGroup *group, const char *name, const char *unit, double value)
{
    assert(group->count < RATES_MOST_OF_GROUP);
    Rates *rates = group->rates;
    Total *total = total_for(rates, hash_stable(name, strlen(name), group->identity));
    if (!total)
        return;
    Total last = EXCHANGE(*total, ((Total){total->key, rates->now_ns, value}));
    if (!rates->since_ns || (!last.read_ns && !group->is_newborn) || value < last.value)
        return;
    double rate = (value - last.value) * NS_PER_S / (double)(rates->now_ns - rates->since_ns);
    group->found[group->count++] = (Rate){name, unit, string_equal(unit, UNIT_SHARE) ? MINIMUM(rate, 1) : rate};
}

void rate_group_append(const RateGroup *group, Labels labels, Buffer *events)
{
    for (const Rate *rate = group->found; rate < group->found + group->count; rate++)
        event_append_point(events, &(Counter){rate->name, rate->unit, labels}, group->rates->since_ns,
                           group->rates->now_ns, rate->value);
}

bool number_after(const char *text, const char *word, double *ret)
{
    const char *at = text ? strstr(text, word) : NULL;
    char *end;
    if (!at)
        return false;
    *ret = (double)strtoull(at + strlen(word), &end, 10);
    return end > at + strlen(word);
}

void rate_group_add_stalls(RateGroup *group, const char *text, const char *some_name, const char *full_name)
{
    double stalled_us;
    if (number_after(strstr(text, "some "), "total=", &stalled_us))
        rate_group_add(group, some_name, UNIT_SHARE, stalled_us / 1e6);
    if (full_name && number_after(strstr(text, "full "), "total=", &stalled_us))
        rate_group_add(group, full_name, UNIT_SHARE, stalled_us / 1e6);
}
