/* Lists each group's stacks with equal ones still apart, and then merges their frames. */
#include "model/profile/named_paths.h"

#include "base/prefetch.h"
#include "model/profile/path_merge.h"

typedef struct Reached {
    uint32_t copy, top; /* of a stack, below a group's path + 1 */
} Reached;

typedef struct PathBuilder {
    const Profile *profile;
    Interner *names;
    CallGroups *groups;
    NamedPaths *paths;
    bool with_lines;
    PathTable group_paths;
    ARRAY(StepRange) names_of; /* for each location: its part of `frame_names` */
    IdArray frame_names;       /* outermost first */
    PathNodes copies;          /* with several groups: their paths, and below each the stacks that it uses */
    ARRAY(Reached) reached;    /* for each of the profile's stacks */
    IdArray path;
    Buffer text;
} PathBuilder;

static void builder_release(PathBuilder *builder)
{
    path_table_release(&builder->group_paths);
    array_release(&builder->names_of);
    array_release(&builder->frame_names);
    array_release(&builder->copies);
    array_release(&builder->reached);
    array_release(&builder->path);
    buffer_release(&builder->text);
}

void named_paths_release(NamedPaths *paths)
{
    array_release(&paths->nodes);
    array_release(&paths->totals);
    array_release(&paths->ends);
}

static int add_name(PathBuilder *builder, uint32_t *ret_id)
{
    if (builder->text.failed)
        return -ENOMEM;
    return interner_add(builder->names, builder->text.bytes, builder->text.size, ret_id);
}

static int name_location(PathBuilder *builder, uint32_t id)
{
    const ProfileLocation *location = profile_location(builder->profile, id);
    builder->names_of.items[id] = (StepRange){(uint32_t)builder->frame_names.count, location->line_count};
    for (uint32_t i = location->line_count, name; i-- > 0;) {
        profile_frame_text(builder->profile, location, i, builder->with_lines, &builder->text);
        if (add_name(builder, &name) < 0 || ARRAY_PUSH(&builder->frame_names, name) < 0)
            return -ENOMEM;
    }
    if (location->line_count == 1)
        builder->names_of.items[id].first = builder->frame_names.items[--builder->frame_names.count];
    return 0;
}

static int name_locations(PathBuilder *builder, const FoldedTree *stacks)
{
    size_t count = builder->profile->locations.count;
    if (ARRAY_EXTEND(&builder->names_of, count) < 0 || interner_reserve(builder->names, count) < 0)
        return -ENOMEM;
    bool uses_all = builder->profile->uses_all_stacks;
    for (size_t id = stacks->first; id < stacks->count && !uses_all; id++)
        if (!stacks->is_used || stacks->is_used[id])
            builder->names_of.items[stacks->nodes[id].step].count = 1;
    for (uint32_t id = 0; id < count; id++)
        if ((uses_all || builder->names_of.items[id].count) && name_location(builder, id) < 0)
            return -ENOMEM;
    return 0;
}

static int merge_frames(PathBuilder *builder, FoldedTree stacks, uint32_t *path_of)
{
    if (name_locations(builder, &stacks) < 0)
        return -ENOMEM;
    stacks.ranges = builder->names_of.items;
    stacks.list = builder->frame_names.items;
    if (ARRAY_APPEND(&builder->paths->nodes, &builder->group_paths.nodes) < 0)
        return -ENOMEM;
    return path_merge(&stacks, &builder->paths->nodes, path_of);
}

static int copy_stack(PathBuilder *builder, uint32_t top, uint32_t stack, uint32_t *ret_copy)
{
    for (; stack && builder->reached.items[stack].top != top + 1; stack = profile_node(builder->profile, stack)->parent)
        if (ARRAY_PUSH(&builder->path, stack) < 0)
            return -ENOMEM;

    uint32_t copy = stack ? builder->reached.items[stack].copy : top;
    while (builder->path.count) {
        stack = builder->path.items[--builder->path.count];
        if (ARRAY_PUSH(&builder->copies, (PathNode){copy, profile_node(builder->profile, stack)->step}) < 0)
            return -ENOMEM;
        copy = (uint32_t)builder->copies.count - 1;
        builder->reached.items[stack] = (Reached){copy, top + 1};
    }
    *ret_copy = copy;
    return 0;
}

static int add_group(PathBuilder *builder, uint32_t labels, uint32_t *ret_top)
{
    uint32_t node = 0, name;
    size_t known = builder->group_paths.nodes.count;
    ARRAY_EACH(label, &builder->profile->group_by) {
        const char *value = labels_get(profile_labels(builder->profile, labels), *label);
        buffer_clear(&builder->text);
        buffer_printf(&builder->text, *value ? "%s" : "[no %s]", *value ? value : *label);
        if (add_name(builder, &name) < 0 || path_table_add(&builder->group_paths, node, name, &node) < 0)
            return -ENOMEM;
    }
    *ret_top = node;
    if (node < known && builder->groups->count)
        return 0;
    return ARRAY_PUSH(builder->groups, (CallGroup){.node = node, .labels = labels});
}

/* Counts each label set's samples, and gives its group's path. */
static int add_groups(PathBuilder *builder, IdArray *counts, IdArray *top_of)
{
    const Profile *profile = builder->profile;
    if (ARRAY_EXTEND(counts, profile->label_sets.count + 1) < 0 || ARRAY_EXTEND(top_of, counts->count) < 0)
        return -ENOMEM;
    ARRAY_EACH(sample, &profile->samples) {
        counts->items[sample->labels]++;
        if (counts->items[sample->labels] == 1 &&
            add_group(builder, sample->labels, &top_of->items[sample->labels]) < 0)
            return -ENOMEM;
        if (!profile->group_by.count)
            break;
    }
    return 0;
}

static void mark_used(const Profile *profile, uint8_t *is_used)
{
    const PathNodes stacks = profile->stacks.nodes;
    const TallyItems samples = profile->samples;
    ARRAY_EACH(sample, &samples)
        is_used[sample->stack] = true;
    for (size_t id = stacks.count; id-- > 1;)
        is_used[stacks.items[id].parent] |= is_used[id];
}

/* With one group, the profile's stacks need no copies. In their own order, few reads miss the cache. */
static int find_paths_of_one_group(PathBuilder *builder, uint32_t top)
{
    const Profile *profile = builder->profile;
    size_t count = profile->stacks.nodes.count;
    AUTO(free) uint8_t *is_used = profile->uses_all_stacks ? NULL : calloc(count, 1);
    AUTO(free) uint32_t *path_of = reallocarray(NULL, count, sizeof *path_of);
    if (!path_of || (!is_used && !profile->uses_all_stacks))
        return -ENOMEM;
    if (is_used)
        mark_used(profile, is_used);
    path_of[0] = top;
    if (merge_frames(builder, (FoldedTree){profile->stacks.nodes.items, 1, count, .is_used = is_used}, path_of) < 0 ||
        ARRAY_RESERVE(&builder->paths->ends, profile->samples.count) < 0)
        return -ENOMEM;
    const TallyItems samples = profile->samples;
    uint32_t *end = builder->paths->ends.items;
    ARRAY_EACH(sample, &samples)
        *end++ = path_of[sample->stack];
    builder->paths->ends.count = samples.count;
    return 0;
}

/* Goes label set by label set, so that a stack is copied once for each. */
static int copy_stacks(PathBuilder *builder, IdArray *counts, const IdArray *top_of)
{
    const Profile *profile = builder->profile;
    const TallyItem *samples = profile->samples.items;
    SCOPED(array_release) IdArray order = {0};
    if (ARRAY_EXTEND(&order, profile->samples.count) < 0 || ARRAY_EXTEND(&builder->paths->ends, order.count) < 0 ||
        ARRAY_RESERVE(&builder->copies, builder->group_paths.nodes.count + profile->stacks.nodes.count) < 0 ||
        ARRAY_APPEND(&builder->copies, &builder->group_paths.nodes) < 0 ||
        ARRAY_EXTEND(&builder->reached, profile->stacks.nodes.count) < 0)
        return -ENOMEM;
    uint32_t before = 0;
    ARRAY_EACH(start, counts)
        before += EXCHANGE(*start, before);
    for (uint32_t i = 0; i < order.count; i++)
        order.items[counts->items[samples[i].labels]++] = i;

    for (size_t i = 0; i < order.count; i++) {
        const TallyItem *sample = &samples[order.items[i]];
        if (i + LOOK_AHEAD < order.count)
            __builtin_prefetch(
                &builder->reached.items[profile_node(profile, samples[order.items[i + LOOK_AHEAD]].stack)->parent]);
        if (copy_stack(builder, top_of->items[sample->labels], sample->stack,
                       &builder->paths->ends.items[order.items[i]]) < 0)
            return -ENOMEM;
    }
    array_release(&builder->reached);
    return 0;
}

static int find_paths(PathBuilder *builder)
{
    SCOPED(array_release) IdArray counts = {0}, top_of = {0};
    if (add_groups(builder, &counts, &top_of) < 0)
        return -ENOMEM;
    if (builder->groups->count == 1)
        return find_paths_of_one_group(builder, builder->groups->items[0].node);

    if (copy_stacks(builder, &counts, &top_of) < 0)
        return -ENOMEM;
    FoldedTree stacks = {builder->copies.items, builder->group_paths.nodes.count, .count = builder->copies.count};
    AUTO(free) uint32_t *path_of = reallocarray(NULL, stacks.count, sizeof *path_of);
    for (uint32_t id = 0; path_of && id < stacks.first; id++)
        path_of[id] = id;
    if (!path_of || merge_frames(builder, stacks, path_of) < 0)
        return -ENOMEM;
    array_release(&builder->copies);
    ARRAY_EACH(end, &builder->paths->ends)
        *end = path_of[*end];
    return 0;
}

static int sum_paths(NamedPaths *paths, const TallyItem *samples)
{
    if (ARRAY_EXTEND(&paths->totals, paths->nodes.count) < 0)
        return -ENOMEM;
    Cost *totals = paths->totals.items;
    const uint32_t *ends = paths->ends.items;
    for (size_t i = 0, count = paths->ends.count; i < count; i++) {
        __builtin_prefetch(&totals[ends[look_ahead(i, count)]], 1);
        cost_add(&totals[ends[i]], (Cost){samples[i].value, samples[i].samples});
    }
    const PathNode *nodes = paths->nodes.items;
    for (size_t id = paths->nodes.count; id-- > 1;) {
        __builtin_prefetch(&totals[nodes[look_back(id)].parent], 1);
        cost_add(&totals[nodes[id].parent], totals[id]);
    }
    return 0;
}

int named_paths_find(const Profile *profile, bool with_lines, Interner *names, CallGroups *groups, NamedPaths *paths)
{
    SCOPED(builder_release)
    PathBuilder builder = {
        .profile = profile, .names = names, .groups = groups, .paths = paths, .with_lines = with_lines};
    if (path_table_begin(&builder.group_paths) < 0 || find_paths(&builder) < 0)
        return -ENOMEM;
    return sum_paths(paths, profile->samples.items);
}

#define CLASS_BITS 6

/* Rises with the value, by its magnitude and its next few bits. */
static uint32_t class_of(uint64_t value)
{
    uint32_t shift = 63 - (uint32_t)__builtin_clzll(value | 1 << CLASS_BITS) - CLASS_BITS;
    return (shift << CLASS_BITS) + (uint32_t)(value >> shift);
}

static int by_falling_value(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* Only the class that it lies in is sorted. */
int named_paths_least_total(const NamedPaths *paths, size_t most, uint64_t *ret)
{
    const Cost *totals = paths->totals.items;
    size_t count = paths->nodes.count;
    uint32_t counts[64 << CLASS_BITS] = {0}, cut = COUNT_OF(counts) - 1;
    for (size_t i = 0; i < count; i++)
        counts[class_of(totals[i].value)]++;
    for (; counts[cut] <= most; cut--)
        most -= counts[cut];
    AUTO(free) uint64_t *values = calloc(counts[cut] + 1, sizeof *values);
    if (!values)
        return -ENOMEM;
    uint32_t shift = MAXIMUM(cut >> CLASS_BITS, 1) - 1;
    for (size_t i = 0, found = 0; i < count; i++) {
        values[found] = totals[i].value;
        found += totals[i].value >> shift == cut - (shift << CLASS_BITS);
    }
    array_sort(values, counts[cut], sizeof *values, by_falling_value);
    *ret = values[most] + 1;
    return 0;
}
