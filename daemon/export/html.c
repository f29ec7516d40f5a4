/* One self-contained page with a flame graph: web/page.html, with the style, the data and the scripts put in. */
#include "base/decimal.h"
#include "base/prefetch.h"
#include "export/describe.h"
#include "export/json_writer.h"
#include "export/page.h"
#include "model/profile/name_owners.h"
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

/* Only those that are used, in the order of their first use. `numbers` gets each one's index + 1. */
static void put_names(JsonWriter *json, const CallTree *tree, const uint8_t *owners, uint32_t *numbers, char *letters)
{
    static const char owner_letters[] = {
        [OWNED_BY_SCHEDULER] = 'k', [OWNED_BY_KERNEL] = 'k',      [OWNED_BY_RUNTIME] = 'r',
        [OWNED_BY_LIBRARY] = 'l',   [OWNED_BY_APPLICATION] = 'a', [OWNED_BY_NO_ONE] = 'n'};
    uint32_t named = 0;
    for (size_t i = 0; i < tree->order.count; i++) {
        __builtin_prefetch(&tree->nodes.items[tree->order.items[look_ahead(i, tree->order.count)]]);
        uint32_t id = tree->order.items[i], name = tree->nodes.items[id].name;
        if (!numbers[name]) {
            json_put_text(json, NULL, calltree_name(tree, id));
            letters[named] = owner_letters[owners[name]];
            numbers[name] = ++named;
        }
    }
}

/* The contents of their array, straight to the stream. */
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
        at = put_number(at, node->depth);
        at = put_number(at, numbers[node->name] - 1);
        if (change)
            at += sprintf(at, "%.10g,%.10g,%.10g,", change->rates[SIDE_COMPARED], change->rates[SIDE_BASE],
                          change->error);
        else
            at = put_number(at, node->total.value);
    }
    fwrite(text, 1, (size_t)(at - 1 - text), export->out);
}

/* Writes what flametree.js calls FlameData. */
static int write_data(const Export *export)
{
    const CallTree *tree = export->tree;
    const Profile *profile = export->profile;
    SCOPED(buffer_release) Buffer title = {0}, quality = {0};
    AUTO(free) uint32_t *numbers = calloc(tree->names.count, sizeof *numbers);
    AUTO(free) char *letters = calloc(tree->names.count + 1, 1);
    AUTO(free) uint8_t *owners = calltree_find_owners(tree, profile, export->flags->lines);
    describe_profile(export, &title);
    describe_quality(export, &quality);
    if (!numbers || !letters || !owners || title.failed || quality.failed)
        return -ENOMEM;
    const char *per = "";
    if (export->comparison)
        per = export->comparison->is_per_run ? "run" : "second";

    JsonWriter json = {.out = export->out};
    json_begin_object(&json, NULL, &json_compact);
    json_put_text(&json, "title", buffer_text(&title));
    json_put_text(&json, "quality", buffer_text(&quality));
    json_put_text(&json, "unit", profile_string(profile, profile->unit));
    json_put_text(&json, "per", per);
    json_put_unsigned(&json, "labelDepth", profile->group_by.count);
    json_begin_array(&json, "names", &json_compact);
    put_names(&json, tree, owners, numbers, letters);
    json_end(&json);
    json_put_text(&json, "owners", letters);
    json_put_unsigned(&json, "leftOut", tree->left_out);
    json_begin_array(&json, "nodes", &json_compact);
    write_nodes(export, numbers);
    json_end(&json);
    json_end(&json);
    return 0;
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
