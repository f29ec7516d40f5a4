#include "source/sched/slices.h"

#include <bpf/bpf.h>
#include <fcntl.h>

#include "base/clock.h"
#include "bpf/settings.h"
#include "source/kernel/cpu_choice.h"
#include "source/kernel/kernel_facts.h"

#include "sched.skel.h"

#define SLICE_NS (10 * NS_PER_MS)

/* On a reader thread, since attaching and detaching may wait for a grace period of RCU. */
struct SliceTask {
    Task task;
    Slices *slices; /* NULL once they have ended */
    int program_fd;
};

static void slice_run(Task *task)
{
    SliceTask *slice = CONTAINER_OF(task, SliceTask, task);
    int link_fd = bpf_raw_tracepoint_open(NULL, slice->program_fd);
    usleep(SLICE_NS / NS_PER_US);
    fd_close(&link_fd);
    fd_close(&slice->program_fd);
}

static void slice_done(Task *task)
{
    AUTO(free) SliceTask *slice = CONTAINER_OF(task, SliceTask, task);
    if (!slice->slices)
        return;
    slice->slices->task = NULL;
    slice->slices->cpu_ns += task->cpu_ns;
}

static bool has_isolated_cpus(const char *sysfs)
{
    CpuMask unisolated = cpu_choice_resolve(&(CpuChoice){.kind = CPUS_AUTO}, sysfs);
    SCOPED(array_release) IntArray cpus = {0};
    cpus_present(&cpus);
    ARRAY_EACH(cpu, &cpus)
        if (!cpu_mask_has(&unisolated, *cpu))
            return true;
    return false;
}

void slices_begin(Slices *slices)
{
    if (kernel_facts().is_realtime || has_isolated_cpus(slices->sysfs))
        slices->link_fd = bpf_raw_tracepoint_open(NULL, bpf_program__fd(slices->bpf->progs.on_switch_in_slice));
}

void slices_take(Slices *slices, uint64_t interval_ns)
{
    if (slices->task)
        return;
    SchedControl *control = &slices->bpf->bss->control;
    control->slice_weight = (uint32_t)(interval_ns / SLICE_NS);
    control->slice_until_ns = clock_monotonic_ns() + SLICE_NS;
    if (slices->link_fd >= 0)
        return;

    SCOPED(fd_close) int fd = fcntl(bpf_program__fd(slices->bpf->progs.on_switch_in_slice), F_DUPFD_CLOEXEC, 0);
    slices->task = fd < 0 ? NULL : malloc(sizeof *slices->task);
    if (!slices->task)
        return;
    *slices->task = (SliceTask){{.run = slice_run, .done = slice_done}, slices, TAKE_FD(fd)};
    pool_submit(slices->readers, &slices->task->task);
}

void slices_end(Slices *slices)
{
    fd_close(&slices->link_fd);
    if (slices->task)
        TAKE(slices->task)->slices = NULL;
}
