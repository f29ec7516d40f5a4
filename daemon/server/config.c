#include "server/config.h"

#include "base/paths.h"
#include "schema/wire.h"
#include "server/config_file.h"
#include "server/config_values.h"

typedef struct Setting Setting;

struct Setting {
    const char *name, *placeholder, *initial;
    ParseValue *parse;
    size_t offset;
    void (*clear)(void *field); /* or NULL. A list's values add up, and the first from a later place starts it anew */
    const char *help;           /* NULL keeps it out of --help and out of the file */
};

#define AT(member) offsetof(Config, member)

static const Setting settings[] = {
    {"db", "DIR", "/var/lib/profd", parse_text, AT(db), NULL, "the store"},
    {"socket", "PATH", PROFD_DEFAULT_SOCKET, parse_text, AT(socket), NULL, "where profctl connects"},
    {"sources", "LIST", "cpu,wakeups,power,gpu", parse_sources, AT(sources), NULL,
     "what to collect; there are also offcpu, pmu and ibs"},
    {"frequency", "HZ", "19", parse_frequency, AT(sources.frequency_hz), NULL, "samples a second on each CPU"},
    {"event", "NAME", NULL, parse_events, AT(sources.events), clear_texts,
     "a CPU event to sample, which turns pmu on; repeatable"},
    {"gpu-frequency", "HZ", "1", parse_gpu_frequency, AT(sources.gpu_frequency_hz), NULL, "polls of the GPUs a second"},
    {"gpu-counter", "NAME", NULL, parse_gpu_counters, AT(sources.gpu_counters), clear_texts,
     "a raw GPU counter to keep, or all; repeatable"},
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
    {"debuginfod", "URL", NULL, parse_servers, AT(debuginfod), clear_texts,
     "a server to ask for debug files; repeatable"},
    {"sysfs", "DIR", "/sys", parse_text, AT(sources.sysfs), NULL, "where sensors, GPUs and PMUs are found"},
    {"wakeup-cost", "DURATION", "200us", parse_wakeup_cost, AT(wakeup_cost_ns), NULL,
     "the CPU time that report power counts for an idle wakeup"},
    {"http", "ADDR:PORT", NULL, parse_address, AT(http.address), clear_text,
     "serve dashboards, /metrics and the web page here"},
    {"http-token-file", "FILE", NULL, parse_text, AT(http.token_file), NULL, "holds the token that each request needs"},
    {"http-auth", "on|off", "on", parse_switch, AT(http.needs_token), NULL, "off lets anyone who can connect read"},
    {"http-host", "NAME", NULL, parse_texts, AT(http.hosts), clear_texts,
     "a name that clients know this machine by; repeatable"},
    {"http-cert", "FILE", NULL, parse_text, AT(http.certificate_file), NULL, "a certificate, for HTTPS"},
    {"http-key", "FILE", NULL, parse_text, AT(http.key_file), NULL, "its key"},
    {"push", "URL", NULL, parse_url, AT(push.url), clear_text, "send the history to Pyroscope or an OTLP receiver"},
    {"push-protocol", "NAME", NULL, parse_protocol, AT(push.protocol), clear_text, "pyroscope or otlp (by the URL)"},
    {"push-tenant", "ID", NULL, parse_text, AT(push.tenant), NULL, "for the header X-Scope-OrgID"},
    {"push-header", "NAME:VALUE", NULL, parse_headers, AT(push.headers), clear_texts, "a header to send; repeatable"},
    {"push-header-file", "FILE", NULL, parse_text, AT(push.header_file), NULL,
     "more headers, one on each line, for secrets"},
    {"push-label", "NAME=VALUE", NULL, parse_labels, AT(push.labels), clear_texts,
     "a label to add, beside host; repeatable"},
    {"push-by", "LABEL,...", "comm,container,pod_uid", parse_text, AT(push.by), NULL, "those kept beside service_name"},
    {"push-select", "SELECTOR", NULL, parse_text, AT(push.selector), NULL, "send only these types and samples"},
    {"push-interval", "DURATION", "30s", parse_interval, AT(push.interval_ns), NULL, "the time between requests"},
    {"push-max-age", "AGE", NULL, parse_push_age, AT(push.max_age_ns), NULL, "send nothing older (55m; for OTLP 1d)"},
    {"push-max-size", "SIZE", "1MiB", parse_request_size, AT(push.max_bytes), NULL, "of a request, before compression"},
    {"push-ca", "FILE", NULL, parse_text, AT(push.authority_file), NULL,
     "certificates to trust, in place of the system's"},
    {"push-cert", "FILE", NULL, parse_text, AT(push.certificate_file), NULL, "a certificate to show the receiver"},
    {"push-key", "FILE", NULL, parse_text, AT(push.key_file), NULL, "its key"},
    {"push-proxy", "URL", NULL, parse_text, AT(push.proxy), NULL, "a proxy to go through"},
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
    const char *file = access(installed_config_file, F_OK) == 0 ? installed_config_file : NULL;
    const char *socket = getenv("PROFD_SOCKET");
    int r = read_flags(argc, argv, NULL, &file, error);
    for (size_t i = 0; i < COUNT_OF(settings) && r == 0; i++)
        if (settings[i].initial)
            r = apply(&(Layer){.config = config}, &settings[i], settings[i].initial, error);
    config->sources.optional = config->sources.wanted & ~SOURCE_BIT(SOURCE_CPU);
    if (r == 0 && socket && *socket)
        r = parse_text(socket, &config->socket, error);
    if (r == 0 && file)
        r = config_file_read(file, apply_line, &(Layer){.config = config}, error);
    if (r == 0)
        r = read_flags(argc, argv, &(Layer){.config = config}, &file, error);
    config->sources.wanted |= config->sources.events.count ? SOURCE_BIT(SOURCE_PMU) : 0;
    return r ?: gateway_config_check(&config->http, &config->push, error);
}

void config_release(Config *config)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        void *field = (char *)config + settings[i].offset;
        if (settings[i].clear)
            settings[i].clear(field);
        else if (settings[i].parse == parse_text)
            clear_text(field);
    }
}

void config_print_help(FILE *out)
{
    fprintf(out,
            "Usage: profd [FLAG...]\n\n"
            "Profiles this machine continuously. Ask it with profctl.\n"
            "Each flag is also a key in the config file, as in \"frequency = 19\". Flags win.\n\n"
            "  --config FILE             the config file (%s)\n",
            installed_config_file);
    for (const Setting *setting = settings; setting < settings + COUNT_OF(settings); setting++) {
        if (!setting->help)
            continue;
        fprintf(out, "  --%s %-*s %s", setting->name, 22 - (int)strlen(setting->name), setting->placeholder,
                setting->help);
        if (setting->initial)
            fprintf(out, " (%s)", setting->initial);
        fputc('\n', out);
    }
    fputs("  --help, --version\n", out);
}
