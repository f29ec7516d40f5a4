/*
 * meter watch CGROUP ADDRESS   for each line of input, prints the ticks in that cgroup so far and their nanoseconds;
 *                              ADDRESS is that of the kernel's perf_swevent_hrtimer
 * meter tick PID HZ            gives a thread a cpu-clock event that records nothing, until it is ended
 * meter whole                  prints the nanoseconds that such a tick takes from a thread, the interrupt included
 */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "meter.skel.h"
#include "source/kernel/perf_event.h"

static int open_tick(int pid, uint64_t frequency_hz)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK, .sample_period = NS_PER_S / frequency_hz};
    return perf_event_open(&attributes, pid, -1, 0);
}

static int watch(const char *cgroup, const char *address)
{
    struct meter_bpf *bpf = meter_bpf__open();
    int fd = open(cgroup, O_RDONLY);
    if (!bpf || fd < 0)
        return 1;
    bpf->rodata->sampler_function = strtoull(address, NULL, 16);
    if (meter_bpf__load(bpf) < 0 || bpf_map_update_elem(bpf_map__fd(bpf->maps.workload), &(int){0}, &fd, BPF_ANY) < 0 ||
        meter_bpf__attach(bpf) < 0)
        return 1;
    while (getchar() == '\n') {
        printf("%llu %llu\n", bpf->bss->ticks, bpf->bss->ticks_ns);
        fflush(stdout);
    }
    return 0;
}

/* Spins on the clock, and sums the jumps in it that are as long as an interrupt. */
static double stolen_ns(uint64_t duration_ns)
{
    uint64_t stolen = 0, last_ns = clock_monotonic_ns();
    for (uint64_t end_ns = last_ns + duration_ns, now_ns; (now_ns = clock_monotonic_ns()) < end_ns; last_ns = now_ns)
        stolen += now_ns - last_ns > 300 && now_ns - last_ns < 100 * NS_PER_US ? now_ns - last_ns : 0;
    return (double)stolen;
}

static int whole_tick(void)
{
    const uint64_t frequency_hz = 999;
    double without_ns = stolen_ns(NS_PER_S);
    SCOPED(fd_close) int fd = open_tick(0, frequency_hz);
    printf("%.0f\n", (stolen_ns(NS_PER_S) - without_ns) / (double)frequency_hz);
    return fd < 0;
}

int main(int argc, char **argv)
{
    if (argc == 4 && string_equal(argv[1], "watch"))
        return watch(argv[2], argv[3]);
    if (argc == 4 && string_equal(argv[1], "tick"))
        return open_tick((int)strtol(argv[2], NULL, 10), strtoull(argv[3], NULL, 10)) < 0 || pause();
    return argc == 2 && string_equal(argv[1], "whole") ? whole_tick() : 2;
}
