#include "import/edges.h"

#include "import/estimate.h"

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

void edges_add(Edges *edges, const Edge *edge, const uint64_t *values)
{
    Import *import = edges->import;
    EdgeKey key = {edge->caller.exact.file, edge->caller.exact.offset, edge->caller.node,
                   edge_is_call(edge) ? edge->callee.node : UINT32_MAX};
    uint32_t id = 0;
    int r = import->failure ?: interner_add(&edges->keys, &key, sizeof key, &id);
    if (r > 0)
        r = ARRAY_PUSH(&edges->all, (Edge){edge->caller, edge->callee, 0})
                ?: ARRAY_EXTEND(&edges->values, edges->all.count * edges->type_count);
    if ((import->failure = r))
        return;
    edges->node_count = MAXIMUM(edges->node_count, MAXIMUM(edge->caller.node, edge->callee.node) + 1);
    edges->all.items[id].calls += MINIMUM(edge->calls, UINT32_MAX);
    for (size_t i = 0; i < edges->type_count; i++) {
        uint64_t *sum = &edges->values.items[id * edges->type_count + i];
        if (values[i] > INT64_MAX || (*sum += values[i]) > INT64_MAX)
            import->failure = -EOVERFLOW;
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

void edges_deliver(const Edges *edges)
{
    Import *import = edges->import;
    import_cover_unknown(import);
    for (size_t type = 0; type < edges->type_count && !import->failure; type++)
        estimate_stacks(edges, type);
    for (size_t type = 0; type < edges->type_count && !import->failure; type++)
        add_exact(edges, type);
}
