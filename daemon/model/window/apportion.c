#include "model/window/apportion.h"

#include "base/interner.h"

typedef struct Remainder {
    uint64_t value;
    uint64_t others, samples; /* of the stacks beside it */
    uint64_t weight_seen, value_given;
} Remainder;

typedef struct Remainders {
    Interner keys;
    ARRAY(Remainder) all;
} Remainders;

static void remainders_release(Remainders *remainders)
{
    interner_release(&remainders->keys);
    array_release(&remainders->all);
}

static WindowKey group_of(WindowKey key)
{
    key.stack = 0;
    key.is_remainder = 0;
    key.blame = 0;
    return key;
}

static Remainder *remainder_for(const Remainders *remainders, const WindowEntry *entry)
{
    WindowKey key = group_of(entry->key);
    uint32_t id;
    return remainders->all.count && interner_find(&remainders->keys, &key, sizeof key, &id) ? &remainders->all.items[id]
                                                                                            : NULL;
}

/* Rounding the running sum, and not each share, makes the shares add up. Stacks that were lost leave no `others`. */
static uint64_t take_share(Remainder *remainder, const WindowEntry *entry)
{
    remainder->weight_seen += remainder->others ? entry->others : entry->samples;
    uint64_t given = (uint64_t)((unsigned __int128)remainder->value * remainder->weight_seen /
                                (remainder->others ?: remainder->samples));
    return given - EXCHANGE(remainder->value_given, given);
}

int apportion_remainders(WindowEntries *entries)
{
    SCOPED(remainders_release) Remainders remainders = {.keys = INTERNER_OF(WindowKey)};
    ARRAY_EACH(entry, entries) {
        if (!entry->key.is_remainder)
            continue;
        WindowKey key = group_of(entry->key);
        uint32_t id;
        if (interner_add(&remainders.keys, &key, sizeof key, &id) < 0 || ARRAY_EXTEND(&remainders.all, id + 1) < 0)
            return -ENOMEM;
        remainders.all.items[id].value += entry->value;
    }

    ARRAY_EACH(entry, entries) {
        Remainder *remainder = entry->key.is_remainder ? NULL : remainder_for(&remainders, entry);
        if (remainder) {
            remainder->others += entry->others;
            remainder->samples += entry->samples;
        }
    }
    size_t kept = 0;
    ARRAY_EACH(entry, entries) {
        Remainder *remainder = remainder_for(&remainders, entry);
        if (entry->key.is_remainder)
            entry->samples = 1;
        else if (remainder)
            entry->value += take_share(remainder, entry);
        bool is_given_away = entry->key.is_remainder && remainder->samples;
        bool has_no_share = !entry->value && entry->others;
        if (!is_given_away && !has_no_share)
            entries->items[kept++] = *entry;
    }
    entries->count = kept;
    return 0;
}
