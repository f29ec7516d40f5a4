#include "server/config/config_values.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/pids.h"
#include "server/config/gateway_config.h"
#include "source/source.h"
#include "store/retention/retention.h"

int parse_text(const char *text, void *field, Error *error)
{
    char *copy = strdup(text);
    if (!copy)
        return error_memory(error);
    free(EXCHANGE(*(char **)field, copy));
    return 0;
}

int parse_texts(const char *text, void *field, Error *error)
{
    return strings_push(field, text) < 0 ? error_memory(error) : 0;
}

void clear_text(void *field)
{
    free(TAKE(*(char **)field));
}

void clear_texts(void *field)
{
    strings_release(field);
}

int parse_sources(const char *text, void *field, Error *error)
{
    SourceOptions *sources = field;
    sources->optional = 0;
    int r = sources_parse(text, &sources->wanted, error);
    if (r == 0 && sources->wanted & sources_with(SOURCE_USES_UPROBES))
        return error_set(error, -EINVAL,
                         "%s costs microseconds a call, so it is for recordings only; use profctl record",
                         source_name((SourceId)__builtin_ctz(sources->wanted & sources_with(SOURCE_USES_UPROBES))));
    return r;
}

int parse_frequency(const char *text, void *field, Error *error)
{
    uint64_t value;
    if (text_parse_number(text, 1, SOURCE_MAX_FREQUENCY_HZ, &value) < 0)
        return error_set(error, -EINVAL,
                         "'%.80s' is no frequency; give a whole number of samples a second, from 1 to %d", text,
                         SOURCE_MAX_FREQUENCY_HZ);
    *(uint32_t *)field = (uint32_t)value;
    return 0;
}

/* Commas part them, except between the slashes of an event such as cpu/event=1,umask=2/. */
int parse_events(const char *text, void *field, Error *error)
{
    for (const char *start = text, *end; *(start += strspn(start, ", ")); start = end) {
        bool is_inside = false;
        for (end = start; *end && (is_inside || !strchr(", ", *end)); end++)
            is_inside ^= *end == '/';
        AUTO(free) char *name = strndup(start, (size_t)(end - start));
        if (!name || strings_push(field, name) < 0)
            return error_memory(error);
    }
    return 0;
}

int parse_window(const char *text, void *field, Error *error)
{
    int64_t value;
    if (duration_parse(text, &value) < 0 || value < 100 * NS_PER_MS || value > 10 * NS_PER_MINUTE)
        return error_set(error, -EINVAL,
                         "'%.80s' is no window; give a duration with its unit, from 100ms to 10m, such as 10s", text);
    *(int64_t *)field = value;
    return 0;
}

static bool is_off(const char *text)
{
    return strcasecmp(text, "off") == 0;
}

int parse_age(const char *text, void *field, Error *error)
{
    int64_t value = 0;
    if (!is_off(text) && (duration_parse(text, &value) < 0 || value < NS_PER_HOUR))
        return error_set(error, -EINVAL, "'%.80s' is no age; give at least 1h, with its unit, such as 30d; or off",
                         text);
    *(int64_t *)field = value;
    return 0;
}

int parse_store_size(const char *text, void *field, Error *error)
{
    uint64_t value = 0;
    if (!is_off(text) && (text_parse_bytes(text, &value) < 0 || value < RETENTION_LEAST_BYTES))
        return error_set(error, -EINVAL,
                         "'%.80s' is no size for the store; give at least %s, with its unit, such as 1GiB; or off",
                         text, text_from_bytes(RETENTION_LEAST_BYTES).text);
    *(uint64_t *)field = value;
    return 0;
}

int parse_budget(const char *text, void *field, Error *error)
{
    const char *rest = "";
    double percent = is_off(text) ? 0 : text_parse_decimal(text, &rest);
    if (!is_off(text) && (!string_equal(rest, "%") || percent < 0.001 || percent > 100))
        return error_set(error, -EINVAL,
                         "'%.80s' is no budget; give a share of the machine from 0.001%% to 100%%, such as 1%%; or off",
                         text);
    *(double *)field = percent / 100;
    return 0;
}

/* The index of `text` among `names`, which may have holes. */
static int parse_choice(const char *text, const char *const *names, int count, const char *what, Error *error)
{
    const char *separator = "";
    error_format(error, 0, "'%.80s' is no %s; choose one of", text, what);
    for (int i = 0; i < count; i++) {
        if (names[i] && strcasecmp(names[i], text) == 0)
            return i;
        if (names[i])
            error_format(error, 0, "%s%s %s", error->message, EXCHANGE(separator, ","), names[i]);
    }
    return -EINVAL;
}

int parse_unwind(const char *text, void *field, Error *error)
{
    static const char *const names[] = {
        [UNWIND_MODE_AUTO] = "auto", [UNWIND_MODE_COPY] = "copy", [UNWIND_MODE_BOTH] = "both"};
    int r = parse_choice(text, names, COUNT_OF(names), "way to unwind", error);
    if (r >= 0)
        *(UnwindMode *)field = r;
    return MINIMUM(r, 0);
}

int parse_commands(const char *text, void *field, Error *error)
{
    static const char *const names[] = {[COMMANDS_NAMES] = "names", [COMMANDS_WHOLE] = "whole"};
    int r = parse_choice(text, names, COUNT_OF(names), "way to keep commands", error);
    if (r >= 0)
        *(CommandDetail *)field = r;
    return MINIMUM(r, 0);
}

int parse_command_flags(const char *text, void *field, Error *error)
{
    if (*text != '-' || !text[strspn(text, "-")] || strpbrk(text, " \t,="))
        return error_set(error, -EINVAL,
                         "'%.80s' is no flag; give one with its dashes and without a value, such as --port", text);
    return parse_texts(text, field, error);
}

int parse_switch(const char *text, void *field, Error *error)
{
    static const char *const names[] = {"off", "on", "no", "yes", "false", "true"};
    int r = parse_choice(text, names, COUNT_OF(names), "way to say on or off", error);
    if (r >= 0)
        *(bool *)field = r % 2;
    return MINIMUM(r, 0);
}

int parse_cpus(const char *text, void *field, Error *error)
{
    return cpu_choice_parse(text, field, error);
}

int parse_wakeup_cost(const char *text, void *field, Error *error)
{
    int64_t value;
    if (duration_parse(text, &value) < 0 || value > NS_PER_S)
        return error_set(error, -EINVAL,
                         "'%.80s' is no cost; give a duration of at most 1s, with its unit, such as 200us", text);
    *(int64_t *)field = value;
    return 0;
}

int parse_pool_size(const char *text, void *field, Error *error)
{
    uint64_t value;
    if (text_parse_bytes(text, &value) < 0 || value < WALK_POOL_LEAST_BYTES || value > 256 * MIB || value & (value - 1))
        return error_set(error, -EINVAL,
                         "'%.80s' is no size for the pool; give a power of two from 256KiB to 256MiB, such as 8MiB",
                         text);
    *(uint64_t *)field = value;
    return 0;
}

int parse_pids(const char *text, void *field, Error *error)
{
    return pids_parse(text, field, error);
}

int parse_level(const char *text, void *field, Error *error)
{
    static const char *const names[] = {
        [LOG_ERR] = "error", [LOG_WARNING] = "warning", [LOG_INFO] = "info", [LOG_DEBUG] = "debug"};
    int r = parse_choice(text, names, COUNT_OF(names), "level", error);
    if (r >= 0)
        *(int *)field = r;
    return MINIMUM(r, 0);
}

int parse_fd(const char *text, void *field, Error *error)
{
    uint64_t value;
    if (text_parse_number(text, 3, INT32_MAX, &value) < 0)
        return error_set(error, -EINVAL, "'%.80s' is no descriptor; this flag is for profctl", text);
    *(int *)field = (int)value;
    return 0;
}

int parse_address(const char *text, void *field, Error *error)
{
    clear_text(field);
    if (is_off(text))
        return 0;
    int r = http_check_address(text, error);
    if (r < 0)
        return r;
    return parse_text(text, field, error);
}

int parse_url(const char *text, void *field, Error *error)
{
    clear_text(field);
    if (is_off(text))
        return 0;
    int r = push_check_url(text, error);
    if (r < 0)
        return r;
    return parse_text(text, field, error);
}

/* Like DEBUGINFOD_URLS, a value may have several. */
int parse_servers(const char *text, void *field, Error *error)
{
    SCOPED(buffer_release) Buffer copy = {0};
    buffer_printf(&copy, "%s", is_off(text) ? "" : text);
    int r = copy.failed ? error_memory(error) : 0;
    char *state, *url = r == 0 && copy.size ? strtok_r((char *)copy.bytes, " \t\n", &state) : NULL;
    for (; url && r == 0; url = strtok_r(NULL, " \t\n", &state)) {
        const char *host = string_after(url, "http://") ?: string_after(url, "https://");
        if (!host || !*host)
            return error_set(error, -EINVAL, "a server's URL starts with http:// or https://, and its host");
        r = parse_texts(url, field, error);
    }
    return r;
}

int parse_protocol(const char *text, void *field, Error *error)
{
    static const char *const names[] = {"pyroscope", "otlp"};
    int r = parse_choice(text, names, COUNT_OF(names), "protocol", error);
    return r < 0 ? r : parse_text(names[r], field, error);
}

int parse_headers(const char *text, void *field, Error *error)
{
    int r = push_check_header(text, error);
    if (r < 0)
        return r;
    return parse_texts(text, field, error);
}

int parse_labels(const char *text, void *field, Error *error)
{
    int r = push_check_label(text, error);
    if (r < 0)
        return r;
    return parse_texts(text, field, error);
}

int parse_interval(const char *text, void *field, Error *error)
{
    int64_t value;
    if (duration_parse(text, &value) < 0 || value < 100 * NS_PER_MS || value > 30 * NS_PER_MINUTE)
        return error_set(error, -EINVAL,
                         "'%.80s' is no interval; give a duration with its unit, from 100ms to 30m, such as 30s", text);
    *(int64_t *)field = value;
    return 0;
}

int parse_push_age(const char *text, void *field, Error *error)
{
    int64_t value;
    if (duration_parse(text, &value) < 0 || value < NS_PER_S)
        return error_set(error, -EINVAL, "'%.80s' is no age; give at least 1s, with its unit, such as 55m", text);
    *(int64_t *)field = value;
    return 0;
}

int parse_request_size(const char *text, void *field, Error *error)
{
    uint64_t value;
    if (text_parse_bytes(text, &value) < 0 || value < KIB || value > 16 * MIB)
        return error_set(error, -EINVAL, "'%.80s' is no size for a request; give 1KiB to 16MiB, with its unit", text);
    *(uint64_t *)field = value;
    return 0;
}
