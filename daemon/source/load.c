/* How much of its time each CPU is idle, from /proc/stat. The reports need that beside any source but cpu. */
#include "base/clock.h"
#include "base/io.h"
#include "source/gauge.h"
#include "source/poller.h"

/* The file counts in hundredths of a second. */
#define RECORDING_INTERVAL_NS (250 * NS_PER_MS)

#define MAX_CPUS 8192

typedef struct CpuIdle {
    uint64_t read_ns, ticks;
    double excess_s;
} CpuIdle;

typedef struct Load {
    Instrument instrument;
    uint64_t read_ns;
    ARRAY(CpuIdle) cpus;
} Load;

static void load_free(Instrument *instrument)
{
    Load *load = CONTAINER_OF(instrument, Load, instrument);
    array_release(&load->cpus);
    free(load);
}

/* A CPU that waits for a disk is idle too. One that was offline at the last reading has no point. */
static void read_line(Load *load, char *at, uint64_t now_ns, Buffer *events)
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
    if (fields[NUMBER] >= MAX_CPUS || ARRAY_EXTEND(&load->cpus, fields[NUMBER] + 1) < 0)
        return;

    CpuIdle *cpu = &load->cpus.items[fields[NUMBER]];
    uint64_t ticks = MAXIMUM(fields[IDLE] + fields[IO_WAIT], cpu->read_ns == load->read_ns ? cpu->ticks : 0);
    double idle_s = (double)(ticks - EXCHANGE(cpu->ticks, ticks)) / (double)sysconf(_SC_CLK_TCK);
    if (EXCHANGE(cpu->read_ns, now_ns) != load->read_ns || !load->read_ns)
        return;
    char labels[32];
    int size = snprintf(labels, sizeof labels, "cpu%c%u", 0, (unsigned)fields[NUMBER]);
    event_append_point(events, &(Counter){COUNTER_CPU_IDLE, UNIT_SHARE, {labels, (size_t)size + 1}}, load->read_ns,
                       now_ns, gauge_share(idle_s, (double)(now_ns - load->read_ns) / NS_PER_S, &cpu->excess_s));
}

static void load_read(Instrument *instrument, Buffer *events)
{
    Load *load = CONTAINER_OF(instrument, Load, instrument);
    SCOPED(buffer_release) Buffer text = {0};
    io_read_file("/proc/stat", 16 * MIB, &text);
    uint64_t now_ns = clock_monotonic_ns();
    char *rest = (char *)text.bytes;
    for (char *line; (line = strsep(&rest, "\n")) && string_after(line, "cpu");)
        if (line[strlen("cpu")] != ' ')
            read_line(load, line + strlen("cpu"), now_ns, events);
    load->read_ns = now_ns;
}

static int load_open(const SourceSetup *setup, Source **ret, Error *error)
{
    Load *load = calloc(1, sizeof *load);
    if (load)
        load->instrument = (Instrument){load_read, load_free, .recording_interval_ns = RECORDING_INTERVAL_NS};
    return poller_open(&source_load, setup, load ? &load->instrument : NULL, ret, error);
}

const SourceKind source_load = {
    .serves = (SOURCE_BIT(SOURCE_CHOICE_COUNT) - 1) & ~SOURCE_BIT(SOURCE_CPU), .open = load_open, POLLER_CALLBACKS};
