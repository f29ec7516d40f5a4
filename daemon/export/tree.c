/* The call tree from its roots down, as far as its heaviest nodes go. */
#include "export/describe.h"

/* Deeper nodes are not indented further, and show their depth instead. */
#define MAX_INDENT 60

static int heaviest_first(const void *left, const void *right, void *context)
{
    const CallNode *nodes = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return nodes[a].total.value != nodes[b].total.value ? COMPARE(nodes[b].total.value, nodes[a].total.value)
                                                        : COMPARE(a, b);
}

static int write_tree(const Export *export)
{
    const CallTree *tree = export->tree;
    const CallNode *nodes = tree->nodes.items;
    size_t count = tree->nodes.count - 1;
    int r = describe_heading(export);
    if (r < 0 || !count)
        return r;

    /* A parent is at least as heavy as its children and is numbered before them, so every shown node has its callers.
     */
    AUTO(free) uint32_t *order = calloc(count, sizeof *order);
    AUTO(free) bool *is_shown = calloc(count + 1, sizeof *is_shown);
    if (!order || !is_shown)
        return -ENOMEM;
    for (uint32_t i = 0; i < count; i++)
        order[i] = i + 1;
    qsort_r(order, count, sizeof *order, heaviest_first, (void *)nodes);
    for (size_t i = 0; i < count && i < export->limit; i++)
        is_shown[order[i]] = true;

    int width = describe_width(export);
    fprintf(export->out, "%*s %7s %*s  %s\n", width, "TOTAL", "TOTAL%", width, "SELF", "FUNCTION");
    for (uint32_t id = calltree_next(tree, 0, 0); id; id = calltree_next(tree, 0, id)) {
        if (!is_shown[id])
            continue;
        const CallNode *node = &nodes[id];
        fprintf(export->out, "%*s %6.1f%% %*s  %*s", width, describe_value(export->profile, node->total.value).text,
                100 * share_of(node->total.value, nodes[0].total.value), width,
                describe_value(export->profile, node->self.value).text, (int)MINIMUM(node->depth - 1, MAX_INDENT), "");
        if (node->depth - 1 > MAX_INDENT)
            fprintf(export->out, "[depth %u] ", node->depth);
        fprintf(export->out, "%s\n", calltree_name(tree, id));
    }
    describe_omitted(export, count, export->limit, "node");
    return 0;
}

const Exporter exporter_tree = {
    .name = "tree", .shows_quality = true, .can_invert = true, .default_limit = 100, .write = write_tree};
