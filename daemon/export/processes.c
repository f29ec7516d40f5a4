/* One row for each group, with how busy it was and the functions that it spent most in: what profctl top shows. */
#include <ctype.h>
#include <inttypes.h>

#include "export/describe.h"
#include "export/text_columns.h"
#include "model/profile_types.h"

#define HOTTEST_FUNCTIONS 3
#define LONGEST_VALUE 40

typedef struct CellText {
    char text[4 * LONGEST_VALUE + sizeof "…"];
} CellText;

static CellText value_of(const Export *export, size_t row, const char *label)
{
    SCOPED(buffer_release) Buffer value = {0};
    text_append_with_short_ids(
        &value, labels_get(profile_labels(export->profile, export->tree->groups.items[row].labels), label));
    const char *text = value.size ? buffer_text(&value) : "-";
    bool is_cut = text_columns(text) > LONGEST_VALUE;
    CellText cell;
    snprintf(cell.text, sizeof cell.text, "%.*s%s", (int)text_prefix_within(text, LONGEST_VALUE - is_cut).bytes, text,
             is_cut ? "…" : "");
    return cell;
}

static int write_hottest(const Export *export, const CallGroup *group, FunctionCosts *costs)
{
    if (export_list_functions(export, group->node, costs) < 0)
        return -ENOMEM;
    bool has_callees = string_equal(export->flags->sort, "total");
    for (size_t i = 0; i < costs->count && i < HOTTEST_FUNCTIONS; i++) {
        uint64_t value = has_callees ? costs->items[i].total.value : costs->items[i].self.value;
        if (value)
            fprintf(export->out, "%s%.0f%% %s", i ? ", " : "", 100 * share_of(value, group->total.value),
                    costs->items[i].name);
    }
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

static int write_rows(const Export *export)
{
    const StringArray *labels = &export->profile->group_by;
    const CallGroup *groups = export->tree->groups.items;
    size_t rows = MINIMUM(export->tree->groups.count, export->limit);
    SCOPED(array_release) FunctionCosts costs = {0};
    AUTO(free) size_t *widths = calloc(labels->count + 1, sizeof *widths);
    if (!widths)
        return -ENOMEM;
    if (!rows)
        return 0;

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
            widths[i] = MAXIMUM(widths[i], text_columns(value_of(export, row, labels->items[i]).text));
        for (const char *letter = labels->items[i]; *letter; letter++)
            putc(toupper(*letter), export->out);
        fprintf(export->out, "%*s  ", (int)(widths[i] - strlen(labels->items[i])), "");
    }
    fputs("HOTTEST FUNCTIONS\n", export->out);

    for (size_t row = 0; row < rows; row++) {
        write_rate(export, &groups[row], is_time);
        for (size_t i = 0; i < labels->count; i++) {
            CellText value = value_of(export, row, labels->items[i]);
            fprintf(export->out, "%s%*s  ", value.text, (int)(widths[i] - text_columns(value.text)), "");
        }
        if (write_hottest(export, &groups[row], &costs) < 0)
            return -ENOMEM;
    }
    describe_omitted(export, export->tree->groups.count, rows, "row");
    return 0;
}

static int write_processes(const Export *export)
{
    int r = describe_heading(export);
    return r < 0 ? r : write_rows(export);
}

const Exporter exporter_overview = {.name = "overview", .is_private = true, .default_limit = 10, .write = write_rows};
const Exporter exporter_processes = {
    .name = "processes", .shows_quality = true, .default_limit = 30, .write = write_processes};
