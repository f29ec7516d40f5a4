#include "source/power/power_files.h"

#include "base/interner.h"
#include "source/polling/sysfs.h"

static const GaugeType rapl = {COUNTER_RAPL, UNIT_WATTS, GAUGE_RATE, 1e-6, 0, 5000};
static const GaugeType idle_state = {"idle_state", UNIT_SHARE, GAUGE_SHARE, 1e-6, 0, 1};
static const GaugeType idle_entries = {"idle_state_entries", UNIT_RATE, GAUGE_RATE, 1, 0, 1e12};
static const GaugeType frequency = {"cpu_frequency", UNIT_HERTZ, GAUGE_LEVEL, 1e3, 1, 1e11};
static const GaugeType temperature = {COUNTER_TEMPERATURE, UNIT_CELSIUS, GAUGE_LEVEL, 1e-3, -100, 250};
static const GaugeType throttle_events = {COUNTER_THROTTLE_EVENTS, UNIT_RATE, GAUGE_RATE, 1, 0, 1e9};
static const GaugeType throttled = {COUNTER_THROTTLED, UNIT_SHARE, GAUGE_SHARE, 1e-3, 0, 1};
static const GaugeType battery_power = {COUNTER_BATTERY, UNIT_WATTS, GAUGE_LEVEL, 1e-6, 1e-6, 5000};
static const GaugeType battery_product = {COUNTER_BATTERY, UNIT_WATTS, GAUGE_LEVEL, 1e-12, 1e-6, 5000};
static const GaugeType battery_charge = {"battery_charge", UNIT_SHARE, GAUGE_LEVEL, 1e-2, 0, 1};

/* Zone P:S is a part of zone P. The intel-rapl-mmio zones repeat others, and so do not match. */
static void find_rapl(const char *sysfs, Gauges *gauges)
{
    SCOPED(strings_release) StringArray zones = {0};
    sysfs_list(path_of("%s/class/powercap", sysfs).text, "intel-rapl:", &zones);
    ARRAY_EACH(zone, &zones) {
        const char *last_colon = strrchr(*zone, ':');
        bool is_part = last_colon != strchr(path_base(*zone), ':');
        ShortText name = sysfs_text(*zone, "name"), whole = {""};
        if (is_part)
            whole = sysfs_text(path_of("%.*s", (int)(last_colon - *zone), *zone).text, "name");
        Path domain = path_of("%s%s%s", whole.text, is_part ? "/" : "", name.text);
        GaugeInput input = {0};
        if (!gauge_read_number(path_of("%s/max_energy_range_uj", *zone).text, &input.range))
            input.range = 0;
        if (name.text[0])
            place_add_input((GaugeDirectory){gauges, *zone, .labels = {{"domain", domain.text}}}, &rapl, "energy_uj",
                            input);
    }
}

static void find_idle_states(const char *cpu, Gauges *gauges)
{
    SCOPED(strings_release) StringArray states = {0};
    sysfs_list(path_of("%s/cpuidle", cpu).text, "state", &states);
    ARRAY_EACH(state, &states) {
        ShortText name = sysfs_text(*state, "name");
        GaugeDirectory place = {gauges, *state, .labels = {{"state", name.text[0] ? name.text : path_base(*state)}}};
        place_add(place, &idle_state, "time");
        place_add(place, &idle_entries, "usage");
    }
}

/* Every CPU of a core or a package shows the same events, so only the first of each is read. */
static void find_throttling(const char *cpu, Interner *seen, Gauges *gauges)
{
    Path directory = path_of("%s/thermal_throttle", cpu);
    if (access(directory.text, F_OK) < 0)
        return;
    ShortText package = sysfs_text(cpu, "topology/physical_package_id"), die = sysfs_text(cpu, "topology/die_id"),
              core = sysfs_text(cpu, "topology/core_id");
    const char *levels[] = {"package", "core"};
    Path keys[] = {path_of("%s", package.text),
                   path_of("%s %s %s", package.text, die.text, core.text[0] ? core.text : cpu)};
    uint32_t id;
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        if (interner_add_string(seen, keys[i].text, &id) > 0) {
            GaugeDirectory place = {gauges, directory.text, .labels = {{"level", levels[i]}}};
            place_add(place, &throttle_events, path_of("%s_throttle_count", levels[i]).text);
            place_add(place, &throttled, path_of("%s_throttle_total_time_ms", levels[i]).text);
        }
}

/* cpuinfo_cur_freq asks the CPU itself, and so wakes it. */
static void find_cpus(const char *sysfs, Gauges *gauges)
{
    SCOPED(strings_release) StringArray cpus = {0};
    SCOPED(interner_release) Interner seen = {0};
    sysfs_list(path_of("%s/devices/system/cpu", sysfs).text, "cpu", &cpus);
    ARRAY_EACH(cpu, &cpus) {
        if (string_equal(sysfs_text(*cpu, "online").text, "0"))
            continue;
        find_idle_states(*cpu, gauges);
        find_throttling(*cpu, &seen, gauges);
        place_add((GaugeDirectory){gauges, *cpu, .labels = {{"cpu", path_base(*cpu) + strlen("cpu")}}}, &frequency,
                  "cpufreq/scaling_cur_freq");
    }
}

static void find_thermal_zones(const char *sysfs, Gauges *gauges)
{
    SCOPED(strings_release) StringArray zones = {0};
    sysfs_list(path_of("%s/class/thermal", sysfs).text, "thermal_zone", &zones);
    ARRAY_EACH(zone, &zones) {
        ShortText type = sysfs_text(*zone, "type");
        if (!string_equal(sysfs_text(*zone, "mode").text, "disabled"))
            place_add((GaugeDirectory){gauges, *zone, .labels = {{"sensor", type.text}, {"device", path_base(*zone)}}},
                      &temperature, "temp");
    }
}

/* Only the CPU's own first sensor, which is its package's: the others wake cores and devices to ask them. */
static void find_cpu_sensors(const char *sysfs, Gauges *gauges)
{
    SCOPED(strings_release) StringArray monitors = {0};
    sysfs_list(path_of("%s/class/hwmon", sysfs).text, "hwmon", &monitors);
    ARRAY_EACH(monitor, &monitors) {
        ShortText name = sysfs_text(*monitor, "name");
        if (string_equal(name.text, "k10temp") || string_equal(name.text, "zenpower") ||
            string_equal(name.text, "coretemp"))
            place_add(
                (GaugeDirectory){gauges, *monitor, .labels = {{"sensor", name.text}, {"device", path_base(*monitor)}}},
                &temperature, "temp1_input");
    }
}

/* One whose scope is a device powers a mouse or the like. */
static void find_batteries(const char *sysfs, Gauges *gauges)
{
    SCOPED(strings_release) StringArray supplies = {0};
    sysfs_list(path_of("%s/class/power_supply", sysfs).text, "", &supplies);
    ARRAY_EACH(supply, &supplies) {
        if (!string_equal(sysfs_text(*supply, "type").text, "Battery") ||
            string_equal(sysfs_text(*supply, "scope").text, "Device"))
            continue;
        GaugeDirectory place = {gauges, *supply, .labels = {{"battery", path_base(*supply)}}};
        Path status = path_of("%s/status", *supply), voltage = path_of("%s/voltage_now", *supply);
        place_add(place, &battery_charge, "capacity");
        if (!place_add_input(place, &battery_power, "power_now", (GaugeInput){.status_path = status.text}))
            place_add_input(place, &battery_product, "current_now",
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
