#include "export/prometheus.h"

#include <inttypes.h>

#include "base/clock.h"

/* Prometheus does not look further back than five minutes. */
#define STAMPED_MOST_WINDOW_NS NS_PER_MINUTE

#define NANO 1e-9

typedef struct Metric {
    const char *name, *help; /* without a help, it goes on with the metric before it */
    const char *label, *value;
    double scale;
} Metric;

typedef struct MetricsWriter {
    FILE *out;
    int64_t stamp_ms; /* or 0 */
} MetricsWriter;

/* A name that ends in _total is a counter's. */
static void write_head(const MetricsWriter *writer, const char *name, const char *help)
{
    if (help)
        fprintf(writer->out, "# HELP profd_%s %s\n# TYPE profd_%s %s\n", name, help, name,
                string_ends_with(name, "_total") ? "counter" : "gauge");
}

static void write_sample(const MetricsWriter *writer, const char *name, Labels labels, double value)
{
    fprintf(writer->out, "profd_%s", name);
    LABELS_EACH(label, labels) {
        fprintf(writer->out, "%c%s=\"", label == labels.bytes ? '{' : ',', label);
        for (const char *at = label_value(label); *at; at++)
            fprintf(writer->out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
        putc('"', writer->out);
    }
    fprintf(writer->out, "%s %.15g", labels.size ? "}" : "", value);
    if (writer->stamp_ms)
        fprintf(writer->out, " %" PRId64, writer->stamp_ms);
    putc('\n', writer->out);
}

/* With the metric's own label, and one more unless its value is empty. */
static void write_value(const MetricsWriter *writer, const Metric *metric, const char *label, const char *text,
                        double value)
{
    SCOPED(buffer_release) Buffer labels = {0};
    labels_add(&labels, label, text);
    labels_add(&labels, metric->label, metric->value ?: "");
    if (!labels.failed)
        write_sample(writer, metric->name, labels_in(&labels), value * (metric->scale ?: 1));
}

/* Zeros are written too, since a rate cannot show the rise with which a series begins. */
static void write_reasons(const MetricsWriter *writer, const Totals *totals)
{
    Metric metric = {"wait_reason_seconds_total", "Time that threads spent off the CPU, by why.", LABEL_REASON,
                     .scale = NANO};
    write_head(writer, metric.name, metric.help);
    for (WaitReason reason = 0; reason < REASON_COUNT; reason++) {
        metric.value = wait_reason_name(reason);
        MAP_EACH(const ServiceTotals, service, &totals->services)
            write_value(writer, &metric, LABEL_SERVICE, service->name, (double)service->waiting_ns[reason]);
    }
}

static void write_services(const MetricsWriter *writer, const Totals *totals)
{
    static const struct {
        SourceSet sources;
        Metric metric;
    } rows[TOTAL_COUNT] = {
        {SOURCE_BIT(SOURCE_CPU), {"cpu_seconds_total", "CPU time, from samples.", .scale = NANO}},
        {SOURCE_BIT(SOURCE_WAKEUPS) | SOURCE_BIT(SOURCE_OFFCPU),
         {"wait_seconds_total", "Time that threads spent off the CPU.", "state", "blocked", NANO}},
        {SOURCE_BIT(SOURCE_WAKEUPS) | SOURCE_BIT(SOURCE_OFFCPU),
         {"wait_seconds_total", NULL, "state", "runnable", NANO}},
        {SOURCE_BIT(SOURCE_PROCESSES), {"process_starts_total", "Processes and programs that began.", .scale = 1}},
        {SOURCE_BIT(SOURCE_PROCESSES),
         {"service_events_total", "Starts that were a restart or a new build.", LABEL_EVENT, EVENT_OF_RESTART, 1}},
        {SOURCE_BIT(SOURCE_PROCESSES), {"service_events_total", NULL, LABEL_EVENT, EVENT_OF_DEPLOY, 1}},
        {SOURCE_BIT(SOURCE_PROCESSES), {"process_exits_total", "Processes that ended.", "result", "success", 1}},
        {SOURCE_BIT(SOURCE_PROCESSES), {"process_exits_total", NULL, "result", "failure", 1}},
        {SOURCE_BIT(SOURCE_PROCESSES), {"process_exits_total", NULL, "result", EXIT_OOM, 1}},
        {SOURCE_BIT(SOURCE_WAKEUPS), {"idle_wakeups_total", "Wakeups that took a CPU out of idle.", .scale = 1}},
        {SOURCE_BIT(SOURCE_WAKEUPS), {"wakeups_total", "Wakeups of threads.", LABEL_CAUSE, "timer", 1}},
        {SOURCE_BIT(SOURCE_WAKEUPS), {"wakeups_total", NULL, LABEL_CAUSE, "irq", 1}},
        {SOURCE_BIT(SOURCE_WAKEUPS), {"wakeups_total", NULL, LABEL_CAUSE, "softirq", 1}},
        {SOURCE_BIT(SOURCE_WAKEUPS), {"wakeups_total", NULL, LABEL_CAUSE, "task", 1}},
    };
    for (Total total = 0; total < TOTAL_COUNT; total++) {
        if (!(totals->sources & rows[total].sources))
            continue;
        write_head(writer, rows[total].metric.name, rows[total].metric.help);
        MAP_EACH(const ServiceTotals, service, &totals->services)
            write_value(writer, &rows[total].metric, LABEL_SERVICE, service->name, (double)service->values[total]);
    }
    if (sources_have(totals->sources, SOURCE_OFFCPU))
        write_reasons(writer, totals);
    const Metric collected = {"collected_seconds_total", "Time in which a source was collecting.", .scale = NANO};
    write_head(writer, collected.name, collected.help);
    SOURCES_EACH(source, totals->sources & sources_with(SOURCE_IS_CHOICE))
        write_value(writer, &collected, "source", source_name(source), (double)totals->collected_ns[source]);
}

static const char *unit_in_name(const char *unit)
{
    if (string_equal(unit, UNIT_RATE))
        return "per_second";
    if (string_equal(unit, UNIT_BYTE_RATE))
        return "bytes_per_second";
    return unit;
}

/* All the lines of a name have to stand together. */
static void write_counters(const MetricsWriter *writer, const CounterSet *set)
{
    SCOPED(interner_release) Interner names = {0};
    for (uint32_t first = 0, id; first < set->sums.count; first++) {
        Counter counter = counter_set_at(set, first);
        if (interner_add_string(&names, counter.name, &id) <= 0)
            continue;
        char name[256];
        const char *own = string_after(counter.name, "profd_");
        snprintf(name, sizeof name, "%s%s_%s", own ? "own_" : "", own ?: counter.name, unit_in_name(counter.unit));
        write_head(writer, name, "The mean in the last window, as profctl counters shows it.");
        for (id = first; id < set->sums.count; id++)
            if (set->sums.items[id].duration_ns && string_equal(counter_set_at(set, id).name, counter.name))
                write_sample(writer, name, counter_set_at(set, id).labels, point_sum_mean(&set->sums.items[id]).value);
    }
}

static void write_health(const MetricsWriter *writer, json_t *status)
{
    static const struct {
        const char *object, *key;
        Metric metric;
    } rows[] = {
        {"", "uptime_ns", {"uptime_seconds", "Time since profd started.", .scale = NANO}},
        {"", "whole", {"whole_stacks_ratio", "The share of CPU samples so far whose stack is whole.", .scale = 1}},
        {"cost", "bpf_cpu_ns", {"own_cpu_seconds_total", "CPU time that profd took.", "part", "bpf", NANO}},
        {"cost", "daemon_cpu_ns", {"own_cpu_seconds_total", NULL, "part", "daemon", NANO}},
        {"cost", "worker_cpu_ns", {"own_cpu_seconds_total", NULL, "part", "workers", NANO}},
        {"cost", "gateway_cpu_ns", {"own_cpu_seconds_total", NULL, "part", "gateway", NANO}},
        {"cost", "anonymous_bytes", {"own_memory_bytes", "Memory that profd holds.", "part", "daemon", 1}},
        {"cost", "kernel_bytes", {"own_memory_bytes", NULL, "part", "kernel", 1}},
        {"cost", "gateway_bytes", {"own_memory_bytes", NULL, "part", "gateway", 1}},
        {"cost", "machine_cpus", {"machine_cpus", "CPUs that are online.", .scale = 1}},
        {"budget", "skipped", {"skipped_samples_total", "Samples that the CPU budget did not allow.", .scale = 1}},
        {"store", "size_bytes", {"store_bytes", "The size of the store.", .scale = 1}},
        {"gateway", "restarts", {"gateway_restarts_total", "Times that the gateway was started again.", .scale = 1}},
        {"push", "requests", {"push_requests_total", "Requests to the receiver.", "result", "accepted", 1}},
        {"push", "refused_requests", {"push_requests_total", NULL, "result", "refused", 1}},
        {"push", "failed_attempts", {"push_requests_total", NULL, "result", "failed", 1}},
        {"push", "samples", {"push_samples_total", "Samples in those requests.", "result", "accepted", 1}},
        {"push", "refused_samples", {"push_samples_total", NULL, "result", "refused", 1}},
        {"push", "bytes", {"push_bytes_total", "Bytes in the bodies of accepted requests.", .scale = 1}},
        {"push",
         "rejected_profiles",
         {"push_rejected_profiles_total", "Profiles that an OTLP receiver left out.", .scale = 1}},
        {"push",
         "expired_windows",
         {"push_expired_windows_total", "Windows that grew too old to be sent.", .scale = 1}},
        {"push",
         "pending_windows",
         {"push_pending_windows", "Windows that were still to be sent at the last try.", .scale = 1}},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        json_t *value =
            json_object_get(*rows[i].object ? json_object_get(status, rows[i].object) : status, rows[i].key);
        if (!json_is_number(value))
            continue;
        write_head(writer, rows[i].metric.name, rows[i].metric.help);
        write_value(writer, &rows[i].metric, "", "", json_number_value(value));
    }
    write_head(writer, "problems", "Problems that profctl status lists.");
    write_sample(writer, "problems", (Labels){0}, (double)json_array_size(json_object_get(status, "problems")));
    write_head(writer, "build_info", "The version of profd, as a label.");
    write_value(writer, &(Metric){.name = "build_info"}, "version",
                json_string_value(json_object_get(status, "version")) ?: "", 1);
}

static void write_sources(const MetricsWriter *writer, json_t *sources)
{
    size_t index;
    const char *reason;
    json_t *source, *count;
    write_head(writer, "samples_total", "Samples that a source delivered.");
    json_array_foreach(sources, index, source)
    {
        write_value(writer, &(Metric){.name = "samples_total"}, "source",
                    json_string_value(json_object_get(source, "name")),
                    json_number_value(json_object_get(source, "samples")));
    }
    write_head(writer, "lost_samples_total", "Samples that a source lost.");
    json_array_foreach(sources, index, source)
    {
        json_object_foreach(json_object_get(source, "lost_by_reason"), reason, count)
        {
            write_value(writer, &(Metric){.name = "lost_samples_total", .label = "reason", .value = reason}, "source",
                        json_string_value(json_object_get(source, "name")), json_number_value(count));
        }
    }
}

/* Totals move once in each window. Stamped with its end, they give true rates whenever they are scraped. */
void export_prometheus(json_t *status, const Totals *totals, FILE *out)
{
    bool is_stamped = json_integer_value(json_object_get(status, "window_ns")) <= STAMPED_MOST_WINDOW_NS;
    MetricsWriter of_windows = {out, is_stamped ? (totals->end_ns + NS_PER_MS - 1) / NS_PER_MS : 0}, of_now = {out, 0};
    write_services(&of_windows, totals);
    write_counters(&of_windows, &totals->counters);
    write_sources(&of_now, json_object_get(status, "sources"));
    write_health(&of_now, status);
}
