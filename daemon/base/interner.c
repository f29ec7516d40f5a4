#include "base/interner.h"

#include "base/hash.h"

void interner_release(Interner *interner)
{
    buffer_release(&interner->keys);
    array_release(&interner->spans);
    free(interner->slots);
    *interner = (Interner){.key_size = interner->key_size};
}

static inline bool key_matches(const Interner *interner, uint32_t id, const void *key, size_t size)
{
    return interner_key_size(interner, id) == size && (size == 0 || memcmp(interner_key(interner, id), key, size) == 0);
}

static inline __attribute__((always_inline)) uint32_t *probe(const Interner *interner, const void *key, size_t size)
{
    size_t mask = interner->slot_count - 1, at = hash_keyed(key, size) & mask;
    while (interner->slots[at] && !key_matches(interner, interner->slots[at] - 1, key, size))
        at = (at + 1) & mask;
    return &interner->slots[at];
}

/* The slot that holds the key, or the free one where it belongs. Many keys are a pair of numbers, and need no calls. */
static inline uint32_t *find_slot(const Interner *interner, const void *key, size_t size)
{
    return size == sizeof(uint64_t) ? probe(interner, key, sizeof(uint64_t)) : probe(interner, key, size);
}

static int grow_slots(Interner *interner, size_t key_count)
{
    size_t count = MAXIMUM(interner->slot_count * 2, 16);
    while (key_count * 3 >= count * 2)
        count *= 2;
    uint32_t *slots = calloc(count, sizeof *slots);
    if (!slots)
        return -ENOMEM;
    for (uint32_t id = 0; id < interner->count; id++) {
        size_t at = hash_keyed(interner_key(interner, id), interner_key_size(interner, id)) & (count - 1);
        while (slots[at])
            at = (at + 1) & (count - 1);
        slots[at] = id + 1;
    }
    free(interner->slots);
    interner->slots = slots;
    interner->slot_count = count;
    return 0;
}

static int store_key(Interner *interner, const void *key, size_t size)
{
    size_t start = interner->keys.size;
    size_t stored = interner->key_size ? size : ALIGN_UP(size + 1, 4);
    if (start + stored > UINT32_MAX ||
        (!interner->key_size && ARRAY_RESERVE(&interner->spans, interner->count + 1) < 0))
        return -ENOMEM;

    uint8_t *room = buffer_extend(&interner->keys, stored);
    if (!room) {
        interner->keys.failed = false;
        return -ENOMEM;
    }
    if (size)
        memcpy(room, key, size);
    if (!interner->key_size) {
        memset(room + size, 0, stored - size);
        interner->spans.items[interner->spans.count++] = (InternerSpan){(uint32_t)start, (uint32_t)size};
    }
    return 0;
}

int interner_reserve(Interner *interner, size_t count)
{
    return count * 3 < interner->slot_count * 2 ? 0 : grow_slots(interner, count);
}

int interner_add(Interner *interner, const void *key, size_t size, uint32_t *ret_id)
{
    if (interner_reserve(interner, interner->count) < 0)
        return -ENOMEM;

    uint32_t *slot = find_slot(interner, key, size);
    bool is_new = *slot == 0;
    if (is_new) {
        if (store_key(interner, key, size) < 0)
            return -ENOMEM;
        *slot = ++interner->count;
    }
    *ret_id = *slot - 1;
    return is_new;
}

bool interner_find(const Interner *interner, const void *key, size_t size, uint32_t *ret_id)
{
    uint32_t found = interner->count ? *find_slot(interner, key, size) : 0;
    if (found)
        *ret_id = found - 1;
    return found;
}

int interner_copy(const Interner *interner, Interner *ret)
{
    SCOPED(interner_release) Interner copy = {.key_size = interner->key_size};
    for (uint32_t id = 0, same; id < interner->count; id++)
        if (interner_add(&copy, interner_key(interner, id), interner_key_size(interner, id), &same) < 0)
            return -ENOMEM;
    *ret = EXCHANGE(copy, (Interner){0});
    return 0;
}

size_t interner_memory(const Interner *interner)
{
    return interner->keys.size + interner->spans.count * sizeof(InternerSpan) + interner->slot_count * sizeof(uint32_t);
}
