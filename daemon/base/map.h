/* A hash table of objects that begin with their key. It owns neither. */
#pragma once

#include "base/macros.h"

typedef struct Map {
    size_t key_size;
    size_t count;
    void **slots;
    size_t slot_count;
} Map;

#define MAP_KEYED_BY(Type) ((Map){.key_size = sizeof(Type)})

void map_release(Map *map);
void *map_get(const Map *map, const void *key);

/* Adds an object whose key is not in the map: 0 or -ENOMEM. */
int map_put(Map *map, void *object);

/* Takes the object out and returns it, or NULL. */
void *map_remove(Map *map, const void *key);

/* Takes out each object for which `drop` returns true; `drop` may then free it, and may see a kept object twice. */
void map_filter(Map *map, bool (*drop)(void *object, void *context), void *context);

/* The map must not change meanwhile. */
#define MAP_EACH(Type, object, map)                                                                                    \
    for (size_t at_ = 0; at_ < (map)->slot_count; at_++)                                                               \
        for (Type *object = (map)->slots[at_]; object; object = NULL)
