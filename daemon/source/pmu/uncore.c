/* The pmu source's counts for the machine as a whole: its L3 cache, its memory controllers, and chosen uncore events.
 */
#include "base/clock.h"
#include "source/kernel/perf_event.h"
#include "source/pmu/count_points.h"
#include "source/pmu/event_names.h"
#include "source/polling/poller.h"

extern const SourceKind source_uncore;

#define RECORDING_INTERVAL_NS (100 * NS_PER_MS)
#define LINE_BYTES 64
#define FABRIC_CHANNELS 8
#define FABRIC_CHANNEL_STEP 0x40

#define MEMORY_READS "memory-reads"
#define MEMORY_WRITES "memory-writes"

/* The first of a name that the machine has is taken. AMD's numbers are those of perf's tables. */
static const struct {
    const char *name, *event;
    double bytes; /* for each count, where the unit does not say */
} standard[] = {
    {MEMORY_READS, "uncore_imc/cas_count_read/", LINE_BYTES},
    {MEMORY_WRITES, "uncore_imc/cas_count_write/", LINE_BYTES},
    {MEMORY_READS, "uncore_imc_free_running/data_read/", LINE_BYTES},
    {MEMORY_WRITES, "uncore_imc_free_running/data_write/", LINE_BYTES},
    {MEMORY_READS, "uncore_imc/data_reads/", LINE_BYTES},
    {MEMORY_WRITES, "uncore_imc/data_writes/", LINE_BYTES},
    {MEMORY_READS, "amd_umc/event=0x0a,rdwrmask=1/", LINE_BYTES},
    {MEMORY_WRITES, "amd_umc/event=0x0a,rdwrmask=2/", LINE_BYTES},
    {"l3-accesses", "amd_l3/event=0x04,umask=0xff/", 0},
    {"l3-misses", "amd_l3/event=0x04,umask=0x01/", 0},
};

typedef struct UncoreUnit {
    int fd;
    double scale;
    CountReading last;
} UncoreUnit;

/* One event, summed over all its units and sockets. */
typedef struct Shared {
    Buffer labels;
    bool is_bytes;
    ARRAY(UncoreUnit) boxes;
} Shared;

typedef struct Uncore {
    PolledReader reader;
    ARRAY(Shared) events;
    uint64_t read_ns;
} Uncore;

static void shared_release(Shared *event)
{
    ARRAY_EACH(box, &event->boxes)
        fd_close(&box->fd);
    array_release(&event->boxes);
    buffer_release(&event->labels);
}

static void uncore_free(PolledReader *reader)
{
    Uncore *uncore = CONTAINER_OF(reader, Uncore, reader);
    ARRAY_EACH(event, &uncore->events)
        shared_release(event);
    array_release(&uncore->events);
    free(uncore);
}

/* A sum that lacks one of its units would be too low, and so is unknown. */
static void uncore_read(PolledReader *reader, Buffer *events)
{
    Uncore *uncore = CONTAINER_OF(reader, Uncore, reader);
    uint64_t now_ns = clock_monotonic_ns(), since_ns = EXCHANGE(uncore->read_ns, now_ns);
    ARRAY_EACH(event, &uncore->events) {
        double rate = 0;
        bool is_known = since_ns;
        ARRAY_EACH(box, &event->boxes) {
            CountReading last = box->last;
            is_known &= read(box->fd, &box->last, sizeof box->last) == sizeof box->last;
            is_known &= box->last.running_ns > last.running_ns && box->last.value >= last.value;
            rate += is_known ? (double)(box->last.value - last.value) * box->scale * NS_PER_S /
                                   (double)(box->last.running_ns - last.running_ns)
                             : 0;
        }
        Counter counter = {event->is_bytes ? COUNTER_UNCORE_BYTES : COUNTER_UNCORE,
                           event->is_bytes ? UNIT_BYTE_RATE : UNIT_RATE, labels_in(&event->labels)};
        if (is_known)
            event_append_point(events, &counter, since_ns, now_ns, rate);
    }
}

static int add(Uncore *uncore, const char *name, PmuTargets *targets, double bytes)
{
    SCOPED(shared_release) Shared event = {0};
    labels_add(&event.labels, LABEL_EVENT, name);
    ARRAY_EACH(target, targets) {
        bool is_in_mebibytes = string_equal(target->unit.text, "MiB");
        event.is_bytes = is_in_mebibytes || bytes > 0;
        target->attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        target->attributes.sample_period = 0;
        ARRAY_EACH(cpu, &target->cpus) {
            SCOPED(fd_close) int fd = perf_event_open(&target->attributes, -1, *cpu, 0);
            double scale = target->scale;
            if (is_in_mebibytes)
                scale *= MIB;
            else if (bytes > 0)
                scale = bytes;
            if (fd < 0 || ARRAY_PUSH(&event.boxes, (UncoreUnit){TAKE_FD(fd), .scale = scale}) < 0)
                return fd < 0 ? fd : -ENOMEM;
        }
    }
    if (!event.boxes.count || event.labels.failed || ARRAY_RESERVE(&uncore->events, uncore->events.count + 1) < 0)
        return event.boxes.count ? -ENOMEM : -ENODEV;
    uncore->events.items[uncore->events.count++] = EXCHANGE(event, (Shared){0});
    return 0;
}

static bool has(const Uncore *uncore, const char *name)
{
    ARRAY_EACH(event, &uncore->events)
        if (string_equal(labels_get(labels_in(&event->labels), LABEL_EVENT), name))
            return true;
    return false;
}

/* Up to Zen 3, whose mask has eight bits, the Data Fabric counts the lines that go to and from each DRAM channel. */
static void add_fabric(Uncore *uncore, const char *sysfs)
{
    SCOPED(pmu_targets_release) PmuTargets targets = {0};
    Error ignored;
    int r =
        string_equal(sysfs_text(pmu_directory(sysfs, "amd_df").text, "format/umask").text, "config:8-15") ? 0 : -ENODEV;
    for (unsigned channel = 0; channel < FABRIC_CHANNELS && r == 0; channel++)
        r = event_name_resolve(sysfs, path_of("amd_df/event=%u,umask=0x38/", 7 + channel * FABRIC_CHANNEL_STEP).text,
                               &targets, &ignored);
    if (r == 0)
        add(uncore, "memory-reads-and-writes", &targets, LINE_BYTES);
}

static int add_all(Uncore *uncore, const SourceOptions *options, Error *error)
{
    ARRAY_EACH(name, &options->events) {
        SCOPED(pmu_targets_release) PmuTargets targets = {0};
        int r = event_name_resolve(options->sysfs, *name, &targets, error);
        if (r < 0)
            return r;
        if (targets.items->is_uncore && !has(uncore, *name) && (r = add(uncore, *name, &targets, 0)) < 0)
            return event_explain(options->sysfs, *name, r, error);
    }
    for (size_t i = 0; i < COUNT_OF(standard); i++) {
        SCOPED(pmu_targets_release) PmuTargets targets = {0};
        if (!has(uncore, standard[i].name) &&
            event_name_resolve(options->sysfs, standard[i].event, &targets, error) == 0)
            add(uncore, standard[i].name, &targets, standard[i].bytes);
    }
    add_fabric(uncore, options->sysfs);
    return 0;
}

static int uncore_open(const SourceSetup *setup, Source **ret, Error *error)
{
    Uncore *uncore = calloc(1, sizeof *uncore);
    if (!uncore)
        return error_memory(error);
    uncore->reader = (PolledReader){uncore_read, uncore_free, .recording_interval_ns = RECORDING_INTERVAL_NS};
    int r = add_all(uncore, &setup->options, error);
    if (r < 0) {
        uncore_free(&uncore->reader);
        return r;
    }
    if (!uncore->events.count)
        uncore->reader.recording_interval_ns = NS_PER_MINUTE;
    return poller_open(&source_uncore, setup, &uncore->reader, ret, error);
}

const SourceKind source_uncore = {.provides = SOURCE_BIT(SOURCE_PMU), .open = uncore_open, POLLER_CALLBACKS};
