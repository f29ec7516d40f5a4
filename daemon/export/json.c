/* One object with the quality figures, the groups, the functions and the stacks. */
#include "export/diff_rows.h"
#include "export/json_members.h"

/* A label that the group lacks is there too, with an empty value. */
static void begin_row(JsonWriter *json, const Export *export, const CallGroup *group)
{
    json_begin_object(json, NULL, &json_one_line);
    json_begin_object(json, "labels", &json_one_line);
    ARRAY_EACH(name, &export->profile->group_by)
        json_put_text(json, *name, labels_get(profile_labels(export->profile, group->labels), *name));
    json_end(json);
}

static void put_groups(JsonWriter *json, const Export *export)
{
    json_begin_array(json, "groups", &json_inner_lines);
    ARRAY_EACH(group, &export->tree->groups) {
        begin_row(json, export, group);
        json_put_value(json, export->profile, "total", group->total.value);
        json_put_unsigned(json, "samples", group->total.samples);
        json_end(json);
    }
    json_end(json);
}

static int put_functions(JsonWriter *json, const Export *export)
{
    SCOPED(array_release) FunctionCosts costs = {0};
    json_begin_array(json, "functions", &json_inner_lines);
    ARRAY_EACH(group, &export->tree->groups) {
        if (export_list_functions(export, group->node, &costs) < 0)
            return -ENOMEM;
        costs.count = MINIMUM(costs.count, export->limit);
        ARRAY_EACH(cost, &costs) {
            begin_row(json, export, group);
            json_put_text(json, "function", cost->name);
            json_put_value(json, export->profile, "self", cost->self.value);
            json_put_value(json, export->profile, "total", cost->total.value);
            json_put_unsigned(json, "self_samples", cost->self.samples);
            json_put_unsigned(json, "total_samples", cost->total.samples);
            json_end(json);
        }
    }
    json_end(json);
    return 0;
}

static int put_stacks(JsonWriter *json, const Export *export)
{
    const CallTree *tree = export->tree;
    SCOPED(array_release) IdArray leaves = {0}, path = {0}, group_at = {0};
    if (calltree_leaves(tree, &leaves) < 0 || ARRAY_EXTEND(&group_at, tree->nodes.count) < 0)
        return -ENOMEM;
    for (uint32_t i = 0; i < tree->groups.count; i++)
        group_at.items[tree->groups.items[i].node] = i;

    size_t labels = export->profile->group_by.count;
    leaves.count = MINIMUM(leaves.count, export->limit);
    json_begin_array(json, "stacks", &json_inner_lines);
    ARRAY_EACH(leaf, &leaves) {
        if (calltree_path(tree, 0, *leaf, &path) < 0)
            return -ENOMEM;
        begin_row(json, export, &tree->groups.items[labels ? group_at.items[path.items[labels - 1]] : 0]);
        json_begin_array(json, "frames", &json_one_line);
        for (size_t i = labels; i < path.count; i++)
            json_put_text(json, NULL, calltree_name(tree, path.items[i]));
        json_end(json);
        json_put_value(json, export->profile, "value", tree->nodes.items[*leaf].self.value);
        json_put_unsigned(json, "samples", tree->nodes.items[*leaf].self.samples);
        json_end(json);
    }
    json_end(json);
    return 0;
}

static int write_object(const Export *export, bool has_stacks)
{
    const Profile *profile = export->profile;
    JsonWriter json = {.out = export->out};
    json_begin_object(&json, NULL, &json_lines);
    json_put_type(&json, profile);
    json_put_range(&json, profile_known_range(profile), profile->is_untimed ? 0 : profile->collected_ns);
    json_put_value(&json, export->profile, "total", profile_total(profile));
    json_put_quality(&json, &profile->quality);
    put_groups(&json, export);
    if (put_functions(&json, export) < 0)
        return -ENOMEM;
    if (has_stacks && put_stacks(&json, export) < 0)
        return -ENOMEM;
    json_finish(&json);
    return 0;
}

static int write_json(const Export *export)
{
    return write_object(export, true);
}

static int write_without_stacks(const Export *export)
{
    return write_object(export, false);
}

const Exporter exporter_functions = {
    .name = "functions", .is_private = true, .write = write_without_stacks, .write_diff = diff_write_json};
const Exporter exporter_json = {.name = "json", .write = write_json, .write_diff = diff_write_json};
