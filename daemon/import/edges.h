/*
 * A profile that has costs of functions and of calls, and no stacks. Those costs are kept as they are, and stacks are
 * estimated from them.
 */
#pragma once

#include "import/samples.h"

#define EDGES_MAX_TYPES 32

/* A place in a node, which is a function or whatever else the costs flow through. Nodes are numbered from 0. */
typedef struct EdgeEnd {
    uint32_t node;
    Frame shown; /* in stacks */
    Frame exact; /* the same, or with a name that tells levels of recursion apart */
} EdgeEnd;

/* A call or, without a callee, a node's own cost at one place. */
typedef struct Edge {
    EdgeEnd caller, callee;
    uint64_t calls;
} Edge;

/* Set the first three members, and zero the rest. */
typedef struct Edges {
    Import *import;
    ImportedType *types[EDGES_MAX_TYPES];
    size_t type_count;
    Interner keys;
    ARRAY(Edge) all;
    ARRAY(uint64_t) values; /* for each edge and type */
    uint32_t node_count;
} Edges;

static inline bool edge_is_call(const Edge *edge)
{
    return edge->callee.exact.file;
}

static inline uint64_t edge_value(const Edges *edges, size_t edge, size_t type)
{
    return edges->values.items[edge * edges->type_count + type];
}

void edges_release(Edges *edges);

/* With a value for each type. It is added to any that has the same place and callee. */
void edges_add(Edges *edges, const Edge *edge, const uint64_t *values);
