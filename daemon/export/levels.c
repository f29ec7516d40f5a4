/* Pyroscope's FlameGraph message, level by level. A comparison's has the sums of both sides. */
#include "base/proto.h"
#include "export/export.h"
#include "pyroscope.pb-c.h"

typedef struct LevelBar {
    int64_t start, total, self;
} LevelBar;

typedef struct Leveller {
    const CallTree *tree;
    size_t side_count;
    LevelBar (*spans)[SIDE_COUNT]; /* for each node */
    uint32_t *name_ids;            /* for each of the tree's names: its index in the message + 1 */
    uint32_t name_count;
    IdArray level, below;
    ARRAY(int64_t) values;
    Buffer packed;
} Leveller;

static void leveller_release(Leveller *leveller)
{
    free(leveller->spans);
    free(leveller->name_ids);
    array_release(&leveller->level);
    array_release(&leveller->below);
    array_release(&leveller->values);
    buffer_release(&leveller->packed);
}

#define EMIT_ONE(leveller, field, item)                                                                                \
    PROTO_APPEND_ONE(&(leveller)->packed, Pyroscope__FlameGraph, PYROSCOPE__FLAME_GRAPH__INIT, field, item)

static void sum_sides(const Export *export, Leveller *leveller, Pyroscope__FlameGraph *head)
{
    const CallTree *tree = export->tree;
    for (size_t i = 0; export->comparison && i < tree->node_of.count; i++) {
        const TallyItem *sample = &export->profile->samples.items[i];
        leveller->spans[tree->node_of.items[i]][comparison_side_of(export->comparison, sample)].self +=
            (int64_t)sample->value;
    }
    for (size_t node = tree->nodes.count; node-- > 0;)
        for (size_t side = 0; side < leveller->side_count; side++) {
            LevelBar *span = &leveller->spans[node][side];
            span->self = export->comparison ? span->self : (int64_t)tree->nodes.items[node].self.value;
            span->total += span->self;
            head->max_self = MAXIMUM(head->max_self, span->self);
            if (node)
                leveller->spans[tree->nodes.items[node].parent][side].total += span->total;
            else
                head->total += span->total;
        }
}

static int64_t name_id(Leveller *leveller, uint32_t node)
{
    if (!node) {
        EMIT_ONE(leveller, names, (char *)"total");
        return 0;
    }

    uint32_t *id = &leveller->name_ids[leveller->tree->nodes.items[node].name];
    if (!*id) {
        const char *name = calltree_name(leveller->tree, node);
        EMIT_ONE(leveller, names, (char *)(string_equal(name, CALLTREE_OMITTED) ? PYROSCOPE_OMITTED : name));
        *id = ++leveller->name_count;
    }
    return *id;
}

/* A node's children start after its own value. */
static int lay_out_children(Leveller *leveller, uint32_t node)
{
    const CallNode *nodes = leveller->tree->nodes.items;
    for (uint32_t child = nodes[node].first_child, before = 0; child;
         before = child, child = nodes[child].next_sibling) {
        for (size_t side = 0; side < leveller->side_count; side++) {
            const LevelBar *from = &leveller->spans[before ?: node][side];
            leveller->spans[child][side].start = from->start + (before ? from->total : from->self);
        }
        if (nodes[child].total.value && ARRAY_PUSH(&leveller->below, child) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int add_level(Leveller *leveller)
{
    int64_t ends[SIDE_COUNT] = {0};
    IdArray *level_nodes = &leveller->level;
    __auto_type values = &leveller->values;
    values->count = 0;
    leveller->below.count = 0;
    if (ARRAY_RESERVE(values, level_nodes->count * (3 * leveller->side_count + 1)) < 0)
        return -ENOMEM;
    ARRAY_EACH(node, level_nodes) {
        for (size_t side = 0; side < leveller->side_count; side++) {
            const LevelBar *span = &leveller->spans[*node][side];
            values->items[values->count++] = span->start - ends[side];
            values->items[values->count++] = span->total;
            values->items[values->count++] = span->self;
            ends[side] = span->start + span->total;
        }
        values->items[values->count++] = name_id(leveller, *node);
        if (lay_out_children(leveller, *node) < 0)
            return -ENOMEM;
    }
    Pyroscope__Level level = PYROSCOPE__LEVEL__INIT;
    level.n_values = leveller->values.count;
    level.values = leveller->values.items;
    EMIT_ONE(leveller, levels, &level);
    leveller->level = EXCHANGE(leveller->below, leveller->level);
    return 0;
}

static int write_levels(const Export *export)
{
    const CallTree *tree = export->tree;
    SCOPED(leveller_release)
    Leveller leveller = {.tree = tree,
                         .side_count = export->comparison ? SIDE_COUNT : 1,
                         .spans = calloc(tree->nodes.count, sizeof *leveller.spans),
                         .name_ids = calloc(tree->names.count, sizeof *leveller.name_ids)};
    if (!leveller.spans || !leveller.name_ids || ARRAY_PUSH(&leveller.level, 0) < 0)
        return -ENOMEM;
    Pyroscope__FlameGraph head = PYROSCOPE__FLAME_GRAPH__INIT;
    sum_sides(export, &leveller, &head);
    if (export->comparison) {
        head.leftticks = leveller.spans[0][SIDE_BASE].total;
        head.rightticks = leveller.spans[0][SIDE_COMPARED].total;
    }
    proto_append(&leveller.packed, &head.base);
    while (leveller.level.count)
        if (add_level(&leveller) < 0)
            return -ENOMEM;
    fwrite(buffer_text(&leveller.packed), 1, leveller.packed.size, export->out);
    return leveller.packed.failed ? -ENOMEM : 0;
}

const Exporter exporter_levels = {.name = "levels",
                                  .limits_tree = true,
                                  .is_private = true,
                                  .is_raw = true,
                                  .default_limit = 8192,
                                  .write = write_levels,
                                  .write_diff = write_levels};
