#include "base/map.h"

#include "base/hash.h"

void map_release(Map *map)
{
    free(map->slots);
    *map = (Map){.key_size = map->key_size};
}

static size_t home_of(const Map *map, const void *key)
{
    return hash_keyed(key, map->key_size) & (map->slot_count - 1);
}

static size_t find_slot(const Map *map, const void *key)
{
    size_t at = home_of(map, key);
    while (map->slots[at] && memcmp(map->slots[at], key, map->key_size) != 0)
        at = (at + 1) & (map->slot_count - 1);
    return at;
}

void *map_get(const Map *map, const void *key)
{
    return map->count ? map->slots[find_slot(map, key)] : NULL;
}

int map_put(Map *map, void *object)
{
    if (map->count * 2 >= map->slot_count) {
        Map grown = *map;
        grown.slot_count = MAXIMUM(map->slot_count * 2, 16);
        grown.slots = calloc(grown.slot_count, sizeof *grown.slots);
        if (!grown.slots)
            return -ENOMEM;
        MAP_EACH(void, known, map)
            grown.slots[find_slot(&grown, known)] = known;
        free(map->slots);
        *map = grown;
    }
    map->slots[find_slot(map, object)] = object;
    map->count++;
    return 0;
}

/* Moves later objects of the same run back, so that no search ends early at the hole. */
static void close_hole(Map *map, size_t hole)
{
    size_t mask = map->slot_count - 1;
    map->slots[hole] = NULL;
    map->count--;
    for (size_t at = (hole + 1) & mask; map->slots[at]; at = (at + 1) & mask)
        if (((at - home_of(map, map->slots[at])) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = TAKE(map->slots[at]);
            hole = at;
        }
}

void *map_remove(Map *map, const void *key)
{
    if (!map->count)
        return NULL;
    size_t at = find_slot(map, key);
    void *object = map->slots[at];
    if (object)
        close_hole(map, at);
    return object;
}

void map_filter(Map *map, bool (*drop)(void *object, void *context), void *context)
{
    for (size_t at = 0; at < map->slot_count; at++)
        while (map->slots[at] && drop(map->slots[at], context))
            close_hole(map, at);
}
