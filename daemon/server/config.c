#include "server/config.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/pids.h"
#include "schema/wire.h"
#include "server/config_file.h"

#define DEFAULT_FILE PROFD_SYSCONFDIR "/profd/profd.conf"

typedef struct Setting Setting;

struct Setting {
    const char *name, *placeholder, *initial;
    int (*parse)(const char *text, void *field, Error *error);
    size_t offset;
    void (*clear)(void *field); /* makes it a list: values add up, and the first from a later place starts it anew */
    const char *help;           /* NULL keeps it out of --help and out of the file */
};

static int parse_text(const char *text, void *field, Error *error)
{
    char *copy = strdup(text);
    if (!copy)
        return error_memory(error);
    free(EXCHANGE(*(char **)field, copy));
    return 0;
}

static int parse_texts(const char *text, void *field, Error *error)
{
    return strings_push(field, text) < 0 ? error_memory(error) : 0;
}

static void clear_texts(void *field)
{
    strings_release(field);
}

static int parse_sources(const char *text, void *field, Error *error)
{
    SourceOptions *sources = field;
    sources->optional = 0;
    return sources_parse(text, &sources->wanted, error);
}

static int parse_frequency(const char *text, void *field, Error *error)
{
    uint64_t value;
    if (text_parse_number(text, 1, SOURCE_MAX_FREQUENCY_HZ, &value) < 0)
        return error_set(error, -EINVAL,
                         "'%.80s' is no frequency; give a whole number of samples a second, from 1 to %d", text,
                         SOURCE_MAX_FREQUENCY_HZ);
    *(uint32_t *)field = (uint32_t)value;
    return 0;
}

static int parse_window(const char *text, void *field, Error *error)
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

static int parse_age(const char *text, void *field, Error *error)
{
    int64_t value = 0;
    if (!is_off(text) && (duration_parse(text, &value) < 0 || value < NS_PER_HOUR))
        return error_set(error, -EINVAL, "'%.80s' is no age; give at least 1h, with its unit, such as 30d; or off",
                         text);
    *(int64_t *)field = value;
    return 0;
}

static int parse_store_size(const char *text, void *field, Error *error)
{
    uint64_t value = 0;
    if (!is_off(text) && (text_parse_bytes(text, &value) < 0 || value < RETENTION_LEAST_BYTES))
        return error_set(error, -EINVAL,
                         "'%.80s' is no size for the store; give at least %s, with its unit, such as 1GiB; or off",
                         text, text_from_bytes(RETENTION_LEAST_BYTES).text);
    *(uint64_t *)field = value;
    return 0;
}

static int parse_budget(const char *text, void *field, Error *error)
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

static int parse_unwind(const char *text, void *field, Error *error)
{
    static const char *const names[] = {
        [UNWIND_MODE_AUTO] = "auto", [UNWIND_MODE_COPY] = "copy", [UNWIND_MODE_BOTH] = "both"};
    int r = parse_choice(text, names, COUNT_OF(names), "way to unwind", error);
    if (r >= 0)
        *(UnwindMode *)field = r;
    return MINIMUM(r, 0);
}

static int parse_switch(const char *text, void *field, Error *error)
{
    static const char *const names[] = {"off", "on", "no", "yes", "false", "true"};
    int r = parse_choice(text, names, COUNT_OF(names), "way to say on or off", error);
    if (r >= 0)
        *(bool *)field = r % 2;
    return MINIMUM(r, 0);
}

static int parse_wakeup_cost(const char *text, void *field, Error *error)
{
    int64_t value;
    if (duration_parse(text, &value) < 0 || value > NS_PER_S)
        return error_set(error, -EINVAL,
                         "'%.80s' is no cost; give a duration of at most 1s, with its unit, such as 200us", text);
    *(int64_t *)field = value;
    return 0;
}

static int parse_pool_size(const char *text, void *field, Error *error)
{
    uint64_t value;
    if (text_parse_bytes(text, &value) < 0 || value < WALK_POOL_LEAST_BYTES || value > 256 * MIB || value & (value - 1))
        return error_set(error, -EINVAL,
                         "'%.80s' is no size for the pool; give a power of two from 256KiB to 256MiB, such as 8MiB",
                         text);
    *(uint64_t *)field = value;
    return 0;
}

static int parse_pids(const char *text, void *field, Error *error)
{
    return pids_parse(text, field, error);
}

static int parse_level(const char *text, void *field, Error *error)
{
    static const char *const names[] = {
        [LOG_ERR] = "error", [LOG_WARNING] = "warning", [LOG_INFO] = "info", [LOG_DEBUG] = "debug"};
    int r = parse_choice(text, names, COUNT_OF(names), "level", error);
    if (r >= 0)
        *(int *)field = r;
    return MINIMUM(r, 0);
}

static int parse_fd(const char *text, void *field, Error *error)
{
    uint64_t value;
    if (text_parse_number(text, 3, INT32_MAX, &value) < 0)
        return error_set(error, -EINVAL, "'%.80s' is no descriptor; this flag is for profctl", text);
    *(int *)field = (int)value;
    return 0;
}

#define AT(member) offsetof(Config, member)

static const Setting settings[] = {
    {"db", "DIR", "/var/lib/profd", parse_text, AT(db), NULL, "the store"},
    {"socket", "PATH", PROFD_DEFAULT_SOCKET, parse_text, AT(socket), NULL, "where profctl connects"},
    {"sources", "LIST", "cpu,wakeups,power", parse_sources, AT(sources), NULL, "what to collect; there is also offcpu"},
    {"frequency", "HZ", "19", parse_frequency, AT(sources.frequency_hz), NULL, "samples a second on each CPU"},
    {"quiet", "on|off", "off", parse_switch, AT(sources.is_quiet), NULL, "never wake an idle CPU to sample it"},
    {"window", "DURATION", "10s", parse_window, AT(window_ns), NULL, "the history's resolution"},
    {"retention", "AGE", "30d", parse_age, AT(retention.age_ns), NULL, "how long the history is kept, or off"},
    {"max-size", "SIZE", "1GiB", parse_store_size, AT(retention.bytes), NULL, "the most disk that it takes, or off"},
    {"cpu-budget", "SHARE", "1%", parse_budget, AT(cpu_budget), NULL,
     "of the machine; past it profd samples less; or off"},
    {"unwind", "HOW", "auto", parse_unwind, AT(sources.walker.mode), NULL,
     "auto; or copy, without the in-kernel walker"},
    {"unwind-pool", "SIZE", "8MiB", parse_pool_size, AT(sources.walker.pool_bytes), NULL,
     "kernel memory for the walker's tables"},
    {"pid", "PID", NULL, parse_pids, AT(pids), array_release,
     "profile only this process and its descendants; repeatable"},
    {"cgroup", "PATH", NULL, parse_texts, AT(cgroups), clear_texts, "profile only this cgroup's subtree; repeatable"},
    {"debug-dir", "DIR", "/usr/lib/debug", parse_texts, AT(debug_directories), clear_texts,
     "where debug files are; repeatable"},
    {"sysfs", "DIR", "/sys", parse_text, AT(sources.sysfs), NULL, "where the power source finds its files"},
    {"wakeup-cost", "DURATION", "200us", parse_wakeup_cost, AT(wakeup_cost_ns), NULL,
     "the CPU time that report power counts for an idle wakeup"},
    {"log-level", "LEVEL", "info", parse_level, AT(log_level), NULL, "error, warning, info or debug"},
    {"capture", "FILE", NULL, parse_text, AT(capture), NULL,
     "also write all raw input, stack bytes included, for --replay"},
    {"replay", "FILE", NULL, parse_text, AT(replay), NULL, "process a capture into the store, and exit; needs no root"},
    {"private-fd", "FD", NULL, parse_fd, AT(private_fd), NULL, NULL},
};

/* One place that settings come from. */
typedef struct Layer {
    Config *config;
    bool has_set[COUNT_OF(settings)];
} Layer;

/* Case and the choice of - or _ do not matter. */
static const Setting *find_setting(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        const char *known = settings[i].name;
        size_t same = 0;
        while (same < length && known[same] && (name[same] == '_' ? '-' : name[same] | 0x20) == known[same])
            same++;
        if (same == length && !known[same])
            return &settings[i];
    }
    return NULL;
}

static int apply(Layer *layer, const Setting *setting, const char *value, Error *error)
{
    void *field = (char *)layer->config + setting->offset;
    if (!*value)
        return error_set(error, -EINVAL, "it needs a value (%s)", setting->placeholder);
    if (!EXCHANGE(layer->has_set[setting - settings], true) && setting->clear)
        setting->clear(field);
    return setting->parse(value, field, error);
}

static int apply_line(void *context, const char *key, const char *value, Error *error)
{
    const Setting *setting = find_setting(key, strlen(key));
    if (!setting || !setting->help)
        return error_set(error, -EINVAL, "unknown key '%.80s'; the keys are the flags that profd --help lists", key);
    int r = apply(context, setting, value, error);
    return r < 0 ? error_set(error, r, "%s: %s", setting->name, error->message) : 0;
}

/* Applies the flags if there is a layer; in any case finds the config file, which stays NULL if none is to be read. */
static int read_flags(int argc, char **argv, Layer *layer, const char **file, Error *error)
{
    for (int i = 1; i < argc; i++) {
        const char *name = string_after(argv[i], "--") ?: "";
        size_t length = strcspn(name, "=");
        if (string_equal(argv[i], "--help") || string_equal(argv[i], "-h"))
            return CONFIG_HELP;
        if (string_equal(argv[i], "--version"))
            return CONFIG_VERSION;

        const Setting *setting = find_setting(name, length);
        if (!setting && (length != strlen("config") || !string_after(name, "config")))
            return error_set(error, -EINVAL, "unknown %s '%.80s'; see profd --help%s",
                             argv[i][0] == '-' ? "flag" : "argument", argv[i],
                             argv[i][0] == '-' ? "" : ", and profctl for commands");
        if (!name[length] && i + 1 == argc)
            return error_set(error, -EINVAL, "--%s needs a value; see profd --help", name);
        const char *value = name[length] ? name + length + 1 : argv[++i];

        if (!setting || setting->offset == AT(private_fd))
            *file = setting ? NULL : value;
        int r = setting && layer ? apply(layer, setting, value, error) : 0;
        if (r < 0)
            return error_set(error, r, "--%s: %s", setting->name, error->message);
    }
    return CONFIG_RUN;
}

int config_load(int argc, char **argv, Config *config, Error *error)
{
    *config = (Config){.private_fd = -1};
    const char *file = access(DEFAULT_FILE, F_OK) == 0 ? DEFAULT_FILE : NULL, *socket = getenv("PROFD_SOCKET");
    int r = read_flags(argc, argv, NULL, &file, error);
    for (size_t i = 0; i < COUNT_OF(settings) && r == 0; i++)
        if (settings[i].initial)
            r = apply(&(Layer){.config = config}, &settings[i], settings[i].initial, error);
    config->sources.optional = config->sources.wanted & ~SOURCE_BIT(SOURCE_CPU);
    if (r == 0 && socket && *socket)
        r = parse_text(socket, &config->socket, error);
    if (r == 0 && file)
        r = config_file_read(file, apply_line, &(Layer){.config = config}, error);
    return r != 0 ? r : read_flags(argc, argv, &(Layer){.config = config}, &file, error);
}

void config_release(Config *config)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        void *field = (char *)config + settings[i].offset;
        if (settings[i].clear)
            settings[i].clear(field);
        else if (settings[i].parse == parse_text)
            free(TAKE(*(char **)field));
    }
}

void config_print_help(FILE *out)
{
    fputs("Usage: profd [FLAG...]\n\n"
          "Profiles this machine continuously. Ask it with profctl.\n"
          "Each flag is also a key in the config file, as in \"frequency = 19\". Flags win.\n\n"
          "  --config FILE        the config file (" DEFAULT_FILE ")\n",
          out);
    for (const Setting *setting = settings; setting < settings + COUNT_OF(settings); setting++) {
        if (!setting->help)
            continue;
        fprintf(out, "  --%s %-*s %s", setting->name, 17 - (int)strlen(setting->name), setting->placeholder,
                setting->help);
        if (setting->initial)
            fprintf(out, " (%s)", setting->initial);
        fputc('\n', out);
    }
    fputs("  --help, --version\n", out);
}
