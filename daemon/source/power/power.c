/* The power source: the gauges of power_files.c, polled. */
#include "base/clock.h"
#include "source/polling/poller.h"
#include "source/power/power_files.h"

extern const SourceKind source_power;

#define RECORDING_INTERVAL_NS (100 * NS_PER_MS)

/* Batteries, drivers and CPUs come and go. */
#define SEARCH_INTERVAL_NS (5 * NS_PER_MINUTE)

#define SUSPEND_LEAST_NS (100 * NS_PER_MS)

typedef struct Power {
    PolledReader reader;
    Gauges gauges;
    uint64_t searched_ns;
    int64_t suspended_ns;
    char sysfs[];
} Power;

static void power_free(PolledReader *reader)
{
    Power *power = CONTAINER_OF(reader, Power, reader);
    gauges_release(&power->gauges);
    free(power);
}

static void describe(Power *power)
{
    Error *note = &power->reader.note;
    error_format(note, 0, "%s",
                 power->gauges.all.count ? "" : "this machine shows no energy, heat, frequency or battery");
    ARRAY_EACH(gauge, &power->gauges.all) {
        const Gauge *first = power->gauges.all.items;
        while (!string_equal(first->type->name, gauge->type->name))
            first++;
        if (first == gauge)
            error_format(note, 0, "%s%s%s", note->message, note->message[0] ? ", " : "", gauge->type->name);
    }
}

static void power_read(PolledReader *reader, Buffer *events)
{
    Power *power = CONTAINER_OF(reader, Power, reader);
    uint64_t now_ns = clock_monotonic_ns();
    /* A suspend sets energy counters back, which would look like a wrap. */
    int64_t suspended_ns = clock_suspended_ns();
    if (suspended_ns > EXCHANGE(power->suspended_ns, suspended_ns) + SUSPEND_LEAST_NS)
        power->gauges.read_ns = 0;
    gauges_read(&power->gauges, now_ns, events);
    if (power->searched_ns && now_ns < power->searched_ns + SEARCH_INTERVAL_NS)
        return;

    power->searched_ns = now_ns;
    gauges_release(&power->gauges);
    power_files_find(power->sysfs, &power->gauges);
    gauges_read(&power->gauges, clock_monotonic_ns(), events);
    describe(power);
}

static int power_open(const SourceSetup *setup, Source **ret, Error *error)
{
    const char *sysfs = setup->options.sysfs;
    if (access(sysfs, R_OK | X_OK) < 0)
        return error_set(error, -errno, "cannot read %s: %m; mount sysfs there, or set --sysfs", sysfs);
    Power *power = calloc(1, sizeof *power + strlen(sysfs) + 1);
    if (power) {
        power->reader = (PolledReader){power_read, power_free, .recording_interval_ns = RECORDING_INTERVAL_NS};
        memcpy(power->sysfs, sysfs, strlen(sysfs) + 1);
    }
    return poller_open(&source_power, setup, power ? &power->reader : NULL, ret, error);
}

const SourceKind source_power = {.provides = SOURCE_BIT(SOURCE_POWER), .open = power_open, POLLER_CALLBACKS};
