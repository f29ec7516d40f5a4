/* One line for each stack, "root;...;leaf VALUE", the heaviest first. */
#include <inttypes.h>

#include "export/export.h"

/* The format has no escapes, and Rust has types like [u8; 4]. */
static void write_frame(FILE *out, const char *name)
{
    for (const char *end; (end = strchr(name, ';')); name = end + 1)
        fprintf(out, "%.*s:", (int)(end - name), name);
    fputs(name, out);
}

static int write_folded(const Export *export)
{
    SCOPED(array_release) IdArray leaves = {0}, path = {0};
    if (calltree_leaves(export->tree, &leaves) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < leaves.count && i < export->limit; i++) {
        if (calltree_path(export->tree, 0, leaves.items[i], &path) < 0)
            return -ENOMEM;
        ARRAY_EACH(node, &path) {
            if (node > path.items)
                putc(';', export->out);
            write_frame(export->out, calltree_name(export->tree, *node));
        }
        fprintf(export->out, " %" PRIu64 "\n", export->tree->nodes.items[leaves.items[i]].self.value);
    }
    return 0;
}

const Exporter exporter_folded = {.name = "folded", .can_invert = true, .write = write_folded};
