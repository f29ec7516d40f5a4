#include "export/diff_rows.h"

#include "export/describe.h"
#include "export/json_members.h"
#include "export/table_formats.h"

#define DEFAULT_CHANGES 30
#define DEFAULT_NOISE 10
#define DEFAULT_CAUSES 10

/* A function whose own cost has this share of its change needs no second row. */
#define OWN_SHARE 0.8

#define NAME_OF_TOTAL "[total]"

static void write_row(const Export *export, const ComparedRow *row)
{
    const Profile *profile = export->profile;
    const Change *change = &row->change;
    fprintf(export->out, "%10s %10s %10s %10s %8s ", describe_rate(profile, change->rates[SIDE_BASE], false).text,
            describe_rate(profile, change->rates[SIDE_COMPARED], false).text,
            describe_rate(profile, change_size(change), true).text, describe_rate(profile, change->error, false).text,
            describe_ratio(change).text);
    ARRAY_EACH(name, &profile->group_by)
        fprintf(export->out, " %s=\"%s\"", *name, labels_get(profile_labels(profile, row->labels), *name));
    fprintf(export->out, "%s%s\n", row->function ? " " : "", row->function ?: "");
}

static void write_section(const Export *export, const ComparedRow *rows, size_t count, size_t limit, const char *what)
{
    if (count)
        fprintf(export->out, "%10s %10s %10s %10s %8s  %s\n", "BASE", "COMPARED", "CHANGE", "ERROR", "CHANGE%",
                rows->function ? "FUNCTION" : "GROUP");
    for (size_t i = 0; i < count && i < limit; i++)
        write_row(export, &rows[i]);
    describe_omitted(export, count, limit, what);
}

static void write_sections(const Export *export, const ComparedRows *rows, const char *what)
{
    size_t changed = 0, limit = export->limit;
    while (changed < rows->count && change_is_real(&rows->items[changed].change))
        changed++;
    if (changed)
        fprintf(export->out, "%zu %s%s changed:\n", changed, what, changed > 1 ? "s" : "");
    else
        fprintf(export->out, "No %s changed by more than its error.\n", what);
    write_section(export, rows->items, changed, limit == SIZE_MAX ? DEFAULT_CHANGES : limit, what);
    if (changed == rows->count)
        return;
    fputs("\nWithin noise:\n", export->out);
    write_section(export, rows->items + changed, rows->count - changed, limit == SIZE_MAX ? DEFAULT_NOISE : limit,
                  what);
}

static bool is_same_row(const ComparedRow *a, const ComparedRow *b)
{
    return a->labels == b->labels && a->function == b->function;
}

/* Whether some cause says what the functions' own costs do not. */
static bool causes_say_more(const Comparison *comparison)
{
    ARRAY_EACH(cause, &comparison->causes) {
        bool is_said = false;
        for (size_t i = 0; i < comparison->functions.count && change_is_real(&comparison->functions.items[i].change);
             i++) {
            const ComparedRow *row = &comparison->functions.items[i];
            is_said |= is_same_row(row, cause) && change_size(&row->change) / change_size(&cause->change) >= OWN_SHARE;
        }
        if (!is_said)
            return true;
    }
    return false;
}

/* A cause is not listed as noise too, whatever its own cost has done. */
static int write_with_causes(const Export *export)
{
    const Comparison *comparison = export->comparison;
    size_t count = comparison->causes.count, limit = export->limit == SIZE_MAX ? DEFAULT_CAUSES : export->limit;
    fprintf(export->out, "The change comes from %s, with %s callees:\n",
            count > 1 ? "these functions" : "this function", count > 1 ? "their" : "its");
    write_section(export, comparison->causes.items, count, limit, "function");
    fputs("\nBy their own cost:\n", export->out);

    SCOPED(array_release) ComparedRows others = {0};
    ARRAY_EACH(row, &comparison->functions) {
        bool is_cause = false;
        for (size_t i = 0; i < count && i < limit; i++)
            is_cause |= is_same_row(row, &comparison->causes.items[i]);
        if ((!is_cause || change_is_real(&row->change)) && ARRAY_PUSH(&others, *row) < 0)
            return -ENOMEM;
    }
    write_sections(export, &others, "function");
    return 0;
}

int diff_write_text(const Export *export)
{
    const Comparison *comparison = export->comparison;
    int r = describe_heading(export);
    if (r < 0)
        return r;
    if (comparison->groups.count) {
        write_sections(export, &comparison->groups, "group");
        putc('\n', export->out);
    }
    if (causes_say_more(comparison))
        return write_with_causes(export);
    if (comparison->functions.count)
        write_sections(export, &comparison->functions, "function");
    return 0;
}

static void add_columns(const Export *export, bool has_names, Table *table)
{
    static const Column after[] = {{"change_ratio", .kind = COLUMN_REAL},
                                   {"verdict", .kind = COLUMN_TEXT},
                                   {"base_samples", .kind = COLUMN_COUNT},
                                   {"compared_samples", .kind = COLUMN_COUNT}};
    static const char *const rates[] = {"base", "compared", "change", "error"};
    const char *unit = profile_string(export->profile, export->profile->unit);
    if (has_names)
        table_add_columns(table, (Column[]){{"labels", .kind = COLUMN_LABELS}, {"function", .kind = COLUMN_TEXT}}, 2);
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        Column column = {.kind = COLUMN_REAL};
        snprintf(column.name, sizeof column.name, "%s_%.*s_per_%s", rates[i], (int)label_name_length(unit), unit,
                 export->comparison->is_per_run ? "run" : "s");
        table_add_columns(table, &column, 1);
    }
    table_add_columns(table, after, COUNT_OF(after));
}

static void add_change(const Change *change, Table *table)
{
    double reals[] = {change->rates[SIDE_BASE], change->rates[SIDE_COMPARED], change_size(change), change->error,
                      change_ratio(change)};
    for (size_t i = 0; i < COUNT_OF(reals); i++)
        table_real(table, true, reals[i]);
    const char *direction = change_size(change) > 0 ? "up" : "down";
    table_text(table, change_is_real(change) ? direction : "noise");
    for (SideId side = 0; side < SIDE_COUNT; side++)
        table_number(table, true, (int64_t)change->samples[side]);
}

static void add_rows(const Export *export, const ComparedRows *rows, Table *table)
{
    SCOPED(buffer_release) Buffer labels = {0};
    for (size_t i = 0; i < rows->count && i < export->limit; i++) {
        buffer_truncate(&labels, 0);
        ARRAY_EACH(name, &export->profile->group_by)
            labels_add(&labels, *name, labels_get(profile_labels(export->profile, rows->items[i].labels), *name));
        table_labels(table, labels_in(&labels));
        table_text(table, rows->items[i].function ?: NAME_OF_TOTAL);
        add_change(&rows->items[i].change, table);
    }
    table->failed |= labels.failed;
}

int diff_write_csv(const Export *export)
{
    SCOPED(table_release) Table table = {0};
    add_columns(export, true, &table);
    add_rows(export, &export->comparison->functions, &table);
    add_rows(export, &export->comparison->groups, &table);
    table_text(&table, "");
    table_text(&table, NAME_OF_TOTAL);
    add_change(&export->comparison->total, &table);
    if (table.failed)
        return -ENOMEM;
    export_table(&table, TABLE_CSV, 0, export->out);
    return 0;
}

static int put_rows(JsonWriter *json, const Export *export, const char *key, const ComparedRows *rows)
{
    SCOPED(table_release) Table table = {0};
    add_columns(export, true, &table);
    add_rows(export, rows, &table);
    if (table.failed)
        return -ENOMEM;
    export_json_rows(json, key, &table);
    return 0;
}

static void put_side(JsonWriter *json, const char *key, const Side *side)
{
    /* Its members are no further in than those of a profile, whose lists they share. */
    static const JsonLayout layout = {"\n  ", ",\n  ", "\n  ", ": "};
    json_begin_object(json, key, &layout);
    json_put_unsigned(json, "blocks", side->slice_count);
    json_put_unsigned(json, "recordings", side->run_count);
    json_put_range(json, side->range, side->collected_ns);
    json_put_quality(json, &side->quality);
    json_end(json);
}

int diff_write_json(const Export *export)
{
    const Comparison *comparison = export->comparison;
    size_t changes = change_is_real(&comparison->total);
    ARRAY_EACH(row, &comparison->groups)
        changes += change_is_real(&row->change);
    ARRAY_EACH(row, &comparison->functions)
        changes += change_is_real(&row->change);
    changes = changes ?: comparison->causes.count;

    JsonWriter json = {.out = export->out};
    json_begin_object(&json, NULL, &json_lines);
    json_put_type(&json, export->profile);
    json_put_origin(&json, &comparison->sides[SIDE_COMPARED].quality);
    json_put_text(&json, "per", comparison->is_per_run ? "run" : "second");
    json_put_unsigned(&json, "changes", changes);
    json_put_unsigned(&json, "tested", comparison->tested);
    json_put_real(&json, "drift", comparison->drift, 4);
    put_side(&json, "base", &comparison->sides[SIDE_BASE]);
    put_side(&json, "compared", &comparison->sides[SIDE_COMPARED]);

    SCOPED(table_release) Table total = {0};
    add_columns(export, false, &total);
    add_change(&comparison->total, &total);
    if (total.failed)
        return -ENOMEM;
    export_json_begin_row(&json, "total", &total, 0);
    json_end(&json);
    if (put_rows(&json, export, "groups", &comparison->groups) < 0)
        return -ENOMEM;
    if (put_rows(&json, export, "causes", &comparison->causes) < 0)
        return -ENOMEM;
    if (put_rows(&json, export, "functions", &comparison->functions) < 0)
        return -ENOMEM;
    json_finish(&json);
    return 0;
}
