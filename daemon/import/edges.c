#include "import/edges.h"

typedef struct EdgeKey {
    const CodeFile *file;
    uint64_t offset;
    uint32_t caller, callee;
} EdgeKey;

void edges_release(Edges *edges)
{
    interner_release(&edges->keys);
    array_release(&edges->all);
    array_release(&edges->values);
}

/* Finds the edge, or adds it without costs. */
static int find_edge(Edges *edges, const Edge *edge, uint32_t *ret_id)
{
    EdgeKey key = {edge->caller.exact.file, edge->caller.exact.offset, edge->caller.node,
                   edge_is_call(edge) ? edge->callee.node : UINT32_MAX};
    int r = interner_add(&edges->keys, &key, sizeof key, ret_id);
    if (r <= 0)
        return r;
    r = ARRAY_PUSH(&edges->all, (Edge){edge->caller, edge->callee, 0});
    if (r < 0)
        return r;
    return ARRAY_EXTEND(&edges->values, edges->all.count * edges->type_count);
}

void edges_add(Edges *edges, const Edge *edge, const uint64_t *values)
{
    Import *import = edges->import;
    uint32_t id = 0;
    if (!import->failure)
        import->failure = find_edge(edges, edge, &id);
    if (import->failure)
        return;
    edges->node_count = MAXIMUM(edges->node_count, MAXIMUM(edge->caller.node, edge->callee.node) + 1);
    edges->all.items[id].calls += MINIMUM(edge->calls, UINT32_MAX);
    for (size_t i = 0; i < edges->type_count; i++) {
        uint64_t *sum = &edges->values.items[id * edges->type_count + i];
        *sum += values[i];
        if (values[i] > INT64_MAX || *sum > INT64_MAX)
            import->failure = -EOVERFLOW;
    }
}
