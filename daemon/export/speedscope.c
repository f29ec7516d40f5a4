/* speedscope's JSON: one sampled profile, with each distinct stack once, in the order of a flame graph. */
#include "export/describe.h"
#include "export/excerpt.h"
#include "export/json_writer.h"

static void put_frames(JsonWriter *json, const CallTree *tree)
{
    json_begin_object(json, "shared", &json_compact);
    json_begin_array(json, "frames", &json_bare_lines);
    for (uint32_t name = 0; name < tree->names.count; name++) {
        json_begin_object(json, NULL, &json_compact);
        json_put_text(json, "name", interner_key(&tree->names, name));
        json_end(json);
    }
    json_end(json);
    json_end(json);
}

static int put_samples(JsonWriter *json, const CallTree *tree)
{
    const CallNode *nodes = tree->nodes.items;
    SCOPED(array_release) IdArray path = {0};
    json_begin_array(json, "samples", &json_bare_lines);
    ARRAY_EACH(id, &tree->order) {
        if (!nodes[*id].self.value)
            continue;
        if (calltree_path(tree, 0, *id, &path) < 0)
            return -ENOMEM;
        json_begin_array(json, NULL, &json_compact);
        ARRAY_EACH(node, &path)
            json_put_unsigned(json, NULL, nodes[*node].name);
        json_end(json);
    }
    json_end(json);

    json_break_line(json);
    json_begin_array(json, "weights", &json_compact);
    ARRAY_EACH(id, &tree->order)
        if (nodes[*id].self.value)
            json_put_unsigned(json, NULL, nodes[*id].self.value);
    json_end(json);
    return 0;
}

static int write_speedscope(const Export *export)
{
    SCOPED(buffer_release) Buffer title = {0};
    describe_profile(export, &title);
    if (title.failed)
        return -ENOMEM;

    JsonWriter json = {.out = export->out};
    json_begin_object(&json, NULL, &json_compact);
    json_put_text(&json, "$schema", "https://www.speedscope.app/file-format-schema.json");
    json_put_text(&json, "exporter", "profd");
    json_put_text(&json, "name", buffer_text(&title));
    put_frames(&json, export->tree);

    const char *unit = unit_in_full(profile_string(export->profile, export->profile->unit));
    json_begin_array(&json, "profiles", &json_compact);
    json_begin_object(&json, NULL, &json_compact);
    json_put_text(&json, "type", "sampled");
    json_put_text(&json, "name", buffer_text(&title));
    json_put_text(&json, "unit", string_equal(unit, "nanoseconds") || string_equal(unit, "bytes") ? unit : "none");
    json_put_unsigned(&json, "startValue", 0);
    json_put_unsigned(&json, "endValue", export->tree->nodes.items[0].total.value);
    if (put_samples(&json, export->tree) < 0)
        return -ENOMEM;
    json_end(&json);
    json_end(&json);
    json_finish(&json);
    return 0;
}

const Exporter exporter_speedscope = {.name = "speedscope", .can_invert = true, .write = write_speedscope};
