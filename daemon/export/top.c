/* The functions that cost most, by their own cost; with grouping labels, the groups first and then a table for each. */
#include "export/describe.h"
#include "export/diff_rows.h"

/* Beside several groups, each one's table is shorter unless a limit is given. */
#define DEFAULT_ROWS 30
#define DEFAULT_ROWS_IN_GROUP 5

static void write_cost(const Export *export, uint64_t value)
{
    fprintf(export->out, "%*s %6.1f%%", describe_width(export), describe_value(export->profile, value).text,
            100 * share_of(value, export->tree->nodes.items[0].total.value));
}

static void write_group_name(const Export *export, const CallGroup *group)
{
    const StringArray *names = &export->profile->group_by;
    ARRAY_EACH(name, names)
        fprintf(export->out, "%s%s=\"%s\"", name == names->items ? "" : ", ", *name,
                labels_get(profile_labels(export->profile, group->labels), *name));
    putc('\n', export->out);
}

static int write_functions(const Export *export, const CallGroup *group, size_t limit)
{
    SCOPED(array_release) FunctionCosts costs = {0};
    if (export_list_functions(export, group->node, &costs) < 0)
        return -ENOMEM;
    fprintf(export->out, "%*s %7s %*s %7s  %s\n", describe_width(export), "SELF", "SELF%", describe_width(export),
            "TOTAL", "TOTAL%", "FUNCTION");
    for (size_t i = 0; i < costs.count && i < limit; i++) {
        write_cost(export, costs.items[i].self.value);
        putc(' ', export->out);
        write_cost(export, costs.items[i].total.value);
        fprintf(export->out, "  %s\n", costs.items[i].name);
    }
    describe_omitted(export, costs.count, limit, "function");
    return 0;
}

static void write_groups(const Export *export, size_t count)
{
    const CallGroups *groups = &export->tree->groups;
    fprintf(export->out, "%*s %7s  %s\n", describe_width(export), "TOTAL", "TOTAL%", "GROUP");
    for (size_t i = 0; i < count; i++) {
        write_cost(export, groups->items[i].total.value);
        fputs("  ", export->out);
        write_group_name(export, &groups->items[i]);
    }
    describe_omitted(export, groups->count, count, "group");
}

static int write_top(const Export *export)
{
    const CallTree *tree = export->tree;
    bool has_limit = export->limit != SIZE_MAX;
    size_t rows = has_limit ? export->limit : DEFAULT_ROWS, groups = MINIMUM(tree->groups.count, rows);
    int r = describe_heading(export);
    if (r < 0 || !groups)
        return r;
    if (export->overview) {
        r = export_write(&exporter_overview,
                         (Export){.profile = export->overview, .flags = export->flags, .out = export->out});
        if (r < 0)
            return r;
    }
    if (!export->profile->group_by.count) {
        fputs(export->overview ? "\n" : "", export->out);
        return write_functions(export, tree->groups.items, rows);
    }
    if (!export->overview)
        write_groups(export, groups);

    if (!has_limit && groups > 1) {
        rows = DEFAULT_ROWS_IN_GROUP;
        groups = MINIMUM(groups, DEFAULT_ROWS_IN_GROUP);
    }
    for (size_t i = 0; i < groups && r == 0; i++) {
        putc('\n', export->out);
        write_group_name(export, &tree->groups.items[i]);
        r = write_functions(export, &tree->groups.items[i], rows);
    }
    return r;
}

const Exporter exporter_top = {.name = "top", .shows_quality = true, .write = write_top, .write_diff = diff_write_text};
