/* The pressure source: where the machine and its services were short of something, and what disks and networks moved.
 */
#include "base/clock.h"
#include "base/hash.h"
#include "base/io.h"
#include "source/polling/poller.h"
#include "source/polling/sysfs.h"
#include "source/pressure/cgroups.h"

extern const SourceKind source_pressure;

#define RECORDING_INTERVAL_NS (500 * NS_PER_MS)
#define MOST_DEVICES 128
#define SECTOR_BYTES 512

typedef struct Pressure {
    PolledReader reader;
    Rates rates;
    CgroupReader cgroups;
    Buffer text;
    char sysfs[];
} Pressure;

static void pressure_free(PolledReader *reader)
{
    Pressure *pressure = CONTAINER_OF(reader, Pressure, reader);
    rates_release(&pressure->rates);
    cgroup_reader_release(&pressure->cgroups);
    buffer_release(&pressure->text);
    free(pressure);
}

/* "" if it cannot be read. It lasts until the next is read. */
static const char *read_file(Pressure *pressure, const char *path)
{
    buffer_clear(&pressure->text);
    return io_read_file(path, 16 * MIB, &pressure->text) < 0 ? "" : buffer_text(&pressure->text);
}

/* Returns whether the text begins with that many numbers. */
static bool read_numbers(const char *text, double *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *end;
        numbers[i] = (double)strtoull(text, &end, 10);
        if (end == text)
            return false;
        text = end;
    }
    return true;
}

static void read_machine(Pressure *pressure, Buffer *events)
{
    enum {
        STEAL = 7,
        FIELD_COUNT
    };
    RateGroup group = {.rates = &pressure->rates};
    const char *text = read_file(pressure, "/proc/pressure/cpu");
    error_format(&pressure->reader.note, 0, "%s",
                 *text ? "" : "the kernel shows no stalls, which takes CONFIG_PSI, and perhaps psi=1 at its start");
    rate_group_add_stalls(&group, text, COUNTER_PRESSURE_CPU, NULL);
    rate_group_add_stalls(&group, read_file(pressure, "/proc/pressure/memory"), COUNTER_PRESSURE_MEMORY,
                          COUNTER_PRESSURE_MEMORY_FULL);
    rate_group_add_stalls(&group, read_file(pressure, "/proc/pressure/io"), COUNTER_PRESSURE_IO,
                          COUNTER_PRESSURE_IO_FULL);

    double ticks[FIELD_COUNT];
    if (read_numbers(string_after(read_file(pressure, "/proc/stat"), "cpu ") ?: "", ticks, FIELD_COUNT))
        rate_group_add(&group, COUNTER_CPU_STEAL, UNIT_SHARE,
                       ticks[STEAL] / (double)(sysconf(_SC_CLK_TCK) * sysconf(_SC_NPROCESSORS_ONLN)));
    rate_group_append(&group, (Labels){0}, events);
}

/* Each returns whether the device has ever been used. See Documentation/block/stat.rst. */
static bool add_disk(Pressure *pressure, const char *folder, RateGroup *group)
{
    enum {
        SECTORS_READ = 2,
        SECTORS_WRITTEN = 6,
        BUSY_MS = 9,
        FIELD_COUNT
    };
    double fields[FIELD_COUNT];
    if (!read_numbers(read_file(pressure, path_of("%s/stat", folder).text), fields, FIELD_COUNT))
        return false;
    rate_group_add(group, COUNTER_DISK_READ, UNIT_BYTE_RATE, fields[SECTORS_READ] * SECTOR_BYTES);
    rate_group_add(group, COUNTER_DISK_WRITTEN, UNIT_BYTE_RATE, fields[SECTORS_WRITTEN] * SECTOR_BYTES);
    rate_group_add(group, COUNTER_DISK_BUSY, UNIT_SHARE, fields[BUSY_MS] / 1e3);
    return fields[SECTORS_READ] + fields[SECTORS_WRITTEN] > 0;
}

static bool add_interface(Pressure *pressure, const char *folder, RateGroup *group)
{
    double received, sent;
    if (!read_numbers(read_file(pressure, path_of("%s/statistics/rx_bytes", folder).text), &received, 1) ||
        !read_numbers(read_file(pressure, path_of("%s/statistics/tx_bytes", folder).text), &sent, 1))
        return false;
    rate_group_add(group, COUNTER_NETWORK_RECEIVED, UNIT_BYTE_RATE, received);
    rate_group_add(group, COUNTER_NETWORK_SENT, UNIT_BYTE_RATE, sent);
    return received + sent > 0;
}

/* These come and go with each container or snap, and their traffic shows on another device too. */
static bool is_transient(const char *name)
{
    static const char *const starts[] = {"loop", "veth", "cali", "lxc"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (string_after(name, starts[i]))
            return true;
    return false;
}

static void read_devices(Pressure *pressure, const char *class, bool (*add)(Pressure *, const char *, RateGroup *),
                         Buffer *events)
{
    SCOPED(strings_release) StringArray folders = {0};
    SCOPED(buffer_release) Buffer labels = {0};
    size_t count = 0;
    sysfs_list(path_of("%s/%s", pressure->sysfs, class).text, "", &folders);
    ARRAY_EACH(folder, &folders) {
        RateGroup group = {.rates = &pressure->rates, .identity = hash_stable(*folder, strlen(*folder), 0)};
        if (count == MOST_DEVICES || is_transient(path_base(*folder)) || !add(pressure, *folder, &group))
            continue;
        count++;
        buffer_clear(&labels);
        labels_add(&labels, LABEL_DEVICE, path_base(*folder));
        if (!labels.failed)
            rate_group_append(&group, labels_in(&labels), events);
    }
}

static void pressure_read(PolledReader *reader, Buffer *events)
{
    Pressure *pressure = CONTAINER_OF(reader, Pressure, reader);
    rates_begin(&pressure->rates, clock_monotonic_ns());
    read_machine(pressure, events);
    read_devices(pressure, "block", add_disk, events);
    read_devices(pressure, "class/net", add_interface, events);
    cgroup_reader_read(&pressure->cgroups, &pressure->rates, events);
}

static int pressure_open(const SourceSetup *setup, Source **ret, Error *error)
{
    const char *sysfs = setup->options.sysfs;
    Pressure *pressure = calloc(1, sizeof *pressure + strlen(sysfs) + 1);
    if (!pressure)
        return error_memory(error);
    pressure->reader = (PolledReader){pressure_read, pressure_free, .recording_interval_ns = RECORDING_INTERVAL_NS};
    memcpy(pressure->sysfs, sysfs, strlen(sysfs) + 1);
    if (cgroup_reader_open(&pressure->cgroups, setup->scope, sysfs) < 0) {
        pressure_free(&pressure->reader);
        return error_memory(error);
    }
    return poller_open(&source_pressure, setup, &pressure->reader, ret, error);
}

const SourceKind source_pressure = {.provides = SOURCE_BIT(SOURCE_PRESSURE), .open = pressure_open, POLLER_CALLBACKS};
