/* A counter is a quantity that is measured over time and has no stacks. Where it has no point, it is unknown. */
#pragma once

#include "base/interner.h"
#include "model/labels.h"
#include "model/profile_types.h"

typedef struct Counter {
    const char *name, *unit;
    Labels labels;
} Counter;

/* A level, or a rate a second, as it was on average for some time. */
typedef struct Point {
    int64_t start_ns, duration_ns;
    double value;
} Point;

#define UNIT_RATE "per_s"
#define UNIT_SHARE "ratio"
#define UNIT_WATTS "watts"
#define UNIT_BYTES "bytes"
#define UNIT_BYTE_RATE "bytes_per_s"
#define UNIT_HERTZ "hertz"
#define UNIT_CELSIUS "celsius"

/* Those that reports read. */
#define COUNTER_CPU_IDLE "cpu_idle"
#define COUNTER_OWN_WAKEUPS "profd_idle_wakeups"
#define COUNTER_RAPL "rapl_power"
#define COUNTER_BATTERY "battery_power"
#define COUNTER_TEMPERATURE "temperature"
#define COUNTER_THROTTLE_EVENTS "throttle_events"
#define COUNTER_THROTTLED "throttled"
#define COUNTER_PMU_EVENTS "pmu_events"
#define COUNTER_PMU_CPUS "pmu_cpus"
#define COUNTER_PMU_COUNTED "pmu_counted_cpus"
#define COUNTER_TRACE "trace_counter"
#define COUNTER_HEAP_LIVE "heap_live"
#define COUNTER_UNCORE "uncore_events"
#define COUNTER_UNCORE_BYTES "uncore_bandwidth"
#define COUNTER_MEMORY_ANONYMOUS "memory_anonymous"
#define COUNTER_MEMORY_LIMIT "memory_limit"
#define COUNTER_MEMORY_HEADROOM "memory_headroom"
#define COUNTER_PRESSURE_CPU "pressure_cpu"
#define COUNTER_PRESSURE_MEMORY "pressure_memory"
#define COUNTER_PRESSURE_MEMORY_FULL "pressure_memory_full"
#define COUNTER_PRESSURE_IO "pressure_io"
#define COUNTER_PRESSURE_IO_FULL "pressure_io_full"
#define COUNTER_CPU_THROTTLED "cpu_throttled"
#define COUNTER_CPU_STEAL "cpu_steal"
#define COUNTER_IO_READ "io_read"
#define COUNTER_IO_WRITTEN "io_written"
#define COUNTER_DISK_READ "disk_read"
#define COUNTER_DISK_WRITTEN "disk_written"
#define COUNTER_DISK_BUSY "disk_busy"
#define COUNTER_NETWORK_RECEIVED "network_received"
#define COUNTER_NETWORK_SENT "network_sent"

/* The names of those of resident memory. The last two have no point while they are zero. */
typedef struct MemoryCounters {
    const char *anonymous, *file, *shared, *swap;
} MemoryCounters;

extern const MemoryCounters memory_counters_of_service, memory_counters_of_process;

#define LABEL_DEVICE "device"
#define LABEL_ENGINE "engine"
#define LABEL_EVENT "event"
#define LABEL_LEVEL "level"
#define LABEL_REGION "region"
#define LABEL_SENSOR "sensor"

typedef ARRAY(Point) Points;

/* Whether a source gives its counters a label of this name. */
bool counter_has_own_label(const char *name);

/* Points, summed up. A zeroed one has none. */
typedef struct PointSum {
    int64_t start_ns, duration_ns;
    double integral_ns, least, most;
} PointSum;

/* For a single point, `least` and `most` are its value. */
void point_sum_add(PointSum *sum, Point point, double least, double most);

/* One point for them all; the sum has some. */
Point point_sum_mean(const PointSum *sum);

/* Packed as "name\0unit\0" and then the labels. */
void counter_pack(const Counter *counter, Buffer *out);
Counter counter_unpack(const char *bytes, size_t size);

typedef struct CounterPoint {
    uint32_t counter;
    Point point;
} CounterPoint;

typedef ARRAY(CounterPoint) CounterPoints;

/* Counters as a query finds them. A zeroed one is empty. */
typedef struct CounterSet {
    Interner counters; /* packed */
    ARRAY(PointSum) sums;
    CounterPoints points; /* if they were asked for */
} CounterSet;

void counter_set_release(CounterSet *set);

static inline Counter counter_set_at(const CounterSet *set, uint32_t id)
{
    return counter_unpack(interner_key(&set->counters, id), interner_key_size(&set->counters, id));
}
