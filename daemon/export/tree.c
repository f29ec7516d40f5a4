/* The call tree from its roots down, as far as its heaviest nodes go. */
#include "export/describe.h"

/* Deeper nodes are not indented further, and show their depth instead. */
#define MAX_INDENT 60

/* A chain goes on while a callee has this share of its first frame. One row stands for at least so many inner frames.
 */
#define CHAIN_SHARE 0.99
#define LEAST_FOLDED 3

typedef enum TreeRowKind {
    ROW_LEFT_OUT,
    ROW_OF_NODE,
    ROW_OF_CHAIN,    /* for the node and the next ones of its chain */
    ROW_WITHIN_CHAIN /* it has no row, and only its heaviest callee may have one */
} TreeRowKind;

typedef struct TreeRow {
    TreeRowKind kind;
    uint32_t indent;
    uint32_t chain_length; /* of a ROW_OF_CHAIN */
    bool is_shown;
} TreeRow;

static int heaviest_first(const void *left, const void *right, void *context)
{
    const CallNode *nodes = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return COMPARE(nodes[b].total.value, nodes[a].total.value) ?: COMPARE(a, b);
}

/* The first frame of a chain and its last two keep their rows. */
static void fold_chain(const CallNode *nodes, uint32_t head, TreeRow *rows)
{
    uint32_t length = 0;
    for (uint32_t node = nodes[head].first_child;
         node && (double)nodes[node].total.value >= CHAIN_SHARE * (double)nodes[head].total.value;
         node = nodes[node].first_child)
        length++;
    if (length < LEAST_FOLDED + 2)
        return;

    uint32_t node = nodes[head].first_child;
    rows[node] = (TreeRow){ROW_OF_CHAIN, .chain_length = length - 2};
    for (uint32_t i = 1; i < length - 2; i++) {
        node = nodes[node].first_child;
        rows[node].kind = ROW_WITHIN_CHAIN;
    }
}

/* Appends the nodes that may have a row. A parent comes before its children. */
static int plan_rows(const Export *export, TreeRow *rows, IdArray *candidates)
{
    const CallNode *nodes = export->tree->nodes.items;
    bool folds = !string_equal(export->flags->frames, "all");
    rows[0].kind = ROW_OF_NODE;
    for (uint32_t id = 1; id < export->tree->nodes.count; id++) {
        const TreeRow *parent = &rows[nodes[id].parent];
        bool is_heir = nodes[nodes[id].parent].first_child == id;
        if (parent->kind == ROW_LEFT_OUT || (parent->kind != ROW_OF_NODE && !is_heir))
            continue;
        rows[id].indent = nodes[id].parent ? parent->indent + (parent->kind != ROW_WITHIN_CHAIN) : 0;
        if (rows[id].kind == ROW_LEFT_OUT) {
            rows[id].kind = ROW_OF_NODE;
            if (folds && nodes[id].depth > export->profile->group_by.count)
                fold_chain(nodes, id, rows);
        }
        if (rows[id].kind != ROW_WITHIN_CHAIN && ARRAY_PUSH(candidates, id) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void write_row(const Export *export, uint32_t id, const TreeRow *row)
{
    const CallNode *nodes = export->tree->nodes.items, *node = &nodes[id];
    int width = describe_width(export);
    fprintf(export->out, "%*s %6.1f%% %*s  %*s", width, describe_value(export->profile, node->total.value).text,
            100 * share_of(node->total.value, nodes[0].total.value), width,
            row->kind == ROW_OF_CHAIN ? "" : describe_value(export->profile, node->self.value).text,
            (int)MINIMUM(row->indent, MAX_INDENT), "");
    if (row->indent > MAX_INDENT)
        fprintf(export->out, "[depth %u] ", node->depth);
    if (row->kind == ROW_OF_CHAIN)
        fprintf(export->out, "[%u frames in a row, which --frames all shows]\n", row->chain_length);
    else
        fprintf(export->out, "%s\n", calltree_name(export->tree, id));
}

static int write_tree(const Export *export)
{
    const CallTree *tree = export->tree;
    int r = describe_heading(export);
    if (r < 0 || tree->nodes.count == 1)
        return r;

    SCOPED(array_release) IdArray candidates = {0};
    AUTO(free) TreeRow *rows = calloc(tree->nodes.count, sizeof *rows);
    if (!rows || plan_rows(export, rows, &candidates) < 0)
        return -ENOMEM;

    /* A parent is at least as heavy as its children and is numbered before them, so every shown node has its callers.
     */
    qsort_r(candidates.items, candidates.count, sizeof *candidates.items, heaviest_first, tree->nodes.items);
    for (size_t i = 0; i < candidates.count && i < export->limit; i++)
        rows[candidates.items[i]].is_shown = true;

    int width = describe_width(export);
    fprintf(export->out, "%*s %7s %*s  %s\n", width, "TOTAL", "TOTAL%", width, "SELF", "FUNCTION");
    for (uint32_t id = calltree_next(tree, 0, 0); id; id = calltree_next(tree, 0, id))
        if (rows[id].is_shown)
            write_row(export, id, &rows[id]);
    describe_omitted(export, candidates.count, export->limit, "node");
    return 0;
}

const Exporter exporter_tree = {
    .name = "tree", .shows_quality = true, .can_invert = true, .default_limit = 100, .write = write_tree};
