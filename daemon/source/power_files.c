#include "source/power_files.h"

#include <limits.h>
#include <stdarg.h>

#include "base/interner.h"
#include "base/io.h"

#define MAX_ENTRIES 8192 /* of one directory */

static const GaugeType rapl = {COUNTER_RAPL, UNIT_WATTS, GAUGE_RATE, 1e-6, 0, 5000};
static const GaugeType idle_state = {"idle_state", UNIT_SHARE, GAUGE_SHARE, 1e-6, 0, 1};
static const GaugeType idle_entries = {"idle_state_entries", UNIT_RATE, GAUGE_RATE, 1, 0, 1e12};
static const GaugeType frequency = {"cpu_frequency", "hertz", GAUGE_LEVEL, 1e3, 1, 1e11};
static const GaugeType temperature = {COUNTER_TEMPERATURE, "celsius", GAUGE_LEVEL, 1e-3, -100, 250};
static const GaugeType throttle_events = {COUNTER_THROTTLE_EVENTS, UNIT_RATE, GAUGE_RATE, 1, 0, 1e9};
static const GaugeType throttled = {COUNTER_THROTTLED, UNIT_SHARE, GAUGE_SHARE, 1e-3, 0, 1};
static const GaugeType battery_power = {COUNTER_BATTERY, UNIT_WATTS, GAUGE_LEVEL, 1e-6, 1e-6, 5000};
static const GaugeType battery_product = {COUNTER_BATTERY, UNIT_WATTS, GAUGE_LEVEL, 1e-12, 1e-6, 5000};
static const GaugeType battery_charge = {"battery_charge", UNIT_SHARE, GAUGE_LEVEL, 1e-2, 0, 1};

typedef struct Path {
    char text[PATH_MAX];
} Path;

PRINTF(1, 2) static Path path_of(const char *format, ...)
{
    Path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

static ShortText text_in(const char *directory, const char *name)
{
    return gauge_read_text(path_of("%s/%s", directory, name).text);
}

static int by_version(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

/* Fills `paths` with the entries that have a digit after `prefix`; with an empty prefix, all of them. */
static void list(const char *directory, const char *prefix, StringArray *paths)
{
    AUTO(closedir) DIR *entries = opendir(directory);
    for (const struct dirent *entry; entries && paths->count < MAX_ENTRIES && (entry = readdir(entries));) {
        const char *rest = string_after(entry->d_name, prefix);
        if (rest && (*prefix ? *rest >= '0' && *rest <= '9' : *rest != '.'))
            strings_push(paths, path_of("%s/%s", directory, entry->d_name).text);
    }
    ARRAY_SORT(paths, by_version);
}

typedef struct Place {
    Gauges *gauges;
    const char *directory;
    const char *labels[2][2];
} Place;

/* Returns whether the file is there. */
static bool add_input(Place place, const GaugeType *type, const char *name, GaugeInput input)
{
    Path path = path_of("%s/%s", place.directory, name);
    SCOPED(buffer_release) Buffer labels = {0};
    for (size_t i = 0; i < COUNT_OF(place.labels) && place.labels[i][0]; i++)
        labels_add(&labels, place.labels[i][0], place.labels[i][1]);
    input.path = path.text;
    if (labels.failed || access(path.text, R_OK) < 0)
        return false;
    gauges_add(place.gauges, type, labels_in(&labels), input);
    return true;
}

static bool add(Place place, const GaugeType *type, const char *name)
{
    return add_input(place, type, name, (GaugeInput){0});
}

/* Zone P:S is a part of zone P. The intel-rapl-mmio zones repeat others, and so do not match. */
static void find_rapl(const char *sysfs, Gauges *gauges)
{
    SCOPED(strings_release) StringArray zones = {0};
    list(path_of("%s/class/powercap", sysfs).text, "intel-rapl:", &zones);
    ARRAY_EACH(zone, &zones) {
        const char *last_colon = strrchr(*zone, ':');
        bool is_part = last_colon != strchr(path_base(*zone), ':');
        ShortText name = text_in(*zone, "name"), whole = {""};
        if (is_part)
            whole = text_in(path_of("%.*s", (int)(last_colon - *zone), *zone).text, "name");
        Path domain = path_of("%s%s%s", whole.text, is_part ? "/" : "", name.text);
        GaugeInput input = {0};
        if (!gauge_read_number(path_of("%s/max_energy_range_uj", *zone).text, &input.range))
            input.range = 0;
        if (name.text[0])
            add_input((Place){gauges, *zone, {{"domain", domain.text}}}, &rapl, "energy_uj", input);
    }
}

static void find_idle_states(const char *cpu, Gauges *gauges)
{
    SCOPED(strings_release) StringArray states = {0};
    list(path_of("%s/cpuidle", cpu).text, "state", &states);
    ARRAY_EACH(state, &states) {
        ShortText name = text_in(*state, "name");
        Place place = {gauges, *state, {{"state", name.text[0] ? name.text : path_base(*state)}}};
        add(place, &idle_state, "time");
        add(place, &idle_entries, "usage");
    }
}

/* Every CPU of a core or a package shows the same events, so only the first of each is read. */
static void find_throttling(const char *cpu, Interner *seen, Gauges *gauges)
{
    Path directory = path_of("%s/thermal_throttle", cpu);
    if (access(directory.text, F_OK) < 0)
        return;
    ShortText package = text_in(cpu, "topology/physical_package_id"), die = text_in(cpu, "topology/die_id"),
              core = text_in(cpu, "topology/core_id");
    const char *levels[] = {"package", "core"};
    Path keys[] = {path_of("%s", package.text),
                   path_of("%s %s %s", package.text, die.text, core.text[0] ? core.text : cpu)};
    uint32_t id;
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        if (interner_add_string(seen, keys[i].text, &id) > 0) {
            Place place = {gauges, directory.text, {{"level", levels[i]}}};
            add(place, &throttle_events, path_of("%s_throttle_count", levels[i]).text);
            add(place, &throttled, path_of("%s_throttle_total_time_ms", levels[i]).text);
        }
}

/* cpuinfo_cur_freq asks the CPU itself, and so wakes it. */
static void find_cpus(const char *sysfs, Gauges *gauges)
{
    SCOPED(strings_release) StringArray cpus = {0};
    SCOPED(interner_release) Interner seen = {0};
    list(path_of("%s/devices/system/cpu", sysfs).text, "cpu", &cpus);
    ARRAY_EACH(cpu, &cpus) {
        if (string_equal(text_in(*cpu, "online").text, "0"))
            continue;
        find_idle_states(*cpu, gauges);
        find_throttling(*cpu, &seen, gauges);
        add((Place){gauges, *cpu, {{"cpu", path_base(*cpu) + strlen("cpu")}}}, &frequency, "cpufreq/scaling_cur_freq");
    }
}

static void find_thermal_zones(const char *sysfs, Gauges *gauges)
{
    SCOPED(strings_release) StringArray zones = {0};
    list(path_of("%s/class/thermal", sysfs).text, "thermal_zone", &zones);
    ARRAY_EACH(zone, &zones) {
        ShortText type = text_in(*zone, "type");
        if (!string_equal(text_in(*zone, "mode").text, "disabled"))
            add((Place){gauges, *zone, {{"sensor", type.text}, {"device", path_base(*zone)}}}, &temperature, "temp");
    }
}

/* Only the CPU's own first sensor, which is its package's: the others wake cores, disks and GPUs to ask them. */
static void find_cpu_sensors(const char *sysfs, Gauges *gauges)
{
    SCOPED(strings_release) StringArray monitors = {0};
    list(path_of("%s/class/hwmon", sysfs).text, "hwmon", &monitors);
    ARRAY_EACH(monitor, &monitors) {
        ShortText name = text_in(*monitor, "name");
        if (string_equal(name.text, "k10temp") || string_equal(name.text, "zenpower") ||
            string_equal(name.text, "coretemp"))
            add((Place){gauges, *monitor, {{"sensor", name.text}, {"device", path_base(*monitor)}}}, &temperature,
                "temp1_input");
    }
}

/* One whose scope is a device powers a mouse or the like. */
static void find_batteries(const char *sysfs, Gauges *gauges)
{
    SCOPED(strings_release) StringArray supplies = {0};
    list(path_of("%s/class/power_supply", sysfs).text, "", &supplies);
    ARRAY_EACH(supply, &supplies) {
        if (!string_equal(text_in(*supply, "type").text, "Battery") ||
            string_equal(text_in(*supply, "scope").text, "Device"))
            continue;
        Place place = {gauges, *supply, {{"battery", path_base(*supply)}}};
        Path status = path_of("%s/status", *supply), voltage = path_of("%s/voltage_now", *supply);
        add(place, &battery_charge, "capacity");
        if (!add_input(place, &battery_power, "power_now", (GaugeInput){.status_path = status.text}))
            add_input(place, &battery_product, "current_now",
                      (GaugeInput){.factor_path = voltage.text, .status_path = status.text});
    }
}

void power_files_find(const char *sysfs, Gauges *gauges)
{
    find_rapl(sysfs, gauges);
    find_cpus(sysfs, gauges);
    find_thermal_zones(sysfs, gauges);
    find_cpu_sensors(sysfs, gauges);
    find_batteries(sysfs, gauges);
}
