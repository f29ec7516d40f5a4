/* The cpu source: a cpu-clock event on each CPU runs bpf/cpu.bpf.c, whose samples arrive on one ring. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/cgroup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "cpu.skel.h"
#include "source/perf_event.h"
#include "source/source.h"

#define FIRST_PID_NAMESPACE_INODE 0xeffffffcu

/* A walk holds off interrupts. Past this part of the period, or this long, it stops, and the rest is copied. */
#define WALK_MOST_OF_PERIOD 4
#define WALK_MOST_NS NS_PER_MS

/* The ring holds a quarter of a second of 32 KiB samples from every CPU, and wakes the daemon when a quarter full. */
#define RING_BYTES_PER_HZ (8 * KIB)
#define RING_LEAST_BYTES (1 * MIB)
#define RING_MOST_BYTES (64 * MIB)

typedef struct CpuSource {
    Source source;
    const SourceSetup *setup;
    struct cpu_bpf *bpf;
    struct ring_buffer *ring;
    sd_event_source *ready;
    IntArray clock_fds;
    uint64_t lost_seen, hotplug_seen;
} CpuSource;

static void cpu_stop(Source *source)
{
    fds_release(&CONTAINER_OF(source, CpuSource, source)->clock_fds);
    source->cpu_count = 0;
}

static void cpu_free(Source *source)
{
    CpuSource *cpu = CONTAINER_OF(source, CpuSource, source);
    cpu_stop(source);
    sd_event_source_disable_unref(cpu->ready);
    ring_buffer__free(cpu->ring);
    cpu_bpf__destroy(cpu->bpf);
    free(cpu);
}

PRINTF(2, 0) static int log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    AUTO(free) char *text = NULL;
    if (level == LIBBPF_DEBUG || vasprintf(&text, format, arguments) < 0)
        return 0;
    char *rest = text;
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (*line)
            log_debug("%s", line);
    return 0;
}

static int explain_bpf(Error *error, int code, const char *step)
{
    const char *fix = "profd needs Linux 6.1 or later; --log-level debug shows the kernel's reason";
    if (code == -EPERM)
        fix = "run profd as root, with CAP_BPF and CAP_PERFMON";
    else if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
        fix = "/sys/kernel/btf/vmlinux is missing, so the kernel needs CONFIG_DEBUG_INFO_BTF";
    return error_set(error, code, "cannot %s the BPF program: %m; %s", step, fix);
}

/* Above its limit the kernel silently drops ticks, and every total would be too low. */
static int check_frequency(uint32_t frequency_hz, Error *error)
{
    SCOPED(buffer_release) Buffer text = {0};
    io_read_file("/proc/sys/kernel/perf_event_max_sample_rate", KIB, &text);
    unsigned long most = strtoul(buffer_text(&text), NULL, 10);
    if (most && frequency_hz > most)
        return error_set(error, -ERANGE,
                         "the kernel allows %lu samples a second; lower --frequency, or raise the sysctl "
                         "kernel.perf_event_max_sample_rate",
                         most);
    return 0;
}

static int load(CpuSource *cpu)
{
    const SourceSetup *setup = cpu->setup;
    uint64_t wanted = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) * setup->frequency_hz * RING_BYTES_PER_HZ;
    uint32_t ring_bytes = RING_LEAST_BYTES;
    while (ring_bytes < wanted && ring_bytes < RING_MOST_BYTES)
        ring_bytes *= 2;

    struct stat namespace;
    if (stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino != FIRST_PID_NAMESPACE_INODE)
        cpu->bpf->rodata->pid_namespace = (uint32_t) namespace.st_ino;
    cpu->bpf->rodata->period_ns = NS_PER_S / setup->frequency_hz;
    cpu->bpf->rodata->ring_wakeup_bytes = ring_bytes / 4;
    cpu->bpf->rodata->scope_has_pids = setup->scope->pids.count > 0;
    cpu->bpf->rodata->scope_cgroup_count = (uint32_t)setup->scope->cgroup_fds.count;
    bpf_map__set_max_entries(cpu->bpf->maps.ring, ring_bytes);
    bpf_program__set_autoload(cpu->bpf->progs.scope_on_fork, setup->scope->pids.count > 0);
    bpf_program__set_autoload(cpu->bpf->progs.scope_mark, setup->scope->pids.count > 0);
    bpf_program__set_autoattach(cpu->bpf->progs.scope_mark, false);
    if (setup->walker) {
        cpu->bpf->rodata->walk_pool_mask = setup->walker->pool.size - 1;
        cpu->bpf->rodata->walk_max_ns = MINIMUM(cpu->bpf->rodata->period_ns / WALK_MOST_OF_PERIOD, WALK_MOST_NS);
        cpu->bpf->rodata->copies_always = setup->walker->copies_always;
    }
    int r = setup->walker ? bpf_map__reuse_fd(cpu->bpf->maps.walk_pool, setup->walker->map_fd) : 0;
    if (r < 0 || (r = cpu_bpf__load(cpu->bpf)) < 0)
        return r;

    const struct bpf_map *map;
    cpu->source.memory_bytes = ring_bytes;
    bpf_object__for_each_map(map, cpu->bpf->obj)
    {
        bool is_per_cpu = bpf_map__type(map) == BPF_MAP_TYPE_PERCPU_ARRAY;
        if (map != cpu->bpf->maps.walk_pool)
            cpu->source.memory_bytes += (uint64_t)bpf_map__max_entries(map) * bpf_map__value_size(map) *
                                        (is_per_cpu ? (uint64_t)libbpf_num_possible_cpus() : 1);
    }
    return 0;
}

static int mark_process(void *context, uint32_t pid, uint32_t tid)
{
    const CpuSource *cpu = context;
    if (pid != tid)
        return 0;
    /* Every unused byte of these must be zero, and an initialiser skips padding and a union's other members. */
    union bpf_iter_link_info threads;
    struct bpf_iter_attach_opts options;
    memset(&threads, 0, sizeof threads);
    memset(&options, 0, sizeof options);
    threads.task.pid = cpu->bpf->bss->scope_marking_pid = pid;
    options.sz = sizeof options;
    options.link_info = &threads;
    options.link_info_len = sizeof threads;
    struct bpf_link *link = bpf_program__attach_iter(cpu->bpf->progs.scope_mark, &options);
    SCOPED(fd_close) int fd = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
    char none;
    int r = fd < 0 || read(fd, &none, sizeof none) < 0 ? -errno : 0;
    bpf_link__destroy(link);
    return r;
}

static int set_cgroups(CpuSource *cpu)
{
    const IntArray *fds = &cpu->setup->scope->cgroup_fds;
    int r = 0;
    for (uint32_t i = 0; i < fds->count && r == 0; i++)
        if (!cgroup_is_removed(fds->items[i]))
            r = bpf_map_update_elem(bpf_map__fd(cpu->bpf->maps.scope_cgroups), &i, &fds->items[i], BPF_ANY);
    return r;
}

static int on_record(void *context, void *record, size_t size)
{
    const SourceSetup *setup = context;
    if (event_is_valid(record, size))
        setup->on_sample(setup->context, record);
    return 0;
}

static int prepare(CpuSource *cpu, Error *error)
{
    const SourceSetup *setup = cpu->setup;
    int r = check_frequency(setup->frequency_hz, error);
    if (r < 0)
        return r;

    libbpf_set_print(log_libbpf);
    cpu->bpf = cpu_bpf__open();
    if (!cpu->bpf || (r = load(cpu)) < 0)
        return explain_bpf(error, cpu->bpf ? r : -errno, "load");
    if ((r = cpu_bpf__attach(cpu->bpf)) < 0 || (r = scope_each_thread(setup->scope, mark_process, cpu)) < 0)
        return explain_bpf(error, r, "attach");

    int ring_fd = bpf_map__fd(cpu->bpf->maps.ring);
    cpu->ring = ring_buffer__new(ring_fd, on_record, (void *)setup, NULL);
    /* By edge: otherwise any sample left in the ring would wake the loop, and not only those that BPF announces. */
    r = cpu->ring
            ? sd_event_add_io(setup->loop, &cpu->ready, ring_fd, EPOLLIN | EPOLLET, setup->on_ready, setup->context)
            : -errno;
    return r < 0 ? explain_bpf(error, r, "read from") : 0;
}

static int cpu_open(const SourceSetup *setup, Source **ret, Error *error)
{
    CpuSource *cpu = malloc(sizeof *cpu);
    if (!cpu)
        return error_memory(error);
    *cpu = (CpuSource){.source.kind = &source_cpu, .setup = setup};
    int r = prepare(cpu, error);
    if (r < 0) {
        cpu_free(&cpu->source);
        return r;
    }
    *ret = &cpu->source;
    return 0;
}

static int cpu_start(Source *source, Error *error)
{
    CpuSource *cpu = CONTAINER_OF(source, CpuSource, source);
    SCOPED(array_release) IntArray cpus = {0};
    /* Opened enabled: on a CPU that has a cgroup event, Linux 7.3 accepts a later enabling but starts no timer. */
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = cpu->bpf->rodata->period_ns,
    };
    int r = set_cgroups(cpu);
    if (r < 0)
        return explain_bpf(error, r, "give the cgroups to");
    cpu_stop(source);
    r = cpus_present(&cpus);
    for (size_t i = 0; i < cpus.count && r >= 0; i++) {
        SCOPED(fd_close) int fd = perf_event_open(&attributes, -1, cpus.items[i], 0);
        if (fd < 0)
            r = fd == -ENODEV ? 0 : fd;
        else if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(cpu->bpf->progs.profd_cpu)) < 0)
            r = -errno;
        else
            r = ARRAY_PUSH(&cpu->clock_fds, TAKE_FD(fd));
    }
    source->cpu_count = cpu->clock_fds.count;
    return r < 0 || !source->cpu_count ? perf_event_explain(error, r < 0 ? r : -ENODEV, "sampling") : 0;
}

static void cpu_drain(Source *source)
{
    CpuSource *cpu = CONTAINER_OF(source, CpuSource, source);
    ring_buffer__consume(cpu->ring);

    uint64_t lost = __atomic_load_n(&cpu->bpf->bss->lost_samples, __ATOMIC_RELAXED);
    uint64_t hotplug = __atomic_load_n(&cpu->bpf->bss->hotplug_steps, __ATOMIC_RELAXED);
    source->lost_samples += lost - EXCHANGE(cpu->lost_seen, lost);
    source->cpus_changed |= hotplug != EXCHANGE(cpu->hotplug_seen, hotplug);
    source->missed_tasks = __atomic_load_n(&cpu->bpf->bss->scope_missed_tasks, __ATOMIC_RELAXED);
}

static uint64_t cpu_spent_ns(const Source *source)
{
    const CpuSource *cpu = CONTAINER_OF(source, CpuSource, source);
    size_t count = (size_t)libbpf_num_possible_cpus();
    AUTO(free) uint64_t *each = calloc(count, sizeof *each);
    uint64_t total = 0;
    if (each && bpf_map_lookup_elem(bpf_map__fd(cpu->bpf->maps.spent_ns), &(uint32_t){0}, each) == 0)
        for (size_t i = 0; i < count; i++)
            total += each[i];
    return total;
}

static void cpu_thin(Source *source, uint32_t thinning)
{
    __atomic_store_n(&CONTAINER_OF(source, CpuSource, source)->bpf->data->thinning, thinning, __ATOMIC_RELAXED);
}

const SourceKind source_cpu = {"cpu", cpu_open, cpu_start, cpu_stop, cpu_drain, cpu_spent_ns, cpu_thin, cpu_free};
