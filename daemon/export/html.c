/* One self-contained page with a flame graph: web/page.html, with the style, the data and the scripts put in. */
#include "base/decimal.h"
#include "base/prefetch.h"
#include "export/describe.h"
#include "export/escape.h"
#include "export/page.h"
#include "schema/embed.h"

EMBED(page_html, "daemon/export/web/page.html");

#define NODE_ROOM_BYTES (5 * DECIMAL_ROOM_BYTES)

/* With a comma after it. printf would take a third of the whole query. */
static char *put_number(char *at, uint64_t number)
{
    at = decimal_put(at, number);
    *at = ',';
    return at + 1;
}

static void write_member(FILE *out, const char *start, const char *text)
{
    fputs(start, out);
    write_json_string(out, text);
}

/* Only those that are used, in the order of their first use. `numbers` gets each one's place + 1. */
static void write_names(const CallTree *tree, uint32_t *numbers, FILE *out)
{
    uint32_t named = 0;
    for (size_t i = 0; i < tree->order.count; i++) {
        __builtin_prefetch(&tree->nodes.items[tree->order.items[look_ahead(i, tree->order.count)]]);
        uint32_t id = tree->order.items[i], *number = &numbers[tree->nodes.items[id].name];
        if (!*number) {
            write_member(out, named ? "," : "", calltree_name(tree, id));
            *number = ++named;
        }
    }
}

static void write_nodes(const Export *export, const uint32_t *numbers)
{
    const CallTree *tree = export->tree;
    char text[16 * KIB], *at = text;
    for (size_t i = 0; i < tree->order.count; i++) {
        if (at > text + sizeof text - NODE_ROOM_BYTES) {
            fwrite(text, 1, (size_t)(at - text), export->out);
            at = text;
        }
        const CallNode *coming = &tree->nodes.items[tree->order.items[look_ahead(i, tree->order.count)]];
        __builtin_prefetch(coming);
        __builtin_prefetch(&coming->total);
        const CallNode *node = &tree->nodes.items[tree->order.items[i]];
        const Change *change = export->changes ? &export->changes[tree->order.items[i]] : NULL;
        at = put_number(put_number(at, node->depth), numbers[node->name] - 1);
        at = change ? at + sprintf(at, "%.10g,%.10g,%.10g,", change->rates[SIDE_COMPARED], change->rates[SIDE_BASE],
                                   change->error)
                    : put_number(at, node->total.value);
    }
    fwrite(text, 1, (size_t)(at - 1 - text), export->out);
}

/* Writes what flamegraph.js calls FlameData. */
static int write_data(const Export *export)
{
    const CallTree *tree = export->tree;
    const Profile *profile = export->profile;
    FILE *out = export->out;
    SCOPED(buffer_release) Buffer title = {0}, quality = {0};
    describe_profile(export, &title);
    describe_quality(export, &quality);
    write_member(out, "{\"title\":", buffer_text(&title));
    write_member(out, ",\"quality\":", buffer_text(&quality));
    write_member(out, ",\"unit\":", profile_string(profile, profile->unit));
    write_member(out, ",\"per\":", !export->comparison ? "" : export->comparison->is_per_run ? "run" : "second");
    fprintf(out, ",\"labelDepth\":%zu,\"names\":[", profile->group_by.count);
    AUTO(free) uint32_t *numbers = calloc(tree->names.count, sizeof *numbers);
    if (!numbers)
        return -ENOMEM;
    write_names(tree, numbers, out);
    fputs("],\"nodes\":[", out);
    write_nodes(export, numbers);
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
