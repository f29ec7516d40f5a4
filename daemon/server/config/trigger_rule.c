#include "server/config/trigger_rule.h"

#include <stdio.h>
#include <strings.h>

#include "base/clock.h"

#define DEFAULT_DURATION_NS (30 * NS_PER_S)
#define LONGEST_DURATION_NS (10 * NS_PER_MINUTE)
#define LEAST_BYTES MIB
#define BLANKS " \t"

static const struct {
    const char *name, *sources;
} signals[SIGNAL_COUNT] = {
    [SIGNAL_CPU] = {"cpu", "cpu"},
    [SIGNAL_WAITING] = {"waiting", "cpu,offcpu"},
    [SIGNAL_PRESSURE] = {"pressure", "cpu,offcpu"},
    [SIGNAL_MEMORY_GROWTH] = {"memory-growth", "cpu,memory"},
};

const char *trigger_signal_name(TriggerSignal signal)
{
    return signals[signal].name;
}

static int parse_signal(const char *name, TriggerRule *rule, Error *error)
{
    while (rule->signal < SIGNAL_COUNT && strcasecmp(signals[rule->signal].name, name) != 0)
        rule->signal++;
    if (rule->signal == SIGNAL_COUNT)
        return error_set(error, -EINVAL, "'%.80s' is nothing to watch; choose cpu, waiting, pressure or memory-growth",
                         name);
    return sources_parse(signals[rule->signal].sources, &rule->sources, error);
}

static int parse_growth(char *text, TriggerRule *rule, Error *error)
{
    static const struct {
        const char *name;
        double seconds;
    } times[] = {{"/s", 1}, {"/min", 60}, {"/m", 60}, {"/h", 3600}};
    char *slash = strchr(text, '/');
    for (size_t i = 0; slash && i < COUNT_OF(times); i++) {
        char size[64];
        uint64_t bytes;
        snprintf(size, sizeof size, "%.*s", (int)(slash - text), text);
        if (string_equal(slash, times[i].name) && text_parse_bytes(size, &bytes) == 0 && bytes) {
            rule->threshold = (double)bytes / times[i].seconds;
            return 0;
        }
    }
    return error_set(error, -EINVAL, "'%.80s' is no rate of growth; write it like 10MiB/s or 100MiB/min", text);
}

static int parse_threshold(char *text, TriggerRule *rule, Error *error)
{
    if (rule->signal == SIGNAL_MEMORY_GROWTH)
        return parse_growth(text, rule, error);
    const char *rest = "";
    rule->threshold = text_parse_decimal(text, &rest) / 100;
    if (rule->threshold <= 0 || !string_equal(rest, "%") || (rule->signal == SIGNAL_PRESSURE && rule->threshold >= 1))
        return error_set(error, -EINVAL, "'%.80s' is no threshold; give a percentage %s, such as 50%%", text,
                         rule->signal == SIGNAL_PRESSURE ? "below 100%" : "of one CPU or thread");
    return 0;
}

static int parse_option(const char *word, TriggerRule *rule, Error *error)
{
    const char *service = string_after(word, "service="), *sources = string_after(word, "sources="),
               *duration = string_after(word, "duration=");
    if (sources)
        return sources_parse(sources, &rule->sources, error);
    if (service && *service && strlen(service) < sizeof rule->service) {
        snprintf(rule->service, sizeof rule->service, "%s", service);
        return 0;
    }
    if (!duration)
        return error_set(error, -EINVAL, "'%.80s' is none of service=NAME, sources=LIST and duration=TIME", word);
    if (duration_parse(duration, &rule->duration_ns) < 0 || rule->duration_ns < NS_PER_S ||
        rule->duration_ns > LONGEST_DURATION_NS)
        return error_set(error, -EINVAL, "'%.80s' is no duration for a trigger; give one from 1s to 10m", duration);
    return 0;
}

/* Takes out the blanks between a number and its unit. */
static void join_unit(char *threshold)
{
    char *number = threshold + strspn(threshold, BLANKS), *gap = number + strspn(number, "0123456789.");
    const char *unit = gap + strspn(gap, BLANKS);
    if (!memchr(unit, '=', strcspn(unit, BLANKS)))
        memmove(gap, unit, strlen(unit) + 1);
}

int trigger_rule_parse(const char *text, TriggerRule *ret, Error *error)
{
    AUTO(free) char *copy = strdup(text);
    if (!copy)
        return error_memory(error);
    char *above = strchr(copy, '>'), *state = NULL;
    if (above) {
        *above = '\0';
        join_unit(above + 1);
    }
    char *name = strtok_r(copy, BLANKS, &state), *extra = name ? strtok_r(NULL, BLANKS, &state) : NULL;
    char *threshold = above ? strtok_r(above + 1, BLANKS, &state) : NULL;
    if (!name || extra || !threshold)
        return error_set(error, -EINVAL, "'%.80s' is no trigger; write it like cpu > 80%% sources=cpu duration=30s",
                         text);

    *ret = (TriggerRule){.duration_ns = DEFAULT_DURATION_NS};
    int r = parse_signal(name, ret, error);
    if (r == 0)
        r = parse_threshold(threshold, ret, error);
    for (const char *word; r == 0 && (word = strtok_r(NULL, BLANKS, &state));)
        r = parse_option(word, ret, error);
    return r;
}

int parse_triggers(const char *text, void *field, Error *error)
{
    StringArray *rules = field;
    if (rules->count == TRIGGERS_MOST)
        return error_set(error, -EINVAL, "there can be at most %d triggers", TRIGGERS_MOST);
    int r = trigger_rule_parse(text, &(TriggerRule){0}, error);
    if (r < 0)
        return r;
    return strings_push(rules, text) < 0 ? error_memory(error) : 0;
}

int parse_trigger_interval(const char *text, void *field, Error *error)
{
    int64_t value;
    if (duration_parse(text, &value) < 0 || value < NS_PER_S)
        return error_set(error, -EINVAL, "'%.80s' is no interval; give 1s or more, with its unit, such as 10m", text);
    *(int64_t *)field = value;
    return 0;
}

int parse_trigger_size(const char *text, void *field, Error *error)
{
    uint64_t value;
    if (text_parse_bytes(text, &value) < 0 || value < LEAST_BYTES)
        return error_set(error, -EINVAL, "'%.80s' is no size; give 1MiB or more, with its unit, such as 256MiB", text);
    *(uint64_t *)field = value;
    return 0;
}
