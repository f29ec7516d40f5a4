#include "model/calltree.h"

#include <stdio.h>

#define LOOK_AHEAD 16

/* Marks the node of a path that was left out. */
#define IS_REST (1u << 31)

typedef struct Reached {
    uint32_t frame, top; /* the one that a stack ends in, below a group's path + 1 */
} Reached;

typedef struct NameRange {
    uint32_t first, count;
} NameRange;

typedef struct Builder {
    const Profile *profile;
    CallTree *tree;
    bool with_lines;
    ARRAY(PathNode) frames;    /* of names: the groups' paths, and below each its stacks, with equal ones still apart */
    IdArray ends;              /* for each sample: its last frame, and later its path */
    PathTable paths;           /* of names */
    ARRAY(Cost) own;           /* for each path */
    ARRAY(NameRange) names_of; /* for each location: its part of `frame_names` */
    IdArray frame_names;       /* outermost first */
    ARRAY(Reached) reached;    /* for each of the profile's stacks */
    IdArray path;
    Buffer text;
} Builder;

static void builder_release(Builder *builder)
{
    array_release(&builder->frames);
    array_release(&builder->ends);
    path_table_release(&builder->paths);
    array_release(&builder->own);
    array_release(&builder->names_of);
    array_release(&builder->frame_names);
    array_release(&builder->reached);
    array_release(&builder->path);
    buffer_release(&builder->text);
}

void calltree_release(CallTree *tree)
{
    interner_release(&tree->names);
    array_release(&tree->nodes);
    array_release(&tree->groups);
    array_release(&tree->node_of);
}

static void cost_add(Cost *to, Cost more)
{
    to->value += more.value;
    to->samples += more.samples;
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
    return 0;
}

/* Adds a location's frames below *frame, and moves that to the last. */
static inline int descend(Builder *builder, uint32_t id, uint32_t *frame)
{
    const NameRange *names = &builder->names_of.items[id];
    if (!names->count && name_location(builder, id) < 0)
        return -ENOMEM;
    for (uint32_t i = 0; i < names->count; i++) {
        if (ARRAY_PUSH(&builder->frames, (PathNode){*frame, builder->frame_names.items[names->first + i]}) < 0)
            return -ENOMEM;
        *frame = (uint32_t)builder->frames.count - 1;
    }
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
        if (descend(builder, profile_node(builder->profile, stack)->step, &frame) < 0)
            return -ENOMEM;
        builder->reached.items[stack] = (Reached){frame, top + 1};
    }
    *ret_frame = frame;
    return 0;
}

static int add_group(Builder *builder, uint32_t labels, uint32_t *ret_top)
{
    uint32_t node = 0, name;
    size_t known = builder->paths.nodes.count;
    ARRAY_EACH(label, &builder->profile->group_by) {
        const char *value = labels_get(profile_labels(builder->profile, labels), *label);
        buffer_clear(&builder->text);
        buffer_printf(&builder->text, *value ? "%s" : "[no %s]", *value ? value : *label);
        if (add_name(builder, &name) < 0 || path_table_add(&builder->paths, node, name, &node) < 0)
            return -ENOMEM;
    }
    *ret_top = node;
    if (node < known && builder->tree->groups.count)
        return 0;
    return ARRAY_PUSH(&builder->tree->groups, (CallGroup){.node = node, .labels = labels});
}

/* Lists the samples label set by label set, so that a stack's frames are added once for each, and adds the groups. */
static int order_samples(Builder *builder, IdArray *top_of, IdArray *order)
{
    const Profile *profile = builder->profile;
    SCOPED(array_release) IdArray places = {0};
    if (ARRAY_EXTEND(&places, profile->label_sets.count + 1) < 0 || ARRAY_EXTEND(top_of, places.count) < 0 ||
        ARRAY_EXTEND(order, profile->samples.count) < 0)
        return -ENOMEM;
    ARRAY_EACH(sample, &profile->samples)
        if (!places.items[sample->labels]++ && add_group(builder, sample->labels, &top_of->items[sample->labels]) < 0)
            return -ENOMEM;
    uint32_t before = 0;
    ARRAY_EACH(place, &places)
        before += EXCHANGE(*place, before);
    for (uint32_t i = 0; i < order->count; i++)
        order->items[places.items[profile->samples.items[i].labels]++] = i;
    return 0;
}

/* With one group, each stack that is in use has its frames once. In the stacks' own order, few reads miss the cache. */
static int list_frames_of_one_group(Builder *builder, uint32_t top)
{
    const Profile *profile = builder->profile;
    uint32_t count = (uint32_t)profile->stacks.nodes.count;
    AUTO(free) uint8_t *is_used = calloc(count, sizeof *is_used);
    AUTO(free) uint32_t *frame_of = reallocarray(NULL, count, sizeof *frame_of);
    if (!is_used || !frame_of)
        return -ENOMEM;
    ARRAY_EACH(sample, &profile->samples)
        is_used[sample->stack] = true;
    for (uint32_t id = count; id-- > 1;)
        is_used[profile_node(profile, id)->parent] |= is_used[id];

    frame_of[0] = top;
    for (uint32_t id = 1; id < count; id++) {
        const PathNode *node = profile_node(profile, id);
        frame_of[id] = frame_of[node->parent];
        if (is_used[id] && descend(builder, node->step, &frame_of[id]) < 0)
            return -ENOMEM;
    }
    for (size_t i = 0; i < builder->ends.count; i++)
        builder->ends.items[i] = frame_of[profile->samples.items[i].stack];
    return 0;
}

static int list_frames(Builder *builder)
{
    const Profile *profile = builder->profile;
    const TallyItem *samples = profile->samples.items;
    SCOPED(array_release) IdArray top_of = {0}, order = {0};
    if (order_samples(builder, &top_of, &order) < 0 || ARRAY_EXTEND(&builder->names_of, profile->locations.count) < 0 ||
        ARRAY_EXTEND(&builder->ends, order.count) < 0 ||
        ARRAY_RESERVE(&builder->frames, builder->paths.nodes.count + profile->stacks.nodes.count) < 0 ||
        ARRAY_EXTEND(&builder->frames, builder->paths.nodes.count) < 0)
        return -ENOMEM;
    if (builder->tree->groups.count == 1)
        return list_frames_of_one_group(builder, builder->tree->groups.items[0].node);
    if (ARRAY_EXTEND(&builder->reached, profile->stacks.nodes.count) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < order.count; i++) {
        const TallyItem *sample = &samples[order.items[i]];
        if (i + LOOK_AHEAD < order.count)
            __builtin_prefetch(
                &builder->reached.items[profile_node(profile, samples[order.items[i + LOOK_AHEAD]].stack)->parent]);
        if (add_frames(builder, top_of.items[sample->labels], sample->stack, &builder->ends.items[order.items[i]]) < 0)
            return -ENOMEM;
    }
    array_release(&builder->reached);
    return 0;
}

/* Makes one path of equal frames, and sums the samples there. */
static int merge_frames(Builder *builder)
{
    uint32_t known = (uint32_t)builder->paths.nodes.count;
    AUTO(free) uint32_t *paths = calloc(builder->frames.count, sizeof *paths);
    if (!paths)
        return -ENOMEM;
    for (uint32_t id = 0; id < known; id++)
        paths[id] = id;
    if (path_table_graft(&builder->paths, builder->frames.items, known, builder->frames.count, paths) < 0)
        return -ENOMEM;
    array_release(&builder->frames);
    if (ARRAY_EXTEND(&builder->own, builder->paths.nodes.count) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < builder->ends.count; i++) {
        const TallyItem *sample = &builder->profile->samples.items[i];
        builder->ends.items[i] = paths[builder->ends.items[i]];
        cost_add(&builder->own.items[builder->ends.items[i]], (Cost){sample->value, sample->samples});
    }
    return 0;
}

static int compare_nodes(const CallTree *tree, uint32_t a, uint32_t b, uint64_t cost_a, uint64_t cost_b)
{
    if (cost_a != cost_b)
        return COMPARE(cost_b, cost_a);
    int order = strcmp(calltree_name(tree, a), calltree_name(tree, b));
    return order ? order : COMPARE(a, b);
}

static int by_total(const void *left, const void *right, void *context)
{
    const CallTree *tree = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return compare_nodes(tree, a, b, tree->nodes.items[a].total.value, tree->nodes.items[b].total.value);
}

static int by_self(const void *left, const void *right, void *context)
{
    const CallTree *tree = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return compare_nodes(tree, a, b, tree->nodes.items[a].self.value, tree->nodes.items[b].self.value);
}

/* The least total that leaves at most `most` nodes. It is found digit by digit, by counting. */
static uint64_t least_total(const uint64_t *totals, size_t count, size_t most)
{
    enum {
        BITS = 11
    };
    uint64_t heaviest_cut = 0;
    if (count <= most)
        return 0;
    for (int shift = (63 - __builtin_clzll(totals[0] | 1)) / BITS * BITS; shift >= 0; shift -= BITS) {
        uint32_t counts[1 << BITS] = {0}, digit = (1 << BITS) - 1;
        for (size_t i = 0; i < count; i++)
            if ((totals[i] ^ heaviest_cut) >> shift >> BITS == 0)
                counts[totals[i] >> shift & ((1 << BITS) - 1)]++;
        for (; counts[digit] <= most; digit--)
            most -= counts[digit];
        heaviest_cut |= (uint64_t)digit << shift;
    }
    return heaviest_cut + 1;
}

static int add_node(CallTree *tree, uint32_t parent, uint32_t name, Cost self)
{
    uint32_t depth = tree->nodes.count ? tree->nodes.items[parent].depth + 1 : 0;
    return ARRAY_PUSH(&tree->nodes, (CallNode){.parent = parent, .name = name, .depth = depth, .self = self});
}

/* Makes the tree's nodes of the heaviest paths. Below each, those that are left out are summed in one more node. */
static int keep_heaviest(Builder *builder, size_t most)
{
    CallTree *tree = builder->tree;
    const PathNode *paths = builder->paths.nodes.items;
    size_t count = builder->paths.nodes.count;
    AUTO(free) uint64_t *totals = calloc(count, sizeof *totals);
    AUTO(free) uint32_t *node_of = calloc(count, sizeof *node_of);
    SCOPED(array_release) IdArray rest_of = {0};
    uint32_t rest_name = 0;
    if (!totals || !node_of || add_node(tree, 0, 0, builder->own.items[0]) < 0 ||
        (count > most && interner_add_string(&tree->names, CALLTREE_REST, &rest_name) < 0))
        return -ENOMEM;
    for (size_t id = count; count > most && id-- > 0;) {
        __builtin_prefetch(&totals[paths[id - MINIMUM(id, LOOK_AHEAD)].parent], 1);
        totals[id] += builder->own.items[id].value;
        totals[paths[id].parent] += id ? totals[id] : 0;
    }

    uint64_t least = least_total(totals, count, most);
    for (size_t id = 1; id < count; id++) {
        uint32_t parent = node_of[paths[id].parent];
        bool is_below_rest = parent & IS_REST;
        if (totals[id] >= least) {
            node_of[id] = (uint32_t)tree->nodes.count;
            if (add_node(tree, parent, paths[id].step, builder->own.items[id]) < 0)
                return -ENOMEM;
            continue;
        }
        if (!is_below_rest && ARRAY_EXTEND(&rest_of, parent + 1) < 0)
            return -ENOMEM;
        if (!is_below_rest && !rest_of.items[parent]) {
            rest_of.items[parent] = (uint32_t)tree->nodes.count;
            if (add_node(tree, parent, rest_name, (Cost){0}) < 0)
                return -ENOMEM;
        }
        node_of[id] = is_below_rest ? parent : rest_of.items[parent] | IS_REST;
        cost_add(&tree->nodes.items[node_of[id] & ~IS_REST].self, builder->own.items[id]);
        tree->left_out++;
    }
    ARRAY_EACH(group, &tree->groups)
        group->node = node_of[group->node] & ~IS_REST;
    if (builder->profile->slices.count)
        tree->node_of = EXCHANGE(builder->ends, (IdArray){0});
    ARRAY_EACH(end, &tree->node_of)
        *end = node_of[*end] & ~IS_REST;
    return 0;
}

/* Sums the totals, and links each node's children in order. */
static int finish(CallTree *tree, IdArray *scratch)
{
    CallNode *nodes = tree->nodes.items;
    for (uint32_t id = (uint32_t)tree->nodes.count; id-- > 0;) {
        CallNode *node = &nodes[id];
        cost_add(&node->total, node->self);
        if (id) {
            cost_add(&nodes[node->parent].total, node->total);
            node->next_sibling = EXCHANGE(nodes[node->parent].first_child, id);
        }

        scratch->count = 0;
        for (uint32_t child = node->first_child; child; child = nodes[child].next_sibling)
            if (ARRAY_PUSH(scratch, child) < 0)
                return -ENOMEM;
        if (scratch->count < 2)
            continue;
        qsort_r(scratch->items, scratch->count, sizeof *scratch->items, by_total, tree);
        node->first_child = 0;
        while (scratch->count) {
            uint32_t child = scratch->items[--scratch->count];
            nodes[child].next_sibling = EXCHANGE(node->first_child, child);
        }
    }

    ARRAY_EACH(group, &tree->groups)
        group->total = nodes[group->node].total;
    if (tree->groups.count > 1) /* a group begins with its node */
        qsort_r(tree->groups.items, tree->groups.count, sizeof *tree->groups.items, by_total, tree);
    return 0;
}

int calltree_build(const Profile *profile, bool with_lines, size_t most_nodes, CallTree *ret)
{
    SCOPED(calltree_release) CallTree tree = {0};
    SCOPED(builder_release)
    Builder builder = {.profile = profile, .tree = &tree, .with_lines = with_lines};
    uint32_t first;
    if (interner_add_string(&tree.names, "all", &first) < 0 || path_table_begin(&builder.paths) < 0 ||
        list_frames(&builder) < 0 || merge_frames(&builder) < 0 || keep_heaviest(&builder, most_nodes) < 0 ||
        finish(&tree, &builder.path) < 0)
        return -ENOMEM;
    *ret = EXCHANGE(tree, (CallTree){0});
    return 0;
}

uint32_t calltree_next(const CallTree *tree, uint32_t top, uint32_t node)
{
    const CallNode *nodes = tree->nodes.items;
    if (nodes[node].first_child)
        return nodes[node].first_child;
    while (node != top && !nodes[node].next_sibling)
        node = nodes[node].parent;
    return node == top ? 0 : nodes[node].next_sibling;
}

int calltree_path(const CallTree *tree, uint32_t top, uint32_t node, IdArray *path)
{
    size_t length = tree->nodes.items[node].depth - tree->nodes.items[top].depth;
    if (ARRAY_RESERVE(path, length) < 0)
        return -ENOMEM;
    for (path->count = length; length > 0; node = tree->nodes.items[node].parent)
        path->items[--length] = node;
    return 0;
}

static int by_function_cost(const void *left, const void *right)
{
    const FunctionCost *a = left, *b = right;
    if (a->self.value != b->self.value)
        return COMPARE(b->self.value, a->self.value);
    return a->total.value != b->total.value ? COMPARE(b->total.value, a->total.value) : strcmp(a->name, b->name);
}

int calltree_functions(const CallTree *tree, uint32_t top, FunctionCosts *costs)
{
    SCOPED(interner_release) Interner rows = INTERNER_OF(uint32_t);
    SCOPED(array_release) IdArray on_path = {0}; /* for each row: how often it is among the callers */
    SCOPED(array_release) IdArray callers = {0}; /* their rows */
    costs->count = 0;

    for (uint32_t id = calltree_next(tree, top, top), row; id; id = calltree_next(tree, top, id)) {
        const CallNode *node = &tree->nodes.items[id];
        if (interner_add(&rows, &node->name, sizeof node->name, &row) < 0 || ARRAY_EXTEND(costs, row + 1) < 0 ||
            ARRAY_EXTEND(&on_path, row + 1) < 0)
            return -ENOMEM;
        while (callers.count && callers.count >= node->depth - tree->nodes.items[top].depth)
            on_path.items[callers.items[--callers.count]]--;

        FunctionCost *cost = &costs->items[row];
        cost->name = calltree_name(tree, id);
        cost_add(&cost->self, node->self);
        if (on_path.items[row]++ == 0)
            cost_add(&cost->total, node->total);
        if (ARRAY_PUSH(&callers, row) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(costs, by_function_cost);
    return 0;
}

int calltree_leaves(const CallTree *tree, IdArray *nodes)
{
    nodes->count = 0;
    for (uint32_t id = 1; id < tree->nodes.count; id++)
        if (tree->nodes.items[id].self.samples && ARRAY_PUSH(nodes, id) < 0)
            return -ENOMEM;
    if (nodes->count > 1)
        qsort_r(nodes->items, nodes->count, sizeof *nodes->items, by_self, (void *)tree);
    return 0;
}
