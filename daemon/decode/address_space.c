#include "decode/address_space.h"

#include <assert.h>

#include "decode/proc_maps.h"

static void mapping_unref(Mapping *mapping)
{
    assert(mapping->references > 0);
    mapping->references--;
    if (mapping->references)
        return;
    if (mapping->file)
        mapping->file->references--;
    free(mapping);
}

static void regions_release(Regions *regions)
{
    ARRAY_EACH(region, regions)
        mapping_unref(region->mapping);
    array_release(regions);
}

/* The index of the first region that ends above `address`. */
static size_t regions_search(const Regions *regions, uint64_t address)
{
    return ARRAY_FIRST_PAST(regions, region, region->end > address);
}

static Mapping *regions_find(const Regions *regions, uint64_t start, uint64_t last)
{
    size_t at = regions_search(regions, start);
    return at < regions->count && regions->items[at].start <= last ? regions->items[at].mapping : NULL;
}

static int regions_put(Regions *regions, Region added)
{
    if (regions->count >= ADDRESS_SPACE_MAX_REGIONS)
        return -E2BIG;
    if (ARRAY_RESERVE(regions, regions->count + 2) < 0)
        return -ENOMEM;

    Region *items = regions->items, pieces[3];
    size_t first = regions_search(regions, added.start), past = first, count = 0;
    while (past < regions->count && items[past].start < added.end)
        past++;
    if (first < past && items[first].start < added.start)
        pieces[count++] = (Region){items[first].start, added.start, items[first].mapping};
    pieces[count++] = added;
    if (first < past && items[past - 1].end > added.end)
        pieces[count++] = (Region){added.end, items[past - 1].end, items[past - 1].mapping};

    for (size_t i = 0; i < count; i++)
        pieces[i].mapping->references++;
    for (size_t i = first; i < past; i++)
        mapping_unref(items[i].mapping);
    memmove(items + first + count, items + past, (regions->count - past) * sizeof *items);
    memcpy(items + first, pieces, count * sizeof *items);
    regions->count += count - (past - first);
    return 0;
}

static int regions_insert(Regions *regions, const MapEvent *map)
{
    size_t path_size = strlen(map->path) + 1;
    Mapping *mapping = malloc(sizeof *mapping + path_size);
    if (!mapping)
        return -ENOMEM;
    *mapping = (Mapping){.references = 1,
                         .start = map->start,
                         .end = map->end,
                         .offset = map->offset,
                         .time_ns = map->header.time_ns,
                         .inode = map->inode};
    memcpy(mapping->path, map->path, path_size);
    int r = regions_put(regions, (Region){map->start, map->end, mapping});
    mapping_unref(mapping);
    return r;
}

AddressSpace *address_space_new(void)
{
    return address_space_ref(calloc(1, sizeof(AddressSpace)));
}

AddressSpace *address_space_new_unknown(uint32_t pid)
{
    AUTO(free) Origin *origin = calloc(1, sizeof *origin);
    AddressSpace *space = origin ? address_space_new() : NULL;
    if (space) {
        *origin = (Origin){.references = 1, .founder = pid};
        space->origin = TAKE(origin);
    }
    return space;
}

AddressSpace *address_space_new_doubted(uint32_t pid, const AddressSpace *known)
{
    AddressSpace *space = address_space_new_unknown(pid);
    const Regions *all[] = {known->origin && known->origin->state == ORIGIN_SCANNED ? &known->origin->regions
                                                                                    : &(Regions){0},
                            &known->regions};
    for (size_t i = 0; space && i < COUNT_OF(all); i++)
        ARRAY_EACH(region, all[i])
            if (regions_put(&space->origin->regions, *region) < 0) {
                regions_release(&space->origin->regions);
                return space;
            }
    return space;
}

AddressSpace *address_space_ref(AddressSpace *space)
{
    if (space)
        space->references++;
    return space;
}

static void origin_unref(Origin *origin)
{
    assert(origin->references > 0);
    origin->references--;
    if (origin->references)
        return;
    regions_release(&origin->regions);
    free(origin);
}

void address_space_unref(AddressSpace *space)
{
    if (!space)
        return;
    assert(space->references > 0);
    space->references--;
    if (space->references)
        return;
    if (space->origin)
        origin_unref(space->origin);
    regions_release(&space->regions);
    free(space);
}

static int make_private(AddressSpace **space)
{
    AddressSpace *shared = *space, *copy = address_space_new();
    if (!copy || ARRAY_RESERVE(&copy->regions, shared->regions.count + 2) < 0) {
        address_space_unref(copy);
        return -ENOMEM;
    }
    ARRAY_EACH(region, &shared->regions) {
        region->mapping->references++;
        copy->regions.items[copy->regions.count++] = *region;
    }
    copy->origin = shared->origin;
    if (copy->origin)
        copy->origin->references++;
    shared->references--;
    *space = copy;
    return 0;
}

int address_space_map(AddressSpace **space, const MapEvent *map)
{
    const Origin *origin = (*space)->origin;
    if ((*space)->regions.count >=
        ADDRESS_SPACE_MAX_GROWTH + (origin && origin->state == ORIGIN_SCANNED ? origin->regions.count : 0))
        return -E2BIG;
    if ((*space)->references > 1 && make_private(space) < 0)
        return -ENOMEM;
    return regions_insert(&(*space)->regions, map);
}

int address_space_fill_origin(AddressSpace *space, const ScanEvent *scan)
{
    regions_release(&space->origin->regions);
    for (const MapEvent *map = NULL; (map = scan_next(scan, map));) {
        /* Anonymous neighbours merge, so a JIT's old code shows in one line with its new. It has no names to mix up. */
        bool is_newer = map->inode.inode && regions_find(&space->regions, map->start, map->end - 1);
        int r = is_newer ? 0 : regions_insert(&space->origin->regions, map);
        if (r < 0)
            return r;
    }
    space->origin->state = ORIGIN_SCANNED;
    return 0;
}

static Mapping *find_even_unsettled(const AddressSpace *space, uint64_t address)
{
    Mapping *mapping = regions_find(&space->regions, address, address);
    if (mapping || !space->origin)
        return mapping;
    return regions_find(&space->origin->regions, address, address);
}

Mapping *address_space_find(const AddressSpace *space, uint64_t address)
{
    Mapping *mapping = find_even_unsettled(space, address);
    return mapping && !mapping->is_unsettled ? mapping : NULL;
}

bool address_space_may_be_moved_code(const AddressSpace *space, const MapEvent *map)
{
    if (!mapping_is_anonymous(&map->inode, map->path))
        return false;
    const Mapping *old = find_even_unsettled(space, map->start);
    if (!old)
        return false;
    /* A deleted file that only changes the protection of its own code is still that file. */
    return old->is_unsettled || (old->inode.inode && old->inode.inode != map->inode.inode && !old->is_generated);
}

int address_space_unsettle(AddressSpace *space, const MapEvent *map)
{
    assert(space->origin && space->origin->state != ORIGIN_SCANNED && !space->regions.count);
    int r = regions_insert(&space->origin->regions, map);
    if (r < 0)
        return r;
    regions_find(&space->origin->regions, map->start, map->start)->is_unsettled = true;
    return 0;
}
