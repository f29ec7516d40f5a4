#include "model/tally.h"

void tally_release(Tally *tally)
{
    array_release(&tally->first_of);
    interner_release(&tally->other_keys);
    array_release(&tally->others);
    array_release(tally);
}

void tally_clear(Tally *tally)
{
    ARRAY_EACH(item, tally)
        tally->first_of.items[item->stack] = 0;
    interner_release(&tally->other_keys);
    tally->count = tally->others.count = 0;
}

int tally_add_slowly(Tally *tally, TallyItem item)
{
    const size_t stride = 1024;
    if (tally->count == UINT32_MAX || ARRAY_RESERVE(tally, tally->count + 1) < 0 ||
        (item.stack >= tally->first_of.count && ARRAY_EXTEND(&tally->first_of, item.stack + stride) < 0))
        return -ENOMEM;
    if (!tally->first_of.items[item.stack]) {
        tally->items[tally->count++] = item;
        tally->first_of.items[item.stack] = (uint32_t)tally->count;
        return 0;
    }

    uint32_t key[] = {item.stack, item.labels}, id;
    tally->other_keys.key_size = sizeof key;
    int r = ARRAY_RESERVE(&tally->others, tally->others.count + 1);
    if (r < 0 || (r = interner_add(&tally->other_keys, key, sizeof key, &id)) < 0)
        return r;
    if (r > 0) {
        tally->others.items[tally->others.count++] = (uint32_t)tally->count;
        tally->items[tally->count++] = (TallyItem){item.stack, item.labels, 0, 0};
    }
    tally->items[tally->others.items[id]].value += item.value;
    tally->items[tally->others.items[id]].samples += item.samples;
    return 0;
}
