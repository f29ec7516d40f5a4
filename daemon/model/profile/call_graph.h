/*
 * A profile as functions and the calls between them. A function that is in a stack several times is another one at each
 * level, called f'2, f'3 and so on, as Valgrind does it. So what its calls cost is its inclusive cost, also in
 * recursion.
 */
#pragma once

#include "model/profile/profile.h"

/* Texts are ids in the graph's strings, where 0 is empty. */
typedef struct GraphFunction {
    uint32_t name, level, object; /* the first level is 1 */
    uint32_t source;              /* the first that was met */
    bool is_called;
} GraphFunction;

/* A function's own cost at a line, or that of its calls from there. */
typedef struct GraphSite {
    uint32_t function, source, line;
    uint32_t callee; /* + 1, or 0 */
} GraphSite;

/* In place of a function: the caller of the outermost ones. */
#define GRAPH_ROOT UINT32_MAX

/* A zeroed one is empty. */
typedef struct CallGraph {
    size_t kind_count;
    Interner strings, function_keys, sites;
    ARRAY(GraphFunction) functions;
    ARRAY(uint64_t) sums; /* for each site: its samples, and then its value of each kind */
} CallGraph;

/* If there are `edges`, those stand for the profile's estimated stacks. */
int call_graph_build(const Profile *profile, const Profile *edges, CallGraph *graph);
void call_graph_release(CallGraph *graph);

static inline const char *graph_text(const CallGraph *graph, uint32_t id)
{
    return interner_key(&graph->strings, id);
}

static inline const GraphSite *graph_site(const CallGraph *graph, uint32_t id)
{
    return interner_key(&graph->sites, id);
}

static inline uint64_t *graph_sums(const CallGraph *graph, uint32_t site)
{
    return &graph->sums.items[site * (graph->kind_count + 1)];
}
