#include "export/json_writer.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>

const JsonLayout json_compact = {"", ",", "", ":"};
const JsonLayout json_one_line = {"", ", ", "", ": "};
const JsonLayout json_lines = {"\n  ", ",\n  ", "\n", ": "};
const JsonLayout json_inner_lines = {"\n    ", ",\n    ", "\n  ", ": "};
const JsonLayout json_bare_lines = {"\n", ",\n", "", ":"};

static void write_string(FILE *out, const char *text)
{
    putc('"', out);
    for (;;) {
        size_t plain = strcspn(text, "\"\\<\n");
        fwrite(text, 1, plain, out);
        char special = text[plain];
        if (!special)
            break;
        if (special == '"' || special == '\\')
            fprintf(out, "\\%c", special);
        else
            fprintf(out, "\\u%04x", special);
        text += plain + 1;
    }
    putc('"', out);
}

void json_break_line(JsonWriter *json)
{
    json->breaks_line = true;
}

static void write_line_break(JsonWriter *json)
{
    if (json->breaks_line)
        putc('\n', json->out);
    json->breaks_line = false;
}

void json_start_value(JsonWriter *json, const char *key)
{
    if (!json->depth) {
        assert(!key);
        return;
    }

    JsonContainer *container = &json->open[json->depth - 1];
    assert((key != NULL) == (container->closer == '}'));
    const char *space = container->has_items ? container->layout->between : container->layout->before_first;
    fputs(space, json->out);
    container->has_items = true;
    write_line_break(json);
    if (key) {
        write_string(json->out, key);
        fputs(container->layout->colon, json->out);
    }
}

static void begin(JsonWriter *json, const char *key, const JsonLayout *layout, const char brackets[2])
{
    assert(json->depth < JSON_MAX_DEPTH);

    json_start_value(json, key);
    putc(brackets[0], json->out);
    json->open[json->depth++] = (JsonContainer){layout, .closer = brackets[1]};
}

void json_begin_object(JsonWriter *json, const char *key, const JsonLayout *layout)
{
    begin(json, key, layout, "{}");
}

void json_begin_array(JsonWriter *json, const char *key, const JsonLayout *layout)
{
    begin(json, key, layout, "[]");
}

void json_end(JsonWriter *json)
{
    assert(json->depth > 0);

    const JsonContainer *container = &json->open[--json->depth];
    if (container->has_items)
        fputs(container->layout->after_last, json->out);
    write_line_break(json);
    putc(container->closer, json->out);
}

void json_finish(JsonWriter *json)
{
    assert(json->depth == 1);

    json_end(json);
    putc('\n', json->out);
}

void json_put_text(JsonWriter *json, const char *key, const char *text)
{
    json_start_value(json, key);
    write_string(json->out, text);
}

void json_put_signed(JsonWriter *json, const char *key, int64_t number)
{
    json_start_value(json, key);
    fprintf(json->out, "%" PRId64, number);
}

void json_put_unsigned(JsonWriter *json, const char *key, uint64_t number)
{
    json_start_value(json, key);
    fprintf(json->out, "%" PRIu64, number);
}

void json_put_null(JsonWriter *json, const char *key)
{
    json_start_value(json, key);
    fputs("null", json->out);
}

void json_put_real(JsonWriter *json, const char *key, double number, int digits)
{
    if (!isfinite(number))
        return json_put_null(json, key);
    json_start_value(json, key);
    fprintf(json->out, "%.*g", digits, number);
}
