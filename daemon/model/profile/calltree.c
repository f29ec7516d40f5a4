#include "model/profile/calltree.h"

#include "base/prefetch.h"

/* Marks a path that was left out, below that node. */
#define IS_OMITTED (1u << 31)

void calltree_release(CallTree *tree)
{
    interner_release(&tree->names);
    array_release(&tree->nodes);
    array_release(&tree->order);
    array_release(&tree->groups);
    array_release(&tree->node_of);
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

/* The paths that are left out just below a node. */
typedef struct OmittedFrames {
    Cost total;
    uint32_t node; /* not 0 if there are any */
} OmittedFrames;

static int add_node(CallTree *tree, uint32_t parent, uint32_t name, Cost total)
{
    return ARRAY_PUSH(&tree->nodes, (CallNode){.parent = parent, .name = name, .self = total, .total = total});
}

static int add_omitted(CallTree *tree, OmittedFrames *omitted)
{
    uint32_t name;
    if (interner_add_string(&tree->names, CALLTREE_OMITTED, &name) < 0)
        return -ENOMEM;
    for (uint32_t id = 0, kept = (uint32_t)tree->nodes.count; id < kept; id++) {
        if (!omitted[id].node)
            continue;
        omitted[id].node = (uint32_t)tree->nodes.count;
        if (add_node(tree, id, name, omitted[id].total) < 0)
            return -ENOMEM;
    }
    return 0;
}

static uint32_t node_shown(const OmittedFrames *omitted, uint32_t node)
{
    return node & IS_OMITTED ? omitted[node & ~IS_OMITTED].node : node;
}

/* Makes the tree's nodes of the heaviest paths. Below each, those that are left out are summed in one more node. */
static int keep_heaviest(NamedPaths *paths, size_t most, CallTree *tree)
{
    const PathNode *nodes = paths->nodes.items;
    const Cost *totals = paths->totals.items;
    size_t count = paths->nodes.count;
    bool is_cut = count > most;
    uint64_t least = 0;
    AUTO(free) uint32_t *node_of = reallocarray(NULL, count, sizeof *node_of);
    AUTO(free) OmittedFrames *omitted = calloc(is_cut ? most + 1 : 1, sizeof *omitted);
    if (!node_of || !omitted || ARRAY_RESERVE(&tree->nodes, is_cut ? MINIMUM(2 * most, count) : count) < 0 ||
        add_node(tree, 0, 0, totals[0]) < 0 || (is_cut && named_paths_least_total(paths, most, &least) < 0))
        return -ENOMEM;

    node_of[0] = 0;
    for (size_t id = 1; id < count; id++) {
        __builtin_prefetch(&node_of[nodes[look_ahead(id, count)].parent]);
        uint32_t parent = node_of[nodes[id].parent];
        node_of[id] = parent;
        if (parent & IS_OMITTED)
            continue;
        if (totals[id].value >= least && tree->nodes.count < most) {
            node_of[id] = (uint32_t)tree->nodes.count;
            if (add_node(tree, parent, nodes[id].step, totals[id]) < 0)
                return -ENOMEM;
            continue;
        }
        node_of[id] |= IS_OMITTED;
        omitted[parent].node = IS_OMITTED;
        cost_add(&omitted[parent].total, totals[id]);
    }
    tree->left_out = count - tree->nodes.count;
    if (is_cut && add_omitted(tree, omitted) < 0)
        return -ENOMEM;
    ARRAY_EACH(group, &tree->groups)
        group->node = node_shown(omitted, node_of[group->node]);
    tree->node_of = EXCHANGE(paths->ends, (IdArray){0});
    ARRAY_EACH(end, &tree->node_of)
        *end = node_shown(omitted, node_of[*end]);
    return 0;
}

/* Most nodes have a few children, which need no call of qsort. */
static void sort_children(const CallTree *tree, uint32_t *children, size_t count)
{
    if (count > 12)
        return qsort_r(children, count, sizeof *children, by_total, (void *)tree);
    for (size_t i = 1; i < count; i++)
        for (size_t at = i; at > 0 && by_total(&children[at - 1], &children[at], (void *)tree) > 0; at--)
            children[at] = EXCHANGE(children[at - 1], children[at]);
}

/* Lists all nodes but the root by their parents. `ends` gets the end of each one's children there. */
static void list_children(const CallTree *tree, uint32_t *children, uint32_t *ends, uint32_t *descendants)
{
    const CallNode *nodes = tree->nodes.items;
    uint32_t count = (uint32_t)tree->nodes.count;
    for (uint32_t id = count; id-- > 1;) {
        ends[nodes[id].parent]++;
        descendants[nodes[id].parent] += 1 + descendants[id];
    }
    for (uint32_t id = 0, before = 0; id < count; id++)
        before += EXCHANGE(ends[id], before);
    for (uint32_t id = 1; id < count; id++)
        children[ends[nodes[id].parent]++] = id;
}

/* Gives the nodes their links, depths and own costs, and the tree its order. */
static int link_nodes(CallTree *tree)
{
    CallNode *nodes = tree->nodes.items;
    size_t count = tree->nodes.count;
    AUTO(free) uint32_t *children = calloc(count, sizeof *children);
    AUTO(free) uint32_t *ends = calloc(count, sizeof *ends);
    AUTO(free)
    uint32_t *positions = calloc(count, sizeof *positions); /* a node's descendants, and then its position in order */
    if (!children || !ends || !positions || ARRAY_EXTEND(&tree->order, count) < 0)
        return -ENOMEM;
    list_children(tree, children, ends, positions);

    positions[0] = 0;
    for (uint32_t id = 0, at = 0; id < count; id++) {
        CallNode *node = &nodes[id];
        uint32_t *link = &node->first_child, position = positions[id] + 1;
        sort_children(tree, children + at, ends[id] - at);
        for (; at < ends[id]; at++) {
            __builtin_prefetch(&nodes[children[look_ahead(at, count)]], 1);
            __builtin_prefetch(&nodes[children[look_ahead(at, count)]].total, 1);
            CallNode *child = &nodes[children[at]];
            *link = children[at];
            link = &child->next_sibling;
            child->depth = node->depth + 1;
            cost_add(&node->self, (Cost){-child->total.value, -child->total.samples});
            tree->order.items[position] = children[at];
            uint32_t descendants = EXCHANGE(positions[children[at]], position);
            position += 1 + descendants;
        }
    }
    return 0;
}

static void order_groups(CallTree *tree)
{
    ARRAY_EACH(group, &tree->groups)
        group->total = tree->nodes.items[group->node].total;
    if (tree->groups.count > 1) /* a group begins with its node */
        qsort_r(tree->groups.items, tree->groups.count, sizeof *tree->groups.items, by_total, tree);
}

int calltree_build(const Profile *profile, bool with_lines, size_t most_nodes, CallTree *ret)
{
    SCOPED(calltree_release) CallTree tree = {0};
    SCOPED(named_paths_release) NamedPaths paths = {0};
    uint32_t first;
    if (interner_add_string(&tree.names, "all", &first) < 0 ||
        named_paths_find(profile, with_lines, &tree.names, &tree.groups, &paths) < 0)
        return -ENOMEM;
    if (!profile->slices.count)
        array_release(&paths.ends);
    if (keep_heaviest(&paths, most_nodes, &tree) < 0)
        return -ENOMEM;
    named_paths_release(&paths);
    if (link_nodes(&tree) < 0)
        return -ENOMEM;
    order_groups(&tree);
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
