/* Lists the frames of each group's stacks with equal ones still apart, and then merges those. */
#include "model/named_paths.h"

#include "base/prefetch.h"
#include "model/path_merge.h"

typedef struct Reached {
    uint32_t frame, top; /* the one that a stack ends in, below a group's path + 1 */
} Reached;

typedef struct NameRange {
    uint32_t first, count; /* of one, `first` is the name itself */
} NameRange;

typedef struct Builder {
    const Profile *profile;
    CallTree *tree;
    NamedPaths *paths;
    bool with_lines;
    PathTable group_paths;
    ARRAY(NameRange) names_of; /* for each location: its part of `frame_names` */
    IdArray frame_names;       /* outermost first */
    ARRAY(Reached) reached;    /* for each of the profile's stacks */
    IdArray path;
    Buffer text;
} Builder;

static void builder_release(Builder *builder)
{
    path_table_release(&builder->group_paths);
    array_release(&builder->names_of);
    array_release(&builder->frame_names);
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

static int add_name(Builder *builder, uint32_t *ret_id)
{
    if (builder->text.failed)
        return -ENOMEM;
    return interner_add(&builder->tree->names, builder->text.bytes, builder->text.size, ret_id);
}

static int name_location(Builder *builder, uint32_t id)
{
    const ProfileLocation *location = profile_location(builder->profile, id);
    builder->names_of.items[id] = (NameRange){(uint32_t)builder->frame_names.count, location->line_count};
    for (uint32_t i = location->line_count, name; i-- > 0;) {
        profile_frame_text(builder->profile, location, i, builder->with_lines, &builder->text);
        if (add_name(builder, &name) < 0 || ARRAY_PUSH(&builder->frame_names, name) < 0)
            return -ENOMEM;
    }
    if (location->line_count == 1)
        builder->names_of.items[id].first = builder->frame_names.items[--builder->frame_names.count];
    return 0;
}

static int descend_any(Builder *builder, uint32_t id, uint32_t frame, uint32_t *ret_last)
{
    const NameRange *names = &builder->names_of.items[id];
    PathNodes *nodes = &builder->paths->nodes;
    if (!names->count && name_location(builder, id) < 0)
        return -ENOMEM;
    for (uint32_t i = 0; i < names->count; i++) {
        uint32_t name = names->count == 1 ? names->first : builder->frame_names.items[names->first + i];
        if (ARRAY_PUSH(nodes, (PathNode){frame, name}) < 0)
            return -ENOMEM;
        frame = (uint32_t)nodes->count - 1;
    }
    *ret_last = frame;
    return 0;
}

/* Adds a location's frames below `frame`. */
static inline int descend(Builder *builder, uint32_t id, uint32_t frame, uint32_t *ret_last)
{
    NameRange names = builder->names_of.items[id];
    PathNodes *nodes = &builder->paths->nodes;
    if (names.count != 1 || nodes->count == nodes->capacity)
        return descend_any(builder, id, frame, ret_last);
    *ret_last = (uint32_t)nodes->count;
    nodes->items[nodes->count++] = (PathNode){frame, names.first};
    return 0;
}

static int add_frames(Builder *builder, uint32_t top, uint32_t stack, uint32_t *ret_frame)
{
    for (; stack && builder->reached.items[stack].top != top + 1; stack = profile_node(builder->profile, stack)->parent)
        if (ARRAY_PUSH(&builder->path, stack) < 0)
            return -ENOMEM;

    uint32_t frame = stack ? builder->reached.items[stack].frame : top;
    while (builder->path.count) {
        stack = builder->path.items[--builder->path.count];
        if (descend(builder, profile_node(builder->profile, stack)->step, frame, &frame) < 0)
            return -ENOMEM;
        builder->reached.items[stack] = (Reached){frame, top + 1};
    }
    *ret_frame = frame;
    return 0;
}

static int add_group(Builder *builder, uint32_t labels, uint32_t *ret_top)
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
    if (node < known && builder->tree->groups.count)
        return 0;
    return ARRAY_PUSH(&builder->tree->groups, (CallGroup){.node = node, .labels = labels});
}

/* Counts each label set's samples, and gives its group's path. */
static int add_groups(Builder *builder, IdArray *counts, IdArray *top_of)
{
    const Profile *profile = builder->profile;
    if (ARRAY_EXTEND(counts, profile->label_sets.count + 1) < 0 || ARRAY_EXTEND(top_of, counts->count) < 0)
        return -ENOMEM;
    ARRAY_EACH(sample, &profile->samples) {
        if (!counts->items[sample->labels]++ && add_group(builder, sample->labels, &top_of->items[sample->labels]) < 0)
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
    memset(is_used, profile->uses_all_stacks, stacks.count);
    if (profile->uses_all_stacks)
        return;
    ARRAY_EACH(sample, &samples)
        is_used[sample->stack] = true;
    for (size_t id = stacks.count; id-- > 1;)
        is_used[stacks.items[id].parent] |= is_used[id];
}

/* With one group, each stack that is in use has its frames once. In the stacks' own order, few reads miss the cache. */
static int list_frames_of_one_group(Builder *builder, uint32_t top)
{
    const PathNode *stacks = builder->profile->stacks.nodes.items;
    const TallyItem *samples = builder->profile->samples.items;
    size_t count = builder->profile->stacks.nodes.count, sample_count = builder->profile->samples.count;
    AUTO(free) uint8_t *is_used = malloc(count);
    AUTO(free) uint32_t *frame_of = reallocarray(NULL, count, sizeof *frame_of);
    if (!is_used || !frame_of)
        return -ENOMEM;
    mark_used(builder->profile, is_used);

    frame_of[0] = top;
    for (size_t id = 1; id < count; id++) {
        __builtin_prefetch(&frame_of[stacks[look_ahead(id, count)].parent]);
        if (is_used[id] && descend(builder, stacks[id].step, frame_of[stacks[id].parent], &frame_of[id]) < 0)
            return -ENOMEM;
    }
    uint32_t *ends = builder->paths->ends.items;
    for (size_t i = 0; i < sample_count; i++)
        ends[i] = frame_of[samples[i].stack];
    return 0;
}

/* Goes label set by label set, so that a stack's frames are added once for each. */
static int list_frames_of_groups(Builder *builder, IdArray *counts, const IdArray *top_of)
{
    const Profile *profile = builder->profile;
    const TallyItem *samples = profile->samples.items;
    SCOPED(array_release) IdArray order = {0};
    if (ARRAY_EXTEND(&order, profile->samples.count) < 0 ||
        ARRAY_EXTEND(&builder->reached, profile->stacks.nodes.count) < 0)
        return -ENOMEM;
    uint32_t before = 0;
    ARRAY_EACH(place, counts)
        before += EXCHANGE(*place, before);
    for (uint32_t i = 0; i < order.count; i++)
        order.items[counts->items[samples[i].labels]++] = i;

    for (size_t i = 0; i < order.count; i++) {
        const TallyItem *sample = &samples[order.items[i]];
        if (i + LOOK_AHEAD < order.count)
            __builtin_prefetch(
                &builder->reached.items[profile_node(profile, samples[order.items[i + LOOK_AHEAD]].stack)->parent]);
        if (add_frames(builder, top_of->items[sample->labels], sample->stack,
                       &builder->paths->ends.items[order.items[i]]) < 0)
            return -ENOMEM;
    }
    array_release(&builder->reached);
    return 0;
}

static int list_frames(Builder *builder)
{
    const Profile *profile = builder->profile;
    SCOPED(array_release) IdArray counts = {0}, top_of = {0};
    if (add_groups(builder, &counts, &top_of) < 0 || ARRAY_EXTEND(&builder->names_of, profile->locations.count) < 0 ||
        ARRAY_EXTEND(&builder->paths->ends, profile->samples.count) < 0 ||
        ARRAY_RESERVE(&builder->paths->nodes, builder->group_paths.nodes.count + profile->stacks.nodes.count * 9 / 8) <
            0 ||
        ARRAY_APPEND(&builder->paths->nodes, &builder->group_paths.nodes) < 0)
        return -ENOMEM;
    return builder->tree->groups.count == 1 ? list_frames_of_one_group(builder, builder->tree->groups.items[0].node)
                                            : list_frames_of_groups(builder, &counts, &top_of);
}

static int merge_frames(NamedPaths *paths, uint32_t first)
{
    AUTO(free) uint32_t *merged = reallocarray(NULL, paths->nodes.count, sizeof *merged);
    if (!merged || path_merge(&paths->nodes, first, merged) < 0)
        return -ENOMEM;
    ARRAY_EACH(end, &paths->ends)
        *end = merged[*end];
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

int named_paths_find(const Profile *profile, bool with_lines, CallTree *tree, NamedPaths *paths)
{
    SCOPED(builder_release)
    Builder builder = {.profile = profile, .tree = tree, .paths = paths, .with_lines = with_lines};
    return path_table_begin(&builder.group_paths) ?: list_frames(&builder)
           ?: merge_frames(paths, (uint32_t)builder.group_paths.nodes.count) ?: sum_paths(paths, profile->samples.items);
}
