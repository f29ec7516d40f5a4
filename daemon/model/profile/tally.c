#include "model/profile/tally.h"

#include <assert.h>

#include "base/bits.h"
#include "base/prefetch.h"

void tally_release(Tally *tally)
{
    free(tally->sums);
    free(tally->in_use);
    interner_release(&tally->other_keys);
    array_release(&tally->others);
    *tally = (Tally){0};
}

/* From calloc, so that the pages of unused stacks are never touched. */
int tally_reserve(Tally *tally, size_t stack_count)
{
    if (stack_count <= tally->stack_count)
        return 0;
    stack_count = ALIGN_UP(stack_count + tally->stack_count / 2, 64);
    AUTO(free) TallySum *sums = calloc(stack_count, sizeof *sums);
    AUTO(free) uint64_t *in_use = calloc(stack_count / 64, sizeof *in_use);
    if (!sums || !in_use)
        return -ENOMEM;
    if (tally->stack_count) {
        memcpy(sums, tally->sums, tally->stack_count * sizeof *sums);
        memcpy(in_use, tally->in_use, tally->stack_count / 8);
    }
    free(tally->sums);
    free(tally->in_use);
    tally->sums = TAKE(sums);
    tally->in_use = TAKE(in_use);
    tally->stack_count = stack_count;
    return 0;
}

/* For another label set, and for more samples than a TallySum holds. */
static int add_other(Tally *tally, TallyItem item)
{
    if (!item.samples)
        return 0;
    uint32_t key[] = {item.stack, item.labels}, id;
    tally->other_keys.key_size = sizeof key;
    if (ARRAY_RESERVE(&tally->others, tally->others.count + 1) < 0)
        return -ENOMEM;
    int r = interner_add(&tally->other_keys, key, sizeof key, &id);
    if (r < 0)
        return r;
    if (r > 0)
        return ARRAY_PUSH(&tally->others, item);
    tally->others.items[id].value += item.value;
    tally->others.items[id].samples += item.samples;
    return 0;
}

int tally_add_all(Tally *tally, const TallyItems *items)
{
    const TallyItem *all = items->items;
    for (size_t i = 0, count = items->count; i < count; i++) {
        if (i + LOOK_AHEAD < count)
            __builtin_prefetch(&tally->sums[all[i + LOOK_AHEAD].stack], 1);
        TallyItem item = all[i];
        assert(item.stack < tally->stack_count);
        TallySum *sum = &tally->sums[item.stack];
        if (((sum->samples != 0) & (sum->labels != item.labels)) | (item.samples - 1 >= UINT32_MAX - sum->samples)) {
            if (add_other(tally, item) < 0)
                return -ENOMEM;
            continue;
        }
        *sum = (TallySum){sum->value + item.value, sum->samples + (uint32_t)item.samples, item.labels};
        tally->in_use[item.stack / 64] |= (uint64_t)1 << item.stack % 64;
    }
    return 0;
}

static int by_stack(const void *left, const void *right)
{
    return COMPARE(((const TallyItem *)left)->stack, ((const TallyItem *)right)->stack);
}

int tally_take(Tally *tally, TallyItems *items)
{
    size_t count = tally->others.count;
    for (size_t word = 0; word < tally->stack_count / 64; word++)
        count += bits_count(tally->in_use[word]);
    if (ARRAY_RESERVE(items, count) < 0)
        return -ENOMEM;

    bool has_overflowed = false;
    ARRAY_EACH(other, &tally->others) {
        TallySum *sum = &tally->sums[other->stack];
        has_overflowed |= !sum->samples || sum->labels == other->labels;
        if (sum->labels != other->labels)
            continue;
        other->value += EXCHANGE(sum->value, 0);
        other->samples += EXCHANGE(sum->samples, 0);
    }
    items->count = 0;
    for (size_t word = 0; word < tally->stack_count / 64; word++)
        for (uint64_t *bits = &tally->in_use[word]; *bits; *bits &= *bits - 1) {
            uint32_t stack = (uint32_t)(word * 64) + (uint32_t)__builtin_ctzll(*bits);
            TallySum sum = EXCHANGE(tally->sums[stack], (TallySum){0});
            if (sum.samples)
                items->items[items->count++] = (TallyItem){stack, sum.labels, sum.value, sum.samples};
        }
    ARRAY_EACH(other, &tally->others)
        items->items[items->count++] = *other;
    if (has_overflowed)
        ARRAY_SORT(items, by_stack);
    tally->others.count = 0;
    interner_release(&tally->other_keys);
    return 0;
}
