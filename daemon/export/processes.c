/* One row for each group, with how busy it was and the functions that it spent most in: what profctl top shows. */
#include <ctype.h>
#include <inttypes.h>

#include "export/describe.h"
#include "export/text_columns.h"
#include "model/profile_types.h"

#define HOTTEST_FUNCTIONS 3
#define LONGEST_VALUE 40

static const char *value_of(const Export *export, size_t row, const char *label)
{
    const char *value = labels_get(profile_labels(export->profile, export->tree->groups.items[row].labels), label);
    return *value ? value : "-";
}

static int write_hottest(const Export *export, const CallGroup *group, FunctionCosts *costs)
{
    if (calltree_functions(export->tree, group->node, costs) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < costs->count && i < HOTTEST_FUNCTIONS && costs->items[i].self.value; i++)
        fprintf(export->out, "%s%.0f%% %s", i ? ", " : "",
                100 * share_of(costs->items[i].self.value, group->total.value), costs->items[i].name);
    putc('\n', export->out);
    return 0;
}

static bool is_size(const Profile *profile)
{
    return profile->is_level ||
           string_equal(profile_string(profile, profile->type), profile_type_resident_at_exit.name);
}

static int rate_width(const Profile *profile)
{
    return describes_bytes(profile) ? 10 : 7;
}

static void write_rate(const Export *export, const CallGroup *group, bool is_time)
{
    const Profile *profile = export->profile;
    const char *recording = labels_get(profile_labels(profile, group->labels), LABEL_RECORDING);
    int64_t length_ns = *recording ? profile_collected_in(profile, recording) : profile->collected_ns;
    double rate = (is_time ? 100 : 1e9) * share_of(group->total.value, (uint64_t)length_ns);
    if (is_size(profile))
        rate = (double)group->total.value;
    if (!length_ns || profile->is_uneven || profile->is_untimed)
        fprintf(export->out, "%*s", rate_width(profile), "n/a");
    else if (describes_bytes(profile))
        fprintf(export->out, "%*s", rate_width(profile), describe_rate(profile, rate, false).text);
    else
        fprintf(export->out, "%*.1f", rate_width(profile), rate);
    fprintf(export->out, " %8" PRIu64 "  ", group->total.samples);
}

static int write_processes(const Export *export)
{
    const StringArray *labels = &export->profile->group_by;
    const CallGroup *groups = export->tree->groups.items;
    size_t rows = MINIMUM(export->tree->groups.count, export->limit);
    SCOPED(array_release) FunctionCosts costs = {0};
    AUTO(free) size_t *widths = calloc(labels->count + 1, sizeof *widths);
    if (!widths)
        return -ENOMEM;
    int r = describe_heading(export);
    if (r < 0 || !rows)
        return r;

    const char *type = profile_string(export->profile, export->profile->type);
    bool is_time = string_equal(profile_string(export->profile, export->profile->unit), "ns");
    const char *heading = is_time ? "TIME%" : "RATE/s";
    if (string_equal(type, "cpu"))
        heading = "CPU%";
    else if (is_size(export->profile))
        heading = "SIZE";
    fprintf(export->out, "%*s %8s  ", rate_width(export->profile), heading, "SAMPLES");
    for (size_t i = 0; i < labels->count; i++) {
        widths[i] = strlen(labels->items[i]);
        for (size_t row = 0; row < rows; row++)
            widths[i] =
                MAXIMUM(widths[i], MINIMUM(text_columns(value_of(export, row, labels->items[i])), LONGEST_VALUE));
        for (const char *letter = labels->items[i]; *letter; letter++)
            putc(toupper(*letter), export->out);
        fprintf(export->out, "%*s  ", (int)(widths[i] - strlen(labels->items[i])), "");
    }
    fputs("HOTTEST FUNCTIONS\n", export->out);

    for (size_t row = 0; row < rows && r == 0; row++) {
        write_rate(export, &groups[row], is_time);
        for (size_t i = 0; i < labels->count; i++) {
            const char *value = value_of(export, row, labels->items[i]);
            fprintf(export->out, "%s%*s  ", value, (int)(widths[i] - MINIMUM(text_columns(value), widths[i])), "");
        }
        r = write_hottest(export, &groups[row], &costs);
    }
    describe_omitted(export, export->tree->groups.count, rows, "row");
    return r;
}

const Exporter exporter_processes = {
    .name = "processes", .shows_quality = true, .default_limit = 30, .write = write_processes};
