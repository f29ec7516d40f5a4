#include "export/function_view.h"

#include "export/describe.h"
#include "export/json_members.h"

#define DEFAULT_ROWS 10
#define VALUE_WIDTH 10

static void append_cost(const Export *export, Cost cost, uint64_t of, Buffer *out)
{
    buffer_printf(out, "%*s %6.1f%%", VALUE_WIDTH, describe_value(export->profile, cost.value).text,
                  100 * share_of(cost.value, of));
}

static void append_calls(const Export *export, const FunctionView *view, const ViewRows *rows, const char *heading,
                         Buffer *out)
{
    size_t limit = export->flags->limit ?: DEFAULT_ROWS;
    if (rows->count)
        buffer_printf(out, "\n%*s %7s  %s\n", VALUE_WIDTH, "TOTAL", "SHARE", heading);
    for (size_t i = 0; i < rows->count && i < limit; i++) {
        append_cost(export, rows->items[i].total, view->function.total.value, out);
        buffer_printf(out, "  %s\n", function_view_name(view, &rows->items[i]));
    }
    if (rows->count > limit)
        buffer_printf(out, "... and %zu more (--limit shows more)\n", rows->count - limit);
}

static int append_lines(const Export *export, const FunctionView *view, IdArray *line_ends, Buffer *out)
{
    if (view->lines.count)
        buffer_printf(out, "\n%*s %7s %*s  LINE\n", VALUE_WIDTH, "TOTAL", "SHARE", VALUE_WIDTH, "SELF");
    ARRAY_EACH(row, &view->lines) {
        append_cost(export, row->total, view->function.total.value, out);
        buffer_printf(out, " %*s  %s:%u", VALUE_WIDTH, describe_value(export->profile, row->self.value).text,
                      path_base(function_view_name(view, row)), row->line);
        if (ARRAY_PUSH(line_ends, (uint32_t)out->size) < 0)
            return -ENOMEM;
        buffer_printf(out, "\n");
    }
    return 0;
}

int function_view_write_text(const Export *export, const FunctionView *view, IdArray *line_ends)
{
    const Profile *profile = export->profile;
    SCOPED(buffer_release) Buffer text = {0};
    describe_profile(export, &text);
    buffer_printf(&text, "\n");
    describe_sides(export, &text);
    buffer_printf(&text, "\n");
    if (view->is_found) {
        const ViewRow *function = &view->function;
        uint64_t all = profile_total(profile);
        buffer_printf(&text, "\n%s has %s with its callees (%.1f%%), and %s by itself (%.1f%%)\n",
                      function_view_name(view, function), describe_value(profile, function->total.value).text,
                      100 * share_of(function->total.value, all), describe_value(profile, function->self.value).text,
                      100 * share_of(function->self.value, all));
    }
    append_calls(export, view, &view->callers, "CALLER", &text);
    append_calls(export, view, &view->callees, "CALLEE", &text);
    if (append_lines(export, view, line_ends, &text) < 0 || text.failed)
        return -ENOMEM;
    fputs(buffer_text(&text), export->out);
    return 0;
}

static void put_rows(JsonWriter *json, const Export *export, const FunctionView *view, const char *key,
                     const ViewRows *rows)
{
    bool are_lines = rows == &view->lines;
    json_begin_array(json, key, &json_inner_lines);
    for (size_t i = 0; i < rows->count && (are_lines || i < (export->flags->limit ?: SIZE_MAX)); i++) {
        const ViewRow *row = &rows->items[i];
        json_begin_object(json, NULL, &json_one_line);
        json_put_text(json, are_lines ? "source" : "function", function_view_name(view, row));
        if (are_lines) {
            json_put_unsigned(json, "line", row->line);
            json_put_value(json, export->profile, "self", row->self.value);
        }
        json_put_value(json, export->profile, "total", row->total.value);
        json_put_unsigned(json, "total_samples", row->total.samples);
        json_end(json);
    }
    json_end(json);
}

int function_view_write_json(const Export *export, const FunctionView *view)
{
    const Profile *profile = export->profile;
    JsonWriter json = {.out = export->out};
    json_begin_object(&json, NULL, &json_lines);
    json_put_type(&json, profile);
    json_put_range(&json, profile_known_range(profile), profile->is_untimed ? 0 : profile->collected_ns);
    json_put_value(&json, profile, "total", profile_total(profile));
    json_put_quality(&json, &profile->quality);
    json_begin_object(&json, "function", &json_one_line);
    json_put_text(&json, "function", view->is_found ? function_view_name(view, &view->function) : "");
    json_put_value(&json, profile, "self", view->function.self.value);
    json_put_value(&json, profile, "total", view->function.total.value);
    json_end(&json);
    put_rows(&json, export, view, "callers", &view->callers);
    put_rows(&json, export, view, "callees", &view->callees);
    put_rows(&json, export, view, "lines", &view->lines);
    json_finish(&json);
    return 0;
}
