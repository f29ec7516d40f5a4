/* One self-contained page with a flame graph: web/page.html, with the style, the data and the scripts put in. */
#include "export/describe.h"
#include "export/escape.h"
#include "export/page.h"
#include "schema/embed.h"

EMBED(page_html, "daemon/export/web/page.html");

/* With a comma after it. printf would take a third of the whole query. */
static void append_number(Buffer *out, uint64_t number)
{
    char text[24], *at = text + sizeof text;
    *--at = ',';
    do
        *--at = (char)('0' + number % 10);
    while (number /= 10);
    buffer_append(out, at, (size_t)(text + sizeof text - at));
}

static void write_member(FILE *out, const char *start, const char *text)
{
    fputs(start, out);
    write_json_string(out, text);
}

/* Writes what flamegraph.js calls FlameData. */
static int write_data(const Export *export)
{
    const CallTree *tree = export->tree;
    const Profile *profile = export->profile;
    FILE *out = export->out;
    SCOPED(buffer_release) Buffer title = {0}, quality = {0}, nodes = {0};
    describe_profile(export, &title);
    describe_quality(export, &quality);
    write_member(out, "{\"title\":", buffer_text(&title));
    write_member(out, ",\"quality\":", buffer_text(&quality));
    write_member(out, ",\"unit\":", profile_string(profile, profile->unit));
    write_member(out, ",\"per\":", !export->comparison ? "" : export->comparison->is_per_run ? "run" : "second");
    fprintf(out, ",\"labelDepth\":%zu,\"names\":[", profile->group_by.count);
    /* Only the names that are used, in the order of their first use. */
    AUTO(free) uint32_t *numbers = calloc(tree->names.count, sizeof *numbers);
    uint32_t id = 0, named = 0;
    if (!numbers)
        return -ENOMEM;
    do {
        const CallNode *node = &tree->nodes.items[id];
        if (!numbers[node->name]) {
            write_member(out, named ? "," : "", calltree_name(tree, id));
            numbers[node->name] = ++named;
        }
        append_number(&nodes, node->depth);
        append_number(&nodes, numbers[node->name] - 1);
        if (export->changes)
            buffer_printf(&nodes, "%.10g,%.10g,%.10g,", export->changes[id].rates[SIDE_COMPARED],
                          export->changes[id].rates[SIDE_BASE], export->changes[id].error);
        else
            append_number(&nodes, node->total.value);
    } while ((id = calltree_next(tree, 0, id)));
    if (nodes.failed)
        return -ENOMEM;
    fputs("],\"nodes\":[", out);
    fwrite(nodes.bytes, 1, nodes.size - 1, out);
    fputs("]}", out);
    return title.failed || quality.failed ? -ENOMEM : 0;
}

static int write_html(const Export *export)
{
    FILE *out = export->out;
    const char *rest = page_write_part(page_html, out);
    page_write_style(out);
    rest = page_write_part(rest, out);
    int r = write_data(export);
    rest = page_write_part(rest, out);
    page_write_scripts(out);
    page_write_part(rest, out);
    return r;
}

#define FLAME_GRAPH .limits_tree = true, .can_invert = true, .default_limit = 50000

const Exporter exporter_html = {.name = "html", FLAME_GRAPH, .write = write_html, .write_diff = write_html};
const Exporter exporter_flame = {
    .name = "flame", FLAME_GRAPH, .is_private = true, .write = write_data, .write_diff = write_data};
