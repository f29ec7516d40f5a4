/* One self-contained page with a flame graph: web/page.html, with the style, the script and the data put in. */
#include "export/describe.h"
#include "export/escape.h"
#include "schema/embed.h"

EMBED(page_html, "daemon/export/web/page.html");
EMBED(page_css, "daemon/export/web/page.css");
EMBED(page_js, "daemon/export/web/page.js");
EMBED(flamegraph_js, "daemon/export/web/flamegraph.js");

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

/* Writes what flamegraph.js calls FlameData. */
static int write_data(const Export *export)
{
    const CallTree *tree = export->tree;
    const Profile *profile = export->profile;
    FILE *out = export->out;
    SCOPED(buffer_release) Buffer title = {0}, quality = {0};
    describe_profile(export, &title);
    quality_describe(&profile->quality, &quality);
    ARRAY_EACH(note, &profile->quality.notes)
        buffer_printf(&quality, "\n%s", *note);

    if (tree->left_out)
        buffer_printf(&quality,
                      "\n%zu narrow frames are summed as " CALLTREE_REST
                      ", and a search does not see them; --limit shows more, and --focus a part",
                      tree->left_out);

    fputs("{\"title\":", out);
    write_json_string(out, buffer_text(&title));
    fputs(",\"quality\":", out);
    write_json_string(out, buffer_text(&quality));
    fputs(",\"unit\":", out);
    write_json_string(out, profile_string(profile, profile->unit));
    fprintf(out, ",\"labelDepth\":%zu,\"names\":[", profile->group_by.count);
    /* Only the names that are used, in the order of their first use. */
    AUTO(free) uint32_t *numbers = calloc(tree->names.count, sizeof *numbers);
    SCOPED(buffer_release) Buffer nodes = {0};
    uint32_t id = 0, named = 0;
    if (!numbers)
        return -ENOMEM;
    do {
        const CallNode *node = &tree->nodes.items[id];
        if (!numbers[node->name]) {
            fputs(named ? "," : "", out);
            write_json_string(out, calltree_name(tree, id));
            numbers[node->name] = ++named;
        }
        append_number(&nodes, node->depth);
        append_number(&nodes, numbers[node->name] - 1);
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
    const char *at = page_html, *rest;
    for (const char *mark; (mark = strstr(at, "/*{")); at = strstr(mark, "}*/") + 3) {
        fwrite(at, 1, (size_t)(mark - at), export->out);
        rest = mark + 3;
        if (string_after(rest, "style"))
            fputs(page_css, export->out);
        else if (string_after(rest, "script"))
            fprintf(export->out, "%s\n%s", flamegraph_js, page_js);
        else if (write_data(export) < 0)
            return -ENOMEM;
    }
    fputs(at, export->out);
    return 0;
}

const Exporter exporter_html = {.name = "html", .limits_tree = true, .default_limit = 50000, .write = write_html};
