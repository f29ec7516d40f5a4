#include "source/processes/fault_hooks.h"

#include <bpf/bpf.h>

#include "bpf/process_records.h"
#include "source/kernel/kernel_facts.h"
#include "source/kernel/links.h"
#include "source/kernel/perf_event.h"

#include "processes.skel.h"

void fault_hooks_choose(struct processes_bpf *bpf, bool are_wanted)
{
    bool has_tracepoints = kernel_facts().has_fault_tracepoints;
    bpf_program__set_autoload(bpf->progs.on_user_fault, are_wanted && has_tracepoints);
    bpf_program__set_autoload(bpf->progs.on_kernel_fault, are_wanted && has_tracepoints);
    bpf_program__set_autoload(bpf->progs.on_fault_event, are_wanted && !has_tracepoints);
    bpf_program__set_autoload(bpf->progs.on_huge_fault, are_wanted && kernel_has_kprobes());
}

static int attach_tracepoints(FaultHooks *hooks, const struct processes_bpf *bpf)
{
    if (hooks->link_fds.count)
        return 0;
    int r = links_attach(&hooks->link_fds, bpf->progs.on_user_fault, "page_fault_user");
    if (r < 0)
        return r;
    return links_attach(&hooks->link_fds, bpf->progs.on_kernel_fault, "page_fault_kernel");
}

static int attach_events(FaultHooks *hooks, const struct processes_bpf *bpf)
{
    SCOPED(array_release) IntArray cpus = {0};
    int r = cpus_present(&cpus);
    if (r < 0)
        return r;
    fds_release(&hooks->link_fds);
    ARRAY_EACH(cpu, &cpus) {
        struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                             .config = PERF_COUNT_SW_PAGE_FAULTS,
                                             .sample_period = 1,
                                             .sample_type = PERF_SAMPLE_ADDR};
        SCOPED(fd_close) int fd = perf_event_open(&attributes, -1, *cpu, 0);
        if (fd == -ENODEV)
            continue;
        SCOPED(fd_close)
        int link_fd = fd < 0 ? fd : perf_event_attach(fd, bpf_program__fd(bpf->progs.on_fault_event), 0);
        if (link_fd < 0)
            return link_fd;
        if (ARRAY_PUSH(&hooks->link_fds, TAKE_FD(link_fd)) < 0)
            return -ENOMEM;
    }
    return 0;
}

int fault_hooks_attach(FaultHooks *hooks, struct processes_bpf *bpf, Error *error)
{
    int r =
        bpf_program__autoload(bpf->progs.on_user_fault) ? attach_tracepoints(hooks, bpf) : attach_events(hooks, bpf);
    if (r < 0)
        return bpf_loader_explain(error, r, "attach");
    if (!hooks->huge_link && bpf_program__autoload(bpf->progs.on_huge_fault))
        hooks->huge_link = bpf_program__attach_kprobe(bpf->progs.on_huge_fault, false, "do_huge_pmd_anonymous_page");
    return 0;
}

void fault_hooks_detach(FaultHooks *hooks, Pool *readers)
{
    links_detach(&hooks->link_fds);
    link_destroy_later(TAKE(hooks->huge_link), readers);
}
