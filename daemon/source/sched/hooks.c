#include "source/sched/hooks.h"

#include "source/kernel/kernel_facts.h"
#include "source/kernel/links.h"

#include "sched.skel.h"

typedef enum HookNeed {
    NEED_ALWAYS,
    NEED_SOFTIRQ_MARKS,
    NEED_SOFTIRQ_NAMES, /* in place of those */
    NEED_WAKEUPS,
} HookNeed;

typedef enum HookGroup {
    HOOKS_COMMON,
    HOOKS_OF_SWITCHES,
} HookGroup;

/* In the order of attaching: an exit before its entry, and all that a waking relies on before the waking. */
static const struct {
    const char *program, *tracepoint; /* a tp_btf program has its own */
    HookNeed need;
    HookGroup group;
} hook_table[] = {
    {"on_task_free", NULL, NEED_ALWAYS, HOOKS_COMMON},
    {"unmark_hrtimer", "hrtimer_expire_exit", NEED_ALWAYS, HOOKS_COMMON},
    {"unmark_timer", "timer_expire_exit", NEED_ALWAYS, HOOKS_COMMON},
    {"unmark_irq", "irq_handler_exit", NEED_ALWAYS, HOOKS_COMMON},
    {"unmark_softirq", "softirq_exit", NEED_SOFTIRQ_MARKS, HOOKS_COMMON},
    {"mark_hrtimer", NULL, NEED_ALWAYS, HOOKS_COMMON},
    {"mark_timer", NULL, NEED_ALWAYS, HOOKS_COMMON},
    {"mark_irq", "irq_handler_entry", NEED_ALWAYS, HOOKS_COMMON},
    {"mark_softirq", "softirq_entry", NEED_SOFTIRQ_MARKS, HOOKS_COMMON},
    {"note_softirq", "softirq_entry", NEED_SOFTIRQ_NAMES, HOOKS_COMMON},
    {"on_task_exit", NULL, NEED_ALWAYS, HOOKS_COMMON},
    {"on_task_exec", NULL, NEED_ALWAYS, HOOKS_COMMON},
    {"on_task_new", NULL, NEED_ALWAYS, HOOKS_COMMON},
    {"on_rename", NULL, NEED_ALWAYS, HOOKS_COMMON},
    {"on_waking", NULL, NEED_ALWAYS, HOOKS_COMMON},
    {"on_timer_start", NULL, NEED_WAKEUPS, HOOKS_OF_SWITCHES},
    {"on_switch", NULL, NEED_ALWAYS, HOOKS_OF_SWITCHES},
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
    const bool is_needed[] = {[NEED_ALWAYS] = true,
                              [NEED_SOFTIRQ_MARKS] = !facts.preempt_count_distance,
                              [NEED_SOFTIRQ_NAMES] = facts.preempt_count_distance,
                              [NEED_WAKEUPS] = settings->counts_wakeups};
    for (size_t i = 0; i < COUNT_OF(hook_table); i++)
        bpf_program__set_autoload(program_at(bpf, i), is_needed[hook_table[i].need]);
    bpf_program__set_autoload(bpf->progs.on_switch_in_slice, !settings->is_recording);
    bpf_program__set_autoload(bpf->progs.on_resume, facts.has_resume_tracepoint);
    bpf_program__set_autoload(bpf->progs.on_finish_switch, !facts.has_resume_tracepoint && kernel_has_kprobes());
}

static bool attach_resume(SchedHooks *hooks, const struct sched_bpf *bpf)
{
    /* Compilers rename the function when they change its arguments. */
    static const char *const functions[] = {"finish_task_switch.isra.0", "finish_task_switch",
                                            "finish_task_switch.constprop.0"};
    if (bpf_program__autoload(bpf->progs.on_resume))
        return links_attach(&hooks->switch_fds, bpf->progs.on_resume, RESUME_TRACEPOINT) == 0;
    for (size_t i = 0; i < COUNT_OF(functions) && !hooks->kprobe && bpf_program__autoload(bpf->progs.on_finish_switch);
         i++)
        hooks->kprobe = bpf_program__attach_kprobe(bpf->progs.on_finish_switch, false, functions[i]);
    return hooks->kprobe;
}

static int attach_group(IntArray *link_fds, const struct sched_bpf *bpf, HookGroup group, Error *error)
{
    for (size_t i = 0; i < COUNT_OF(hook_table); i++) {
        const struct bpf_program *program = program_at(bpf, i);
        if (hook_table[i].group != group || !bpf_program__autoload(program))
            continue;
        int r = links_attach(link_fds, program, hook_table[i].tracepoint);
        if (r < 0)
            return bpf_loader_explain(error, r, "attach");
    }
    return 0;
}

int sched_hooks_attach_common(SchedHooks *hooks, struct sched_bpf *bpf, Error *error)
{
    return attach_group(&hooks->common_fds, bpf, HOOKS_COMMON, error);
}

int sched_hooks_attach_switches(SchedHooks *hooks, struct sched_bpf *bpf, Error *problem, Error *error)
{
    bool has_resume_hook = attach_resume(hooks, bpf);
    bpf->bss->control.has_resume_hook = has_resume_hook;
    error_format(problem, 0, "%s",
                 has_resume_hook ? ""
                                 : "threads that resume have no stacks, though their counts and times are right; that "
                                   "needs CONFIG_KPROBE_EVENTS or the tracepoint " RESUME_TRACEPOINT
                                   " of newer kernels");
    return attach_group(&hooks->switch_fds, bpf, HOOKS_OF_SWITCHES, error);
}

void sched_hooks_detach_switches(SchedHooks *hooks, Pool *readers)
{
    links_detach(&hooks->switch_fds);
    link_destroy_later(TAKE(hooks->kprobe), readers);
}

void sched_hooks_detach(SchedHooks *hooks, Pool *readers)
{
    sched_hooks_detach_switches(hooks, readers);
    links_detach(&hooks->common_fds);
}
