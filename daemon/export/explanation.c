#include "export/explanation.h"

#include <math.h>

#include "base/clock.h"
#include "export/describe.h"
#include "export/json_members.h"
#include "export/text_columns.h"

/* The charts stand below each other, unless a headline is longer than this. */
#define HEADLINE_MOST_COLUMNS 90

static void write_chart(const ExplainedIncident *incident, FILE *out)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    size_t highest = COUNT_OF(bars) - 1;
    double most = 0;
    for (size_t i = 0; i < incident->bar_count; i++)
        most = fmax(most, incident->bars[i]);
    for (size_t i = 0; i < incident->bar_count; i++) {
        double height = most > 0 ? incident->bars[i] / most : 0;
        fputs(incident->bars[i] < 0 ? " " : bars[lround(height * (double)highest)], out);
    }
}

static bool are_all_on_first_day(const Explanation *explanation, int32_t utc_offset_s)
{
    ShortText first = date_format(explanation->range.start_ns, utc_offset_s);
    ARRAY_EACH(incident, &explanation->incidents)
        if (strncmp(first.text, date_format(incident->range.start_ns, utc_offset_s).text, strlen("2026-12-25")) != 0)
            return false;
    return true;
}

static void write_incidents(const Explanation *explanation, int32_t utc_offset_s, FILE *out)
{
    size_t width = 0, skipped = are_all_on_first_day(explanation, utc_offset_s) ? strlen("2026-12-25 ") : 0;
    ARRAY_EACH(incident, &explanation->incidents)
        width = MAXIMUM(width, MINIMUM(text_columns(buffer_text(&incident->headline)), HEADLINE_MOST_COLUMNS));
    ARRAY_EACH(incident, &explanation->incidents) {
        ShortText date = date_format(incident->range.start_ns, utc_offset_s);
        const char *headline = buffer_text(&incident->headline);
        int indent = (int)strlen(date.text + skipped) + 2;
        fprintf(out, "\n%s  %s%*s  ", date.text + skipped, headline,
                (int)(width - MINIMUM(text_columns(headline), width)), "");
        write_chart(incident, out);
        ARRAY_EACH(line, &incident->details)
            fprintf(out, "\n%*s%s", indent, "", *line);
        fprintf(out, "\n%*s%s\n", indent, "", buffer_text(&incident->next));
    }
}

static int write_text(const Explanation *explanation, int32_t utc_offset_s, FILE *out)
{
    SCOPED(buffer_release) Buffer heading = {0};
    size_t count = explanation->incidents.count;
    if (count)
        buffer_printf(&heading, "%zu finding%s", count, count > 1 ? "s" : "");
    else
        buffer_printf(&heading, explanation->is_judged ? "Nothing was unusual" : "Nothing could be judged");
    describe_range(explanation->range, utc_offset_s, &heading);
    if (explanation->collected_ns && (explanation->quality.gaps.count || quality_lost(&explanation->quality))) {
        buffer_printf(&heading, "\n");
        quality_describe_missing(&explanation->quality, &heading);
    }
    fprintf(out, "%s\n", buffer_text(&heading));
    write_incidents(explanation, utc_offset_s, out);
    return heading.failed ? -ENOMEM : 0;
}

static void append_summary(const ExplainedIncident *incident, Buffer *out)
{
    buffer_printf(out, "%s", buffer_text(&incident->headline));
    ARRAY_EACH(line, &incident->details)
        buffer_printf(out, "; %s", *line);
}

static void fill_table(const Explanation *explanation, Table *table)
{
    static const Column columns[] = {{"kind", .kind = COLUMN_TEXT},     {LABEL_SERVICE, .kind = COLUMN_TEXT},
                                     {"function", .kind = COLUMN_TEXT}, {"start", .kind = COLUMN_TIME},
                                     {"end", .kind = COLUMN_TIME},      {"summary", .kind = COLUMN_TEXT},
                                     {"next", .kind = COLUMN_TEXT},     {"loss", .kind = COLUMN_DURATION},
                                     {"selector", .kind = COLUMN_TEXT}, {"recording", .kind = COLUMN_TEXT}};
    SCOPED(buffer_release) Buffer summary = {0};
    table_add_columns(table, columns, COUNT_OF(columns));
    ARRAY_EACH(incident, &explanation->incidents) {
        buffer_truncate(&summary, 0);
        append_summary(incident, &summary);
        table_text(table, incident->kind);
        table_text(table, buffer_text(&incident->service));
        table_text(table, buffer_text(&incident->function));
        table_number(table, true, incident->range.start_ns);
        table_number(table, true, incident->range.end_ns);
        table_text(table, buffer_text(&summary));
        table_text(table, buffer_text(&incident->next));
        table_number(table, true, (int64_t)fmin(fmax(incident->loss_s, 0) * NS_PER_S, 1e18));
        table_text(table, buffer_text(&incident->selector));
        table_text(table, buffer_text(&incident->recording));
    }
    table->failed |= summary.failed;
}

static void put_incident(JsonWriter *json, const ExplainedIncident *incident)
{
    json_put_text(json, "headline", buffer_text(&incident->headline));
    json_begin_array(json, "details", &json_one_line);
    ARRAY_EACH(line, &incident->details)
        json_put_text(json, NULL, *line);
    json_end(json);
    json_begin_array(json, "chart", &json_one_line);
    for (size_t i = 0; i < incident->bar_count; i++)
        json_put_real(json, NULL, incident->bars[i] < 0 ? NAN : incident->bars[i], 4);
    json_end(json);
}

static void write_json(const Explanation *explanation, const Table *table, FILE *out)
{
    JsonWriter json = {.out = out};
    Report report = {
        .range = explanation->range, .collected_ns = explanation->collected_ns, .quality = explanation->quality};
    export_json_begin_report(&json, &report);
    json_start_value(&json, "judged");
    fputs(explanation->is_judged ? "true" : "false", out);
    json_begin_array(&json, "findings", &json_inner_lines);
    for (size_t row = 0; row < explanation->incidents.count; row++) {
        export_json_begin_row(&json, NULL, table, row);
        put_incident(&json, &explanation->incidents.items[row]);
        json_end(&json);
    }
    json_end(&json);
    json_finish(&json);
}

int export_explanation(const Explanation *explanation, TableFormat format, int32_t utc_offset_s, FILE *out)
{
    if (format == TABLE_TEXT)
        return write_text(explanation, utc_offset_s, out);
    SCOPED(table_release) Table table = {0};
    fill_table(explanation, &table);
    if (table.failed)
        return -ENOMEM;
    if (format == TABLE_JSON)
        write_json(explanation, &table, out);
    else
        export_table(&table, format, utc_offset_s, out);
    return 0;
}
