#include "source/sched/hooks.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "source/kernel/kernel_facts.h"

#include "sched.skel.h"

/* On each CPU: at this rate, naming them takes 0.04% of it. */
#define SOFTIRQS_MOST_PER_S 5000
#define SOFTIRQS_CHECK_NS (400 * NS_PER_MS)
#define SOFTIRQS_RETRY_NS NS_PER_MINUTE

typedef enum HookNeed {
    NEED_ALWAYS,
    NEED_CAUSES,
    NEED_CAUSES_IF_THERE, /* x86 only: elsewhere, these interrupts have handlers like any other */
    NEED_SOFTIRQ_MARKS,
    NEED_WAKEUPS,
} HookNeed;

/* In the order of attaching: an exit before its entry, and the switch, which clears the marks, before the waking. */
static const struct {
    const char *program, *tracepoint; /* a tp_btf program has its own */
    HookNeed need;
} hook_table[] = {
    {"unmark_hrtimer", "hrtimer_expire_exit", NEED_CAUSES},
    {"unmark_timer", "timer_expire_exit", NEED_CAUSES},
    {"unmark_irq", "irq_handler_exit", NEED_CAUSES},
    {"unmark_softirq", "softirq_exit", NEED_SOFTIRQ_MARKS},
    {"unmark_ipi", "irq_work_exit", NEED_CAUSES_IF_THERE},
    {"unmark_ipi", "call_function_single_exit", NEED_CAUSES_IF_THERE},
    {"mark_hrtimer", NULL, NEED_CAUSES},
    {"mark_timer", NULL, NEED_CAUSES},
    {"mark_irq", "irq_handler_entry", NEED_CAUSES},
    {"mark_softirq", "softirq_entry", NEED_SOFTIRQ_MARKS},
    {"mark_ipi", "irq_work_entry", NEED_CAUSES_IF_THERE},
    {"mark_ipi", "call_function_single_entry", NEED_CAUSES_IF_THERE},
    {"on_timer_start", NULL, NEED_WAKEUPS},
    {"on_rename", NULL, NEED_ALWAYS},
    {"on_switch", NULL, NEED_ALWAYS},
    {"on_waking", NULL, NEED_ALWAYS},
};

static struct bpf_program *program_at(const struct sched_bpf *bpf, size_t index)
{
    return bpf_object__find_program_by_name(bpf->obj, hook_table[index].program);
}

void sched_hooks_choose(struct sched_bpf *bpf)
{
    SchedSettings *settings = &bpf->rodata->sched;
    KernelFacts facts = kernel_facts();
    settings->preempt_count_distance = facts.preempt_count_distance;
    bool needs_causes = settings->counts_wakeups || settings->is_recording;
    const bool is_needed[] = {[NEED_ALWAYS] = true,
                              [NEED_CAUSES] = needs_causes,
                              [NEED_CAUSES_IF_THERE] = needs_causes,
                              [NEED_SOFTIRQ_MARKS] = needs_causes && !facts.preempt_count_distance,
                              [NEED_WAKEUPS] = settings->counts_wakeups};
    for (size_t i = 0; i < COUNT_OF(hook_table); i++)
        bpf_program__set_autoload(program_at(bpf, i), is_needed[hook_table[i].need]);
    bpf_program__set_autoload(bpf->progs.note_softirq, needs_causes && facts.preempt_count_distance);
    bpf_program__set_autoload(bpf->progs.on_resume, facts.has_resume_tracepoint);
    bpf_program__set_autoload(bpf->progs.on_finish_switch,
                              !facts.has_resume_tracepoint &&
                                  access("/sys/bus/event_source/devices/kprobe", F_OK) == 0);
}

static int attach(IntArray *link_fds, const struct bpf_program *program, const char *tracepoint)
{
    SCOPED(fd_close) int fd = bpf_raw_tracepoint_open(tracepoint, bpf_program__fd(program));
    return fd < 0 ? fd : ARRAY_PUSH(link_fds, TAKE_FD(fd));
}

static bool attach_resume(SchedHooks *hooks, const struct sched_bpf *bpf)
{
    /* Compilers rename the function when they change its arguments. */
    static const char *const functions[] = {"finish_task_switch.isra.0", "finish_task_switch",
                                            "finish_task_switch.constprop.0"};
    if (bpf_program__autoload(bpf->progs.on_resume))
        return attach(&hooks->link_fds, bpf->progs.on_resume, RESUME_TRACEPOINT) == 0;
    for (size_t i = 0; i < COUNT_OF(functions) && !hooks->kprobe && bpf_program__autoload(bpf->progs.on_finish_switch);
         i++)
        hooks->kprobe = bpf_program__attach_kprobe(bpf->progs.on_finish_switch, false, functions[i]);
    return hooks->kprobe;
}

static uint64_t count_softirqs(SchedHooks *hooks, const struct sched_bpf *bpf, uint64_t now_ns)
{
    uint64_t all = bpf_loader_sum_over_cpus(bpf->maps.cpus, offsetof(SchedCost, softirqs));
    hooks->softirqs_seen_ns = now_ns;
    return all - EXCHANGE(hooks->softirqs_seen, all);
}

static void name_softirqs(SchedHooks *hooks, struct sched_bpf *bpf, uint64_t now_ns)
{
    count_softirqs(hooks, bpf, now_ns);
    bpf->bss->control.has_softirq_hook = attach(&hooks->softirq_link_fd, bpf->progs.note_softirq, "softirq_entry") == 0;
}

void sched_hooks_poll(SchedHooks *hooks, struct sched_bpf *bpf, uint64_t now_ns)
{
    uint64_t passed_ns = now_ns - hooks->softirqs_seen_ns;
    if (!bpf_program__autoload(bpf->progs.note_softirq) || bpf->rodata->sched.is_recording ||
        passed_ns < (hooks->softirq_link_fd.count ? SOFTIRQS_CHECK_NS : SOFTIRQS_RETRY_NS))
        return;
    if (!hooks->softirq_link_fd.count)
        return name_softirqs(hooks, bpf, now_ns);
    double most = (double)passed_ns / NS_PER_S * SOFTIRQS_MOST_PER_S * (double)sysconf(_SC_NPROCESSORS_ONLN);
    if ((double)count_softirqs(hooks, bpf, now_ns) > most) {
        bpf->bss->control.has_softirq_hook = false;
        fds_release(&hooks->softirq_link_fd);
    }
}

int sched_hooks_attach(SchedHooks *hooks, struct sched_bpf *bpf, Error *problem, Error *error)
{
    if (bpf_program__autoload(bpf->progs.note_softirq))
        name_softirqs(hooks, bpf, clock_monotonic_ns());
    bool has_resume_hook = attach_resume(hooks, bpf);
    bpf->bss->control.has_resume_hook = has_resume_hook;
    error_format(problem, 0, "%s",
                 has_resume_hook ? ""
                                 : "threads that resume have no stacks, though their counts and times are right; that "
                                   "needs CONFIG_KPROBE_EVENTS or the tracepoint " RESUME_TRACEPOINT
                                   " of newer kernels");
    for (size_t i = 0; i < COUNT_OF(hook_table); i++) {
        const struct bpf_program *program = program_at(bpf, i);
        int r = bpf_program__autoload(program) ? attach(&hooks->link_fds, program, hook_table[i].tracepoint) : 0;
        if (r < 0 && (r != -ENOENT || hook_table[i].need != NEED_CAUSES_IF_THERE))
            return bpf_loader_explain(error, r, "attach");
    }
    return 0;
}

typedef struct Removal {
    Task task;
    struct bpf_link *link;
} Removal;

static void removal_run(Task *task)
{
    bpf_link__destroy(CONTAINER_OF(task, Removal, task)->link);
}

static void removal_done(Task *task)
{
    free(CONTAINER_OF(task, Removal, task));
}

void sched_hooks_detach(SchedHooks *hooks, Pool *readers)
{
    while (hooks->link_fds.count)
        fd_close(&hooks->link_fds.items[--hooks->link_fds.count]);
    array_release(&hooks->link_fds);
    fds_release(&hooks->softirq_link_fd);
    Removal *removal = hooks->kprobe ? malloc(sizeof *removal) : NULL;
    if (!removal) {
        bpf_link__destroy(TAKE(hooks->kprobe));
        return;
    }
    *removal = (Removal){{.run = removal_run, .done = removal_done}, TAKE(hooks->kprobe)};
    pool_submit(readers, &removal->task);
}
