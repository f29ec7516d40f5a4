/*
 * Each own cost climbs to a root, and uses up the calls that it passes. A large one is shared among the callers by what
 * those have left. A small one takes the first with some left, which bounds the number of stacks.
 */
#include "import/estimate.h"

/* No share is smaller than one of this many parts of the total. */
#define PARTS 20000

/* Lists are linked by an edge's place + 1. */
typedef struct FunctionNode {
    uint32_t first_own, first_call, first_caller;
    uint32_t heaviest_caller; /* for when all are used up */
    uint32_t rank;            /* from 1; a caller's is higher, unless its call closes a cycle */
    bool is_seen;
    unsigned __int128 spent, received;
    uint64_t root_left; /* what it spends beyond what it receives */
} FunctionNode;

typedef struct EdgeLink {
    uint32_t next, next_caller;
    uint64_t left;
} EdgeLink;

typedef struct StackEstimate {
    const Edges *edges;
    size_t type;
    ARRAY(FunctionNode) nodes;
    ARRAY(EdgeLink) links;
    uint64_t least;
    uint32_t own; /* the own cost that is being placed */
} StackEstimate;

static void estimate_release(StackEstimate *estimate)
{
    array_release(&estimate->nodes);
    array_release(&estimate->links);
}

static const Edge *edge_at(const StackEstimate *estimate, uint32_t link)
{
    return &estimate->edges->all.items[link - 1];
}

static void link_edges(StackEstimate *estimate)
{
    unsigned __int128 total = 0;
    for (uint32_t id = (uint32_t)estimate->edges->all.count; id > 0; id--) {
        const Edge *edge = edge_at(estimate, id);
        FunctionNode *caller = &estimate->nodes.items[edge->caller.node];
        EdgeLink *link = &estimate->links.items[id];
        link->left = edge_value(estimate->edges, id - 1, estimate->type);
        if (!link->left)
            continue;
        link->next = EXCHANGE(*(edge_is_call(edge) ? &caller->first_call : &caller->first_own), id);
        caller->spent += link->left;
        if (edge_is_call(edge))
            estimate->nodes.items[edge->callee.node].received += link->left;
        else
            total += link->left;
    }
    estimate->least = (uint64_t)MINIMUM(total / PARTS + 1, INT64_MAX);
    ARRAY_EACH(node, &estimate->nodes)
        node->root_left = node->spent > node->received ? (uint64_t)MINIMUM(node->spent - node->received, INT64_MAX) : 0;
}

/* A walk in depth. It uses up the lists of calls. */
static int rank_from(StackEstimate *estimate, uint32_t start, IdArray *path, uint32_t *rank)
{
    FunctionNode *nodes = estimate->nodes.items;
    int r = EXCHANGE(nodes[start].is_seen, true) ? 0 : ARRAY_PUSH(path, start);
    while (r == 0 && path->count) {
        FunctionNode *node = &nodes[path->items[path->count - 1]];
        uint32_t call = node->first_call;
        if (!call) {
            node->rank = ++*rank;
            path->count--;
            continue;
        }
        node->first_call = estimate->links.items[call].next;
        uint32_t callee = edge_at(estimate, call)->callee.node;
        r = EXCHANGE(nodes[callee].is_seen, true) ? 0 : ARRAY_PUSH(path, callee);
    }
    return r;
}

/* The walks begin at those that nothing calls, then at those that are partly roots, and then anywhere. */
static int rank_nodes(StackEstimate *estimate)
{
    SCOPED(array_release) IdArray path = {0};
    uint32_t rank = 0;
    int r = 0;
    for (int round = 0; round < 3; round++)
        for (uint32_t id = 0; id < estimate->nodes.count && r == 0; id++)
            if (round == 2 || (round ? estimate->nodes.items[id].root_left : !estimate->nodes.items[id].received))
                r = rank_from(estimate, id, &path, &rank);
    return r;
}

static void link_callers(StackEstimate *estimate)
{
    EdgeLink *links = estimate->links.items;
    for (uint32_t id = (uint32_t)estimate->edges->all.count; id > 0; id--) {
        const Edge *edge = edge_at(estimate, id);
        FunctionNode *callee = &estimate->nodes.items[edge->callee.node];
        if (!edge_is_call(edge) || !links[id].left || estimate->nodes.items[edge->caller.node].rank <= callee->rank)
            continue;
        links[id].next_caller = EXCHANGE(callee->first_caller, id);
        if (links[id].left >= links[callee->heaviest_caller].left)
            callee->heaviest_caller = id;
    }
}

/* The stack is whole but for its innermost frame, which is that of each own cost in turn. */
static void arrive(StackEstimate *estimate, uint64_t cost)
{
    Import *import = estimate->edges->import;
    import_push(import, import_marker(import, MARKER_ESTIMATED));
    while (cost && estimate->own) {
        EdgeLink *own = &estimate->links.items[estimate->own];
        uint64_t part = MINIMUM(cost, own->left);
        import->stack.frames[0] = edge_at(estimate, estimate->own)->caller.shown;
        import_count(import, estimate->edges->types[estimate->type], part, 0);
        cost -= part;
        own->left -= part;
        if (!own->left)
            estimate->own = own->next;
    }
}

static void climb(StackEstimate *estimate, uint32_t id, uint64_t cost);

/* A call of 0 is the way out at a root. */
static void pass(StackEstimate *estimate, FunctionNode *node, uint32_t call, uint64_t cost)
{
    Import *import = estimate->edges->import;
    uint64_t *left = call ? &estimate->links.items[call].left : &node->root_left;
    size_t depth = import->stack.count;
    *left -= MINIMUM(*left, cost);
    if (call && depth + 1 < IMPORT_MAX_FRAMES && !import->failure) {
        import_push(import, edge_at(estimate, call)->caller.shown);
        climb(estimate, edge_at(estimate, call)->caller.node, cost);
    } else
        arrive(estimate, cost);
    import->stack.count = depth;
}

/* Returns what is left of the cost. */
static uint64_t share_out(StackEstimate *estimate, FunctionNode *node, uint64_t cost)
{
    const EdgeLink *links = estimate->links.items;
    unsigned __int128 all = node->root_left;
    uint64_t rest = cost;
    for (uint32_t call = node->first_caller; call; call = links[call].next_caller)
        all += links[call].left;
    for (uint32_t call = node->first_caller; call && all; call = links[call].next_caller) {
        uint64_t share = (uint64_t)((unsigned __int128)cost * links[call].left / all);
        if (share >= estimate->least) {
            pass(estimate, node, call, share);
            rest -= share;
        }
    }
    uint64_t share = all ? (uint64_t)((unsigned __int128)cost * node->root_left / all) : 0;
    if (share < estimate->least)
        return rest;
    pass(estimate, node, 0, share);
    return rest - share;
}

static void climb(StackEstimate *estimate, uint32_t id, uint64_t cost)
{
    FunctionNode *node = &estimate->nodes.items[id];
    const EdgeLink *links = estimate->links.items;
    if (cost / 2 >= estimate->least)
        cost = share_out(estimate, node, cost);
    while (cost) {
        while (node->first_caller && !links[node->first_caller].left)
            node->first_caller = links[node->first_caller].next_caller;
        uint64_t left = node->first_caller ? links[node->first_caller].left : node->root_left;
        uint64_t part = left ? MINIMUM(cost, left) : cost;
        pass(estimate, node, left ? node->first_caller : node->heaviest_caller, part);
        cost -= part;
    }
}

static void estimate_stacks(const Edges *edges, size_t type)
{
    Import *import = edges->import;
    SCOPED(estimate_release) StackEstimate estimate = {.edges = edges, .type = type};
    if (ARRAY_EXTEND(&estimate.nodes, edges->node_count) < 0 ||
        ARRAY_EXTEND(&estimate.links, edges->all.count + 1) < 0 || (link_edges(&estimate), rank_nodes(&estimate)) < 0) {
        import->failure = -ENOMEM;
        return;
    }
    link_callers(&estimate);
    for (uint32_t id = 0; id < estimate.nodes.count && !import->failure; id++) {
        uint64_t cost = 0;
        estimate.own = estimate.nodes.items[id].first_own;
        for (uint32_t own = estimate.own; own; own = estimate.links.items[own].next)
            if ((cost += estimate.links.items[own].left) > INT64_MAX)
                import->failure = -EOVERFLOW;
        import->stack.count = 1;
        climb(&estimate, id, cost);
    }
}

static void add_exact(const Edges *edges, size_t type)
{
    Import *import = edges->import;
    ImportedType *exact = import_edges_type(import, edges->types[type]);
    for (size_t i = 0; i < edges->all.count; i++) {
        const Edge *edge = &edges->all.items[i];
        import->stack.count = 0;
        import_push(import, edge->callee.exact);
        import_push(import, edge->caller.exact);
        import_count(import, exact, edge_value(edges, i, type), edge->calls);
    }
}

void estimate_deliver(const Edges *edges)
{
    Import *import = edges->import;
    import_cover_unknown(import);
    for (size_t type = 0; type < edges->type_count && !import->failure; type++)
        estimate_stacks(edges, type);
    for (size_t type = 0; type < edges->type_count && !import->failure; type++)
        add_exact(edges, type);
}
