#include "client/selection.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/when.h"

/* On either side of a time. */
#define AROUND_NS (5 * NS_PER_MINUTE)

void chosen_samples_release(ChosenSamples *chosen)
{
    buffer_release(&chosen->selector);
}

/* As a part of a regular expression, inside a selector's quotes. */
static void append_literal(Buffer *out, const char *text, bool is_pattern)
{
    for (const char *at = text; *at; at++) {
        if (is_pattern && ispunct((unsigned char)*at))
            buffer_printf(out, "\\\\");
        buffer_printf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    }
}

/* As for systemctl, a unit's name without a type is a service's. */
static const char *missing_unit_type(const char *name)
{
    bool has_type = string_ends_with(name, ".service") || string_ends_with(name, ".scope");
    return has_type ? "" : ".service";
}

static void append_matcher(Buffer *out, const char *label, const Words *values)
{
    if (!values->count)
        return;
    bool is_pattern = values->count > 1;
    buffer_printf(out, "%s%s%s\"", out->size ? "," : "", label, is_pattern ? "=~" : "=");
    ARRAY_EACH(value, values) {
        buffer_printf(out, "%s", value == values->items ? "" : "|");
        append_literal(out, *value, is_pattern);
        append_literal(out, string_equal(label, "unit") ? missing_unit_type(*value) : "", is_pattern);
    }
    buffer_printf(out, "\"");
}

static int make_selector(const Arguments *arguments, const char *given, Buffer *out, Error *error)
{
    ARRAY_EACH(pid, &arguments->pids)
        if (text_parse_number(*pid, 1, UINT32_MAX, &(uint64_t){0}) < 0)
            return error_set(error, -EINVAL, "--pid: '%.80s' is no process id; give a number", *pid);
    SCOPED(buffer_release) Buffer matchers = {0};
    append_matcher(&matchers, "service_name", &arguments->services);
    append_matcher(&matchers, "unit", &arguments->units);
    append_matcher(&matchers, "pid", &arguments->pids);

    /* They go first between the braces, since a selector may end with a comma. */
    size_t type_length = strcspn(given, "{");
    const char *rest = given[type_length] ? given + type_length + 1 : "}";
    if (matchers.size)
        buffer_printf(out, "%.*s{%s%s%s", (int)type_length, given, buffer_text(&matchers),
                      rest[strspn(rest, " ")] == '}' ? "" : ",", rest);
    else
        buffer_printf(out, "%s", given);
    return out->failed || matchers.failed ? error_memory(error) : 0;
}

static int read_range(const Arguments *arguments, const char *around, int64_t now_ns, Profd__Selection *selection,
                      Error *error)
{
    if (!around)
        return when_parse_range(arguments->since, arguments->until, now_ns, &selection->since_ns, &selection->until_ns,
                                error);
    if (arguments->since || arguments->until)
        return error_set(error, -EINVAL,
                         "a time to look around stands for both --since and --until; give one or the other");
    int64_t time_ns;
    int r = when_parse(arguments->around ? "--around" : "TIME", around, now_ns, &time_ns, error);
    if (r < 0)
        return r;
    selection->since_ns = MAXIMUM(time_ns - AROUND_NS, 1);
    selection->until_ns = time_ns + AROUND_NS;
    return 0;
}

int chosen_samples_read(const Arguments *arguments, const char *selector, const char *around, ChosenSamples *chosen,
                        Error *error)
{
    *chosen = (ChosenSamples){.selection = PROFD__SELECTION__INIT};
    int64_t now_ns = clock_wall_ns();
    int r = make_selector(arguments, selector, &chosen->selector, error);
    if (r < 0)
        return r;
    chosen->selection.selector = (char *)buffer_text(&chosen->selector);
    r = read_range(arguments, around ?: arguments->around, now_ns, &chosen->selection, error);
    chosen->utc_offset_s = local_utc_offset_s(chosen->selection.until_ns ?: now_ns);
    return r;
}
