#include "export/status.h"

#include <inttypes.h>

#include "base/clock.h"
#include "export/escape.h"

/* For so long, the cost of starting outweighs the rest. */
#define STARTING_NS (5 * NS_PER_MINUTE)

static void write_rows(json_t *value, const char *path, FILE *out)
{
    char inner[256];
    const char *key;
    size_t index;
    json_t *member;
    json_object_foreach(value, key, member)
    {
        snprintf(inner, sizeof inner, "%s%s%s", path, *path ? "." : "", key);
        write_rows(member, inner, out);
    }
    json_array_foreach(value, index, member)
    {
        snprintf(inner, sizeof inner, "%s.%zu", path, index);
        write_rows(member, inner, out);
    }
    if (json_is_object(value) || json_is_array(value))
        return;

    fprintf(out, "%s,", path);
    if (json_is_string(value))
        write_csv_field(out, json_string_value(value));
    else if (!json_is_null(value))
        json_dumpf(value, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    putc('\n', out);
}

static int64_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

/* One line for each item. */
static void write_list(const char *heading, const char *prefix, json_t *list, FILE *out)
{
    size_t index;
    json_t *item;
    json_array_foreach(list, index, item)
    {
        if (json_is_string(item))
            fprintf(out, "%-11s%s%s\n", heading, prefix, json_string_value(item));
        else
            fprintf(out, "%-11s%s%lld\n", heading, prefix, json_integer_value(item));
    }
}

static void write_reasons(const char *heading, json_t *counts, FILE *out)
{
    const char *reason, *separator = "";
    json_t *count;
    fprintf(out, "%-11s", heading);
    json_object_foreach(counts, reason, count)
    {
        if (json_integer_value(count))
            fprintf(out, "%s%s %lld", EXCHANGE(separator, ", "), reason, json_integer_value(count));
    }
    fputs(*separator ? "\n" : "none\n", out);
}

static ShortText bytes_at(const json_t *object, const char *key)
{
    return text_from_bytes((uint64_t)number_at(object, key));
}

static ShortText duration_at(const json_t *object, const char *key)
{
    return duration_format(number_at(object, key));
}

static void write_cost(const json_t *status, FILE *out)
{
    const json_t *cost = json_object_get(status, "cost"), *budget = json_object_get(status, "budget");
    double uptime_ns = (double)MAXIMUM(number_at(status, "uptime_ns"), 1);
    double share = (double)number_at(cost, "cpu_ns") / uptime_ns / (double)number_at(cost, "machine_cpus");
    fprintf(out, "%-11s%s, %.3f%% of the machine: BPF %s, daemon %s, workers %s", "own CPU",
            duration_at(cost, "cpu_ns").text, 100 * share, duration_at(cost, "bpf_cpu_ns").text,
            duration_at(cost, "daemon_cpu_ns").text, duration_at(cost, "worker_cpu_ns").text);
    bool has_gateway = json_is_object(json_object_get(status, "gateway"));
    if (has_gateway)
        fprintf(out, ", gateway %s", duration_at(cost, "gateway_cpu_ns").text);
    fprintf(out, "\n%-11s%s: daemon %s, kernel %s", "memory", bytes_at(cost, "memory_bytes").text,
            bytes_at(cost, "anonymous_bytes").text, bytes_at(cost, "kernel_bytes").text);
    if (has_gateway)
        fprintf(out, ", gateway %s", bytes_at(cost, "gateway_bytes").text);
    fprintf(out, "; the largest worker took %s\n", bytes_at(cost, "worker_peak_bytes").text);
    fprintf(out, "%-11s%.1f a second\n", "wakeups", (double)number_at(cost, "wakeups") * NS_PER_S / uptime_ns);
    fprintf(out, "%-11swoke an idle CPU %.1f times a second%s\n", "own timer",
            (double)number_at(cost, "idle_ticks") * NS_PER_S / uptime_ns,
            number_at(cost, "idle_ticks") ? "; the setting quiet avoids that" : "");
    if (json_is_real(json_object_get(budget, "share")))
        fprintf(out, "%-11s%g%% of the machine; %" PRId64 " samples were skipped to keep to it\n", "budget",
                100 * json_real_value(json_object_get(budget, "share")), number_at(budget, "skipped"));
    if (json_is_real(json_object_get(budget, "share")) && share > json_real_value(json_object_get(budget, "share")))
        fprintf(
            out, "%-11sown CPU is above that because of %s\n", "",
            uptime_ns < STARTING_NS
                ? "profd's start, which loads BPF and reads programs' tables once; the share will fall"
                : "what the budget does not cut: queries, recordings, pushes, and the hooks that keep totals exact");
}

/* The cpu source's samples and losses have lines of their own. */
static void write_source(json_t *source, FILE *out)
{
    bool has_clock = number_at(source, "frequency_hz");
    const char *note = text_at(source, "remark");
    fprintf(out, "%-11s%s", "source", text_at(source, "name"));
    if (has_clock)
        fprintf(out, ", at %" PRId64 " Hz on %" PRId64 " CPUs", number_at(source, "frequency_hz"),
                number_at(source, "cpus"));
    else
        fprintf(out, ", %" PRId64 " samples", number_at(source, "samples"));
    fprintf(out, "%s%s%s\n", json_is_true(json_object_get(source, "resting")) ? ", resting" : "", *note ? "; " : "",
            note);
    if (!has_clock && number_at(source, "lost"))
        write_reasons("  lost", json_object_get(source, "lost_by_reason"), out);
}

static void write_network(const json_t *status, FILE *out)
{
    const json_t *gateway = json_object_get(status, "gateway"), *push = json_object_get(status, "push");
    if (*text_at(gateway, "address"))
        fprintf(out, "%-11s%s\n", "http", text_at(gateway, "address"));
    if (!json_is_object(push))
        return;
    fprintf(out,
            "%-11s%s: %" PRId64 " windows sent in %" PRId64 " requests of %s in all, %" PRId64 " waiting; %" PRId64
            " tries failed\n",
            "push", text_at(push, "url"), number_at(push, "windows"), number_at(push, "requests"),
            bytes_at(push, "bytes").text, number_at(push, "pending_windows"), number_at(push, "failed_attempts"));
    if (number_at(push, "refused_requests") || number_at(push, "rejected_profiles") ||
        number_at(push, "expired_windows"))
        fprintf(out,
                "%-11s%" PRId64 " refused requests with %" PRId64 " samples, %" PRId64 " rejected profiles, %" PRId64
                " windows too old\n",
                "  dropped", number_at(push, "refused_requests"), number_at(push, "refused_samples"),
                number_at(push, "rejected_profiles"), number_at(push, "expired_windows"));
}

/* Those stand below their sources. */
static bool has_other_losses(const json_t *status)
{
    size_t index;
    json_t *source;
    json_array_foreach(json_object_get(status, "sources"), index, source)
    {
        if (number_at(source, "lost"))
            return true;
    }
    return false;
}

static void write_collection(json_t *status, FILE *out)
{
    size_t index;
    json_t *source, *scope = json_object_get(status, "scope"), *walker = json_object_get(status, "walker");
    json_t *pids = json_object_get(scope, "pids"), *cgroups = json_object_get(scope, "cgroups");

    fprintf(out, "profd %s, pid %" PRId64 ", collecting for %s in windows of %s\n\n", text_at(status, "version"),
            number_at(status, "pid"), duration_at(status, "uptime_ns").text, duration_at(status, "window_ns").text);
    json_array_foreach(json_object_get(status, "sources"), index, source)
    {
        write_source(source, out);
    }
    if (!json_array_size(pids) && !json_array_size(cgroups))
        fprintf(out, "%-11sthe whole system\n", "scope");
    write_list("scope", "pid ", pids, out);
    write_list("scope", "cgroup ", cgroups, out);
    fprintf(out, "%-11s%" PRId64 ", %.1f%% with whole stacks; %" PRId64 " more being unwound\n", "samples",
            number_at(status, "samples"), (int)(1000 * json_real_value(json_object_get(status, "whole"))) / 10.0,
            number_at(status, "waiting"));
    write_reasons("truncated", json_object_get(status, "truncated_by_reason"), out);
    if (number_at(status, "lost") || !has_other_losses(status))
        write_reasons("lost", json_object_get(status, "lost_by_reason"), out);
    if (json_is_object(walker))
        fprintf(out, "%-11s%" PRId64 " stacks walked in the kernel; its pool holds %s of %s\n", "walker",
                number_at(walker, "samples"), bytes_at(walker, "pool_used_bytes").text,
                bytes_at(walker, "pool_bytes").text);
    write_cost(status, out);
    write_network(status, out);
}

static void write_cut(const json_t *cut, FILE *out)
{
    if (!json_is_object(cut))
        return;
    fprintf(out, "%-11sreaches back only %s, to %s UTC; a larger max-size would keep more\n", "history",
            duration_at(cut, "reach_ns").text, date_format(number_at(cut, "start_ns"), 0).text);
}

static void write_text(json_t *status, FILE *out)
{
    if (json_is_true(json_object_get(status, "collecting")))
        write_collection(status, out);
    else
        fprintf(out, "profd %s, started for this command only, and not collecting\n\n", text_at(status, "version"));

    const json_t *store = json_object_get(status, "store");
    fprintf(out, "%-11s%s: %s in %" PRId64 " segment%s\n", "store", text_at(store, "path"),
            text_from_bytes((uint64_t)number_at(store, "size_bytes")).text, number_at(store, "segments"),
            number_at(store, "segments") == 1 ? "" : "s");
    write_cut(json_object_get(store, "cut_by_max_size"), out);
    write_list("recording", "", json_object_get(status, "recordings"), out);
    write_list("problem", "", json_object_get(status, "problems"), out);
}

void export_status(json_t *status, TableFormat format, FILE *out)
{
    if (format == TABLE_TEXT)
        write_text(status, out);
    else if (format == TABLE_CSV) {
        fputs("key,value\n", out);
        write_rows(status, "", out);
    } else {
        json_dumpf(status, out, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
        putc('\n', out);
    }
}
