/* How much of its time each CPU is idle, from /proc/stat. The reports need that beside any source but cpu. */
#include "base/clock.h"
#include "base/io.h"
#include "source/polling/gauge.h"
#include "source/polling/poller.h"

extern const SourceKind source_idle;

/* The file counts in hundredths of a second. */
#define RECORDING_INTERVAL_NS (250 * NS_PER_MS)

#define MAX_CPUS 8192

typedef struct CpuIdle {
    uint64_t read_ns, ticks;
    double excess_s;
} CpuIdle;

typedef struct IdleReader {
    PolledReader reader;
    uint64_t read_ns;
    ARRAY(CpuIdle) cpus;
} IdleReader;

static void idle_free(PolledReader *reader)
{
    IdleReader *idle = CONTAINER_OF(reader, IdleReader, reader);
    array_release(&idle->cpus);
    free(idle);
}

/* A CPU that waits for a disk is idle too. One that was offline at the last reading has no point. */
static void read_line(IdleReader *idle, char *at, uint64_t now_ns, Buffer *events)
{
    enum {
        NUMBER,
        IDLE = 4,
        IO_WAIT,
        FIELD_COUNT
    };
    uint64_t fields[FIELD_COUNT];
    for (size_t i = 0; i < FIELD_COUNT; i++)
        fields[i] = strtoull(at, &at, 10);
    if (fields[NUMBER] >= MAX_CPUS || ARRAY_EXTEND(&idle->cpus, fields[NUMBER] + 1) < 0)
        return;

    CpuIdle *cpu = &idle->cpus.items[fields[NUMBER]];
    uint64_t ticks = MAXIMUM(fields[IDLE] + fields[IO_WAIT], cpu->read_ns == idle->read_ns ? cpu->ticks : 0);
    double idle_s = (double)(ticks - EXCHANGE(cpu->ticks, ticks)) / (double)sysconf(_SC_CLK_TCK);
    if (EXCHANGE(cpu->read_ns, now_ns) != idle->read_ns || !idle->read_ns)
        return;
    char labels[32];
    int size = snprintf(labels, sizeof labels, "cpu%c%u", 0, (unsigned)fields[NUMBER]);
    event_append_point(events, &(Counter){COUNTER_CPU_IDLE, UNIT_SHARE, {labels, (size_t)size + 1}}, idle->read_ns,
                       now_ns, gauge_share(idle_s, (double)(now_ns - idle->read_ns) / NS_PER_S, &cpu->excess_s));
}

static void idle_read(PolledReader *reader, Buffer *events)
{
    IdleReader *idle = CONTAINER_OF(reader, IdleReader, reader);
    SCOPED(buffer_release) Buffer text = {0};
    io_read_file("/proc/stat", 16 * MIB, &text);
    uint64_t now_ns = clock_monotonic_ns();
    char *rest = (char *)text.bytes;
    for (char *line; (line = strsep(&rest, "\n")) && string_after(line, "cpu");)
        if (line[strlen("cpu")] != ' ')
            read_line(idle, line + strlen("cpu"), now_ns, events);
    idle->read_ns = now_ns;
}

static int idle_open(const SourceSetup *setup, Source **ret, Error *error)
{
    IdleReader *idle = calloc(1, sizeof *idle);
    if (idle)
        idle->reader = (PolledReader){idle_read, idle_free, .recording_interval_ns = RECORDING_INTERVAL_NS};
    return poller_open(&source_idle, setup, idle ? &idle->reader : NULL, ret, error);
}

const SourceKind source_idle = {.serves_all_but_cpu = true, .open = idle_open, POLLER_CALLBACKS};
