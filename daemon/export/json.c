/* One object with the quality figures, the groups, the functions and the stacks. It is streamed: it can be large. */
#include <inttypes.h>

#include "export/diff_rows.h"
#include "export/escape.h"
#include "export/json.h"

/* Starts the next item of a list, on a line of its own. */
static void next_item(FILE *out, size_t *count)
{
    fputs((*count)++ ? ",\n    " : "\n    ", out);
}

static void end_list(FILE *out, size_t *count)
{
    fputs(EXCHANGE(*count, 0) ? "\n  ]" : "]", out);
}

/* Writes "NAME_UNIT": VALUE. */
static void write_value(const Export *export, const char *name, uint64_t value)
{
    const char *unit = profile_string(export->profile, export->profile->unit);
    fprintf(export->out, "\"%s_%.*s\": %" PRIu64, name, (int)label_name_length(unit), unit, value);
}

static void start_row(const Export *export, const CallGroup *group, size_t *count)
{
    const StringArray *names = &export->profile->group_by;
    next_item(export->out, count);
    fputs("{\"labels\": {", export->out);
    ARRAY_EACH(name, names) {
        fprintf(export->out, "%s\"%s\": ", name == names->items ? "" : ", ", *name);
        write_json_string(export->out, labels_get(profile_labels(export->profile, group->labels), *name));
    }
    fputs("}, ", export->out);
}

void json_write_type(FILE *out, const Profile *profile)
{
    fputs("{\n  \"type\": ", out);
    write_json_string(out, profile_string(profile, profile->type));
    fputs(",\n  \"unit\": ", out);
    write_json_string(out, profile_string(profile, profile->unit));
}

void json_write_range(FILE *out, TimeRange range, int64_t collected_ns)
{
    fprintf(out, "  \"start_ns\": %" PRId64 ",\n  \"end_ns\": %" PRId64 ",\n  \"collected_ns\": %" PRId64,
            range.start_ns, range.end_ns, collected_ns);
}

void json_write_labels(FILE *out, Labels labels)
{
    putc('{', out);
    LABELS_EACH(name, labels) {
        fputs(name == labels.bytes ? "" : ", ", out);
        write_json_string(out, name);
        fputs(": ", out);
        write_json_string(out, label_value(name));
    }
    putc('}', out);
}

void json_write_quality(FILE *out, const Quality *quality)
{
    fprintf(out, ",\n  \"samples\": %" PRIu64 ",\n  \"whole\": %.9g,\n  \"named\": %.9g", quality->samples,
            share_of(quality->whole_samples, quality->samples), share_of(quality->named_frames, quality->frames));
    json_write_missing(out, quality);
}

void json_write_missing(FILE *out, const Quality *quality)
{
    size_t count = 0;
    fprintf(out, ",\n  \"lost\": %" PRIu64, quality_lost(quality));
    fputs(",\n  \"lost_by_reason\": {", out);
    ARRAY_EACH(lost, &quality->lost) {
        fputs(lost == quality->lost.items ? "" : ", ", out);
        write_json_string(out, lost->reason);
        fprintf(out, ": %" PRIu64, lost->samples);
    }
    putc('}', out);
    if (quality->unmatched.is_of_spans)
        fprintf(out, ",\n  \"starts_without_end\": %" PRIu64 ",\n  \"ends_without_start\": %" PRIu64,
                quality->unmatched.starts, quality->unmatched.ends);
    if (quality->unmatched.is_of_heaps)
        fprintf(out, ",\n  \"unknown_releases\": %" PRIu64, quality->unmatched.releases);
    fprintf(out, ",\n  \"skipped\": %" PRIu64 ",\n  \"gaps\": [", quality->skipped);
    ARRAY_EACH(gap, &quality->gaps) {
        next_item(out, &count);
        fprintf(out, "{\"start_ns\": %" PRId64 ", \"end_ns\": %" PRId64 "}", gap->start_ns, gap->end_ns);
    }
    end_list(out, &count);
    fputs(",\n  \"notes\": [", out);
    ARRAY_EACH(note, &quality->notes) {
        next_item(out, &count);
        write_json_string(out, *note);
    }
    end_list(out, &count);
}

static void write_groups(const Export *export)
{
    size_t count = 0;
    fputs(",\n  \"groups\": [", export->out);
    ARRAY_EACH(group, &export->tree->groups) {
        start_row(export, group, &count);
        write_value(export, "total", group->total.value);
        fprintf(export->out, ", \"samples\": %" PRIu64 "}", group->total.samples);
    }
    end_list(export->out, &count);
}

static int write_functions(const Export *export)
{
    SCOPED(array_release) FunctionCosts costs = {0};
    FILE *out = export->out;
    size_t count = 0;
    fputs(",\n  \"functions\": [", out);
    ARRAY_EACH(group, &export->tree->groups) {
        if (calltree_functions(export->tree, group->node, &costs) < 0)
            return -ENOMEM;
        costs.count = MINIMUM(costs.count, export->limit);
        ARRAY_EACH(cost, &costs) {
            start_row(export, group, &count);
            fputs("\"function\": ", out);
            write_json_string(out, cost->name);
            fputs(", ", out);
            write_value(export, "self", cost->self.value);
            fputs(", ", out);
            write_value(export, "total", cost->total.value);
            fprintf(out, ", \"self_samples\": %" PRIu64 ", \"total_samples\": %" PRIu64 "}", cost->self.samples,
                    cost->total.samples);
        }
    }
    end_list(out, &count);
    return 0;
}

static int write_stacks(const Export *export)
{
    const CallTree *tree = export->tree;
    SCOPED(array_release) IdArray leaves = {0}, path = {0}, group_at = {0};
    if (calltree_leaves(tree, &leaves) < 0 || ARRAY_EXTEND(&group_at, tree->nodes.count) < 0)
        return -ENOMEM;
    for (uint32_t i = 0; i < tree->groups.count; i++)
        group_at.items[tree->groups.items[i].node] = i;

    size_t count = 0, labels = export->profile->group_by.count;
    fputs(",\n  \"stacks\": [", export->out);
    leaves.count = MINIMUM(leaves.count, export->limit);
    ARRAY_EACH(leaf, &leaves) {
        if (calltree_path(tree, 0, *leaf, &path) < 0)
            return -ENOMEM;
        start_row(export, &tree->groups.items[labels ? group_at.items[path.items[labels - 1]] : 0], &count);
        fputs("\"frames\": [", export->out);
        for (size_t i = labels; i < path.count; i++) {
            fputs(i > labels ? ", " : "", export->out);
            write_json_string(export->out, calltree_name(tree, path.items[i]));
        }
        fputs("], ", export->out);
        write_value(export, "value", tree->nodes.items[*leaf].self.value);
        fprintf(export->out, ", \"samples\": %" PRIu64 "}", tree->nodes.items[*leaf].self.samples);
    }
    end_list(export->out, &count);
    return 0;
}

static int write_object(const Export *export, bool has_stacks)
{
    const Profile *profile = export->profile;
    FILE *out = export->out;
    json_write_type(out, profile);
    fputs(",\n", out);
    json_write_range(out, profile_known_range(profile), profile->is_untimed ? 0 : profile->collected_ns);
    fputs(",\n  ", out);
    write_value(export, "total", profile_total(profile));
    json_write_quality(out, &profile->quality);
    write_groups(export);
    if (write_functions(export) < 0 || (has_stacks && write_stacks(export) < 0))
        return -ENOMEM;
    fputs("\n}\n", out);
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
