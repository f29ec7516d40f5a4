/*
 * The wakeups and offcpu sources. A waking notes its cause with the woken thread. The switch that brings that thread in
 * knows the rest, and either counts the wakeup in a map or, if it is sampled, sends a WaitRecord. The thread's own
 * stack can be read only once it runs, so such a record is held for the hook that follows the switch.
 */
#include "bpf/cause.h"
#include "bpf/task_scan.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, SCHED_MAX_COUNTS);
    __type(key, WakeupKey);
    __type(value, WakeupCount);
} counts SEC(".maps");

/* A timer that a thread in the scope has set. */
typedef struct Armed {
    __u64 timer, function;
    __u64 stack;
    __u32 weight; /* the armings that the stack stands for; 0 if this one was not sampled */
    __u32 watch;  /* the timer may have been set again during a pause */
} Armed;

static Armed armed_timers[TIMER_SLOTS] = {0};

/* Periodic timers live long, so the crowd of single ones must not take their slots. */
static __always_inline __u32 timer_slot(__u64 timer, int is_periodic)
{
    __u64 mixed = timer * 0x9e3779b97f4a7c15ull >> 32;
    __u64 slot = mixed % (TIMER_SLOTS / 2) + (is_periodic ? TIMER_SLOTS / 2 : 0);
    barrier_var(slot); /* the verifier of 6.1 loses the bounds of that sum */
    return slot % TIMER_SLOTS;
}

/* What this occasion stands for if it is sampled, and otherwise 0. */
static __always_inline __u32 draw_weight(SchedCpu *cpu, Pace *pace, __u64 now_ns)
{
    __u32 one_in = sched.is_recording ? 1 : draw_one_in(pace, now_ns, CONTROL(allowance), CONTROL(busy_allowance));
    if (one_in > 1 && (roll_dice(cpu) >> 32) * one_in >> 32)
        return 0;
    if (!sched.is_recording)
        __sync_fetch_and_add(&totals.sampled_wakeups, 1);
    return one_in;
}

/* Timers that are set and cancelled never count, so the stack only waits here for an expiry to refer to it. */
SEC("tp_btf/hrtimer_start")
int on_timer_start(__u64 *arguments)
{
    struct task_struct *task = bpf_get_current_task_btf();
    SchedCpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    __u64 began_ns = hook_begin(cpu), timer = address_of(cpu, (void *)arguments[0]);
    SchedThread *thread =
        cpu->depth || task->flags & PF_KTHREAD || is_on_stack_of(cpu, timer, task) ? 0 : thread_of(task);
    __u64 interval_address, interval[2] = {0};
    if (!thread || !arch_is_setting_timer((void *)bpf_task_pt_regs(task), &interval_address))
        return hook_end(cpu, began_ns);

    if (interval_address)
        bpf_probe_read_user(interval, sizeof interval, (void *)interval_address);
    int is_periodic = interval[0] || interval[1];
    Armed *former = &armed_timers[timer_slot(timer, !is_periodic)];
    if (former->timer == timer)
        former->timer = 0;
    __u32 slot = timer_slot(timer, is_periodic);
    __u32 weight =
        draw_weight(cpu, is_periodic ? &thread->timer_paces[1] : &thread->timer_paces[0], bpf_ktime_get_ns());
    __u64 stack = weight ? stack_take(arguments, SCRATCH_IRQS_OFF, SAMPLE_OF_TIMER, slot) : 0;
    if (weight && !stack)
        count_loss(LOST_WAKEUP_RECORD);
    armed_timers[slot] =
        (Armed){timer, (__u64)((struct hrtimer *)arguments[0])->function, stack, stack ? weight : 0, CONTROL(watch)};
    return hook_end(cpu, began_ns);
}

static __always_inline int armed_is(const Armed *armed, const Mark *mark)
{
    return armed->timer == mark->object && armed->function == mark->function && armed->watch == CONTROL(watch);
}

/* A single timer is drawn when it is set. A periodic one is drawn at each expiry: one draw would never average out. */
static __always_inline void wakeup_find_arming(Wakeup *wakeup, SchedCpu *cpu, const Mark *mark,
                                               struct task_struct *woken)
{
    const Armed *single = &armed_timers[timer_slot(mark->object, 0)];
    const Armed *periodic = &armed_timers[timer_slot(mark->object, 1)];
    wakeup->timer_weight = wakeup->weight;
    if (is_on_stack_of(cpu, mark->object, woken))
        wakeup->flags = WAIT_OWN_TIMER;
    else if (armed_is(periodic, mark)) {
        wakeup->timer_stack = periodic->stack;
        wakeup->flags = periodic->stack ? 0 : WAIT_BARE_TIMER;
    } else if (armed_is(single, mark)) {
        wakeup->timer_stack = single->stack;
        wakeup->timer_weight = single->weight;
    } else
        wakeup->flags = WAIT_UNSEEN_TIMER;
}

static __always_inline void wakeup_note(SchedThread *thread, struct task_struct *woken, SchedCpu *cpu, void *context)
{
    Wakeup *wakeup = &thread->wakeup;
    struct task_struct *current = bpf_get_current_task_btf();
    const Mark *mark = cause_find(cpu, &wakeup->key, context, wakeup->time_ns);
    __u32 cause = wakeup->key.cause % CAUSE_COUNT;
    int sees_current = cpu->task_in_scope == (__u64)current || !current->pid || scope_contains(current);
    if (cause == CAUSE_TASK && sees_current)
        __builtin_memcpy(wakeup->key.waker, current->comm, SAMPLE_NAME_SIZE);
    else if (cause == CAUSE_TASK)
        __builtin_memcpy(wakeup->key.waker, "outside", 8);
    if (sched.is_recording) {
        wakeup->waker_tid = cause == CAUSE_TASK && sees_current ? task_number(current) : 0;
        wakeup->waker_cpu = bpf_get_smp_processor_id();
    }
    if (!sched.counts_wakeups)
        return;

    wakeup->weight = draw_weight(cpu, &thread->paces[cause], wakeup->time_ns);
    wakeup->timer_weight = wakeup->flags = 0;
    wakeup->waker_stack = wakeup->timer_stack = 0;
    if (mark && cause == CAUSE_TIMER)
        return wakeup_find_arming(wakeup, cpu, mark, woken);
    /* An interrupt's frames continue into those of the task that it landed on. */
    if (!wakeup->weight || !sees_current)
        return;
    wakeup->waker_stack =
        stack_take(context, SCRATCH_IRQS_OFF, cause == CAUSE_TASK ? SAMPLE_OF_WAKEUP : SAMPLE_OF_INTERRUPT, 0);
    wakeup->flags = wakeup->waker_stack ? 0 : WAIT_LOST_WAKER;
    if (!wakeup->waker_stack)
        count_loss(LOST_WAKEUP_RECORD);
}

/* This may come before the switch that takes the thread out, or with no switch at all, which is then no wakeup. */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
    struct task_struct *woken = (void *)arguments[0];
    SchedCpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    __u64 began_ns = hook_begin(cpu);
    SchedThread *thread = thread_of(woken);
    if (thread)
        thread->wakeup.time_ns = bpf_ktime_get_ns();
    if (thread && (sched.counts_wakeups || sched.is_recording))
        wakeup_note(thread, woken, cpu, arguments);
    return hook_end(cpu, began_ns);
}

/* Only the thread's own switches write to its entries. */
static __always_inline void count_wakeup(const WakeupKey *key, __u64 blocked_ns, __u64 runnable_ns, __u64 until_ns)
{
    WakeupCount *count = bpf_map_lookup_elem(&counts, key);
    if (count) {
        count->count++;
        count->blocked_ns += blocked_ns;
        count->runnable_ns += runnable_ns;
    } else if (bpf_map_update_elem(&counts, key, &(WakeupCount){1, blocked_ns, runnable_ns, until_ns}, BPF_NOEXIST))
        count_loss(LOST_WAKEUP_ENTRY);
}

/* Sends the CPU's held record. If there is no room, its wakeup still counts. */
__noinline int wait_send(void)
{
    SchedCpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    WaitRecord *wait = &cpu->wait;
    if (!ring_send(&wait->header, RECORD_WAIT, sizeof *wait, SMALL_PARTS)) {
        if (sched.is_recording)
            count_loss(LOST_EVENT_RECORD);
        if (wait->blocked_weight_ns || wait->runnable_weight_ns)
            count_loss(LOST_WAIT_RECORD);
        if (sched.counts_wakeups && wait->flags & WAIT_WOKEN)
            count_wakeup(&wait->key, wait->woken_ns - wait->left_ns, wait->header.time_ns - wait->woken_ns,
                         cpu->wait_until_ns);
    }
    cpu->wait_until_ns = 0;
    return 0;
}

/* Returns how far the thread's last state had been told of. */
static __always_inline __u64 thread_change_state(SchedThread *thread, __u64 now_ns)
{
    __u64 since_ns = thread->since_ns;
    if (sched.times_waits || sched.is_recording)
        since_ns = __sync_lock_test_and_set(&thread->since_ns, now_ns);
    else
        thread->since_ns = now_ns;
    return since_ns < now_ns ? since_ns : now_ns;
}

static __always_inline void thread_leave(SchedThread *thread, struct task_struct *task, __u32 state, __u64 now_ns)
{
    if (sched.times_waits)
        thread->switches = task_switches(task);
    thread->left_ns = now_ns;
    __u64 since_ns = thread_change_state(thread, now_ns);
    /* A kernel may keep the hooks from running, as some do while a protected task is the current one. */
    if (thread->state == STATE_BLOCKED || thread->state == STATE_RUNNABLE) {
        count_loss(LOST_HOOK_RUN);
        since_ns = now_ns;
    }
    thread->state = state ? STATE_BLOCKED : STATE_RUNNABLE;
    int has_ended = sched.counts_wakeups && state & TASK_DEAD;
    __u64 stack_id = sched.is_recording || has_ended ? thread_stack_id(thread, task, now_ns) : 0;
    if (sched.is_recording)
        thread_tell_slice(stack_id, since_ns, now_ns, bpf_get_smp_processor_id());
    if (has_ended)
        thread_tell_run_time(thread, task, stack_id, now_ns);
}

static __always_inline __u32 draw_random(void)
{
    return bpf_get_prandom_u32();
}

/* Where there is a stack anyway, for a reason that does not depend on the wait's length, the wait counts as it is. */
static __always_inline void wait_weigh(WaitRecord *wait, SchedThread *thread)
{
    __u64 blocked_ns = wait->ready_ns - wait->since_ns, runnable_ns = wait->header.time_ns - wait->ready_ns;
    if (!wait->stack && !wait->weight) {
        __u64 long_ns = CONTROL(long_wait_ns);
        blocked_ns = draw_wait(&thread->blocked, blocked_ns, long_ns, draw_random);
        runnable_ns = draw_wait(&thread->runnable, runnable_ns, long_ns, draw_random);
        if (blocked_ns || runnable_ns)
            __sync_fetch_and_add(&totals.sampled_waits, 1);
    }
    wait->blocked_weight_ns = blocked_ns;
    wait->runnable_weight_ns = runnable_ns;
}

static __always_inline void wait_add_wakeup(WaitRecord *wait, const Wakeup *wakeup)
{
    wait->key = wakeup->key;
    wait->flags = wakeup->flags | WAIT_WOKEN;
    wait->timer_weight = wakeup->timer_weight;
    wait->waker_stack = wakeup->waker_stack;
    wait->timer_stack = wakeup->timer_stack;
    wait->waker_tid = wakeup->waker_tid;
    wait->waker_cpu = wakeup->waker_cpu;
}

static __always_inline void thread_arrive(SchedThread *thread, struct task_struct *task, SchedCpu *cpu, int from_idle,
                                          __u64 now_ns)
{
    Wakeup *wakeup = &thread->wakeup;
    WaitRecord *wait = &cpu->wait;
    __u64 woken_ns = thread->state == STATE_RUNNABLE ? 0 : wakeup->time_ns,
          since_ns = thread_change_state(thread, now_ns);
    int is_counted = sched.counts_wakeups && woken_ns;
    int lacks_waking = thread->state == STATE_BLOCKED && !woken_ns;
    if (lacks_waking)
        count_loss(LOST_HOOK_RUN);
    thread->state = STATE_RUNNING;
    wakeup->time_ns = 0;
    wait->header.time_ns = now_ns;
    wait->left_ns = thread->left_ns < since_ns ? thread->left_ns : since_ns;
    wait->since_ns = since_ns;
    wait->ready_ns = lacks_waking ? now_ns : woken_ns < since_ns ? since_ns : woken_ns < now_ns ? woken_ns : now_ns;
    wait->woken_ns = woken_ns > wait->left_ns && woken_ns < wait->ready_ns ? woken_ns : wait->ready_ns;
    wait->weight = is_counted ? wakeup->weight : 0;
    wait->stack = wait->blocked_weight_ns = wait->runnable_weight_ns = 0;
    if (sched.times_waits) {
        wait->stack = thread->sleeper_switches == thread->switches ? thread->sleeper_stack : 0;
        wait_weigh(wait, thread);
    }
    int needs_stack = wait->weight || wait->blocked_weight_ns || wait->runnable_weight_ns;
    int is_told = needs_stack || sched.is_recording || (is_counted && wakeup->timer_weight);
    if (!is_told && !is_counted)
        return;

    wakeup->key.thread = thread_stack_id(thread, task, now_ns);
    wakeup->key.from_idle = (__u8)from_idle;
    if (!wakeup->key.thread)
        return count_loss(is_counted ? LOST_WAKEUP_RECORD : needs_stack ? LOST_WAIT_RECORD : LOST_EVENT_RECORD);
    if (!is_told)
        return count_wakeup(&wakeup->key, wait->woken_ns - wait->left_ns, now_ns - wait->woken_ns, thread->until_ns);

    wait_add_wakeup(wait, wakeup);
    wait->flags = woken_ns ? wait->flags : 0;
    wait->cpu = bpf_get_smp_processor_id();
    cpu->wait_until_ns = thread->until_ns ?: now_ns;
    if (!needs_stack || wait->stack || !CONTROL(has_resume_hook))
        wait_send();
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
    struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    SchedCpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    __u64 began_ns = hook_begin(cpu), now_ns = 0;
    cpu->depth = 0;
    if (cpu->wait_until_ns)
        wait_send();

    SchedThread *thread = thread_of(previous);
    if (thread) {
        now_ns = bpf_ktime_get_ns();
        /* Some kernels report a sleep that a pending signal has called off. No waking follows it. */
        int stays_runnable = (__u8)arguments[0] || (!previous->__state && !thread->wakeup.time_ns);
        thread_leave(thread, previous, stays_runnable ? 0 : (__u32)arguments[3], now_ns);
    }
    thread = thread_of(next);
    cpu->task_in_scope = thread ? (__u64)next : 0;
    if (thread)
        thread_arrive(thread, next, cpu, !previous->pid, now_ns ?: bpf_ktime_get_ns());
    return hook_end(cpu, began_ns);
}

static __always_inline int resume(void *context)
{
    SchedCpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    if (!cpu->wait_until_ns) {
        cpu->cost.spent_ns += HOOK_CALL_NS;
        return 0;
    }
    __u64 began_ns = hook_begin(cpu);
    cpu->wait.stack = stack_take(context, SCRATCH_IRQS_ON, SAMPLE_OF_WAKEUP, 0);
    if (!cpu->wait.stack)
        count_loss(cpu->wait.weight ? LOST_WAKEUP_RECORD : LOST_WAIT_RECORD);
    wait_send();
    return hook_end(cpu, began_ns);
}

/* One of these two is loaded. The tracepoint is in Linux 6.15 and later. */
SEC("raw_tp")
int on_resume(void *context)
{
    return resume(context);
}

SEC("kprobe")
int on_finish_switch(void *context)
{
    return resume(context);
}

/* It comes before the name changes, as in an exec: the time so far belongs to the old name. */
SEC("tp_btf/task_rename")
int on_rename(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    SchedThread *thread = thread_of(task);
    if (!thread)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    if (sched.counts_wakeups && task->se.sum_exec_runtime > thread->told_run_ns)
        thread_tell_run_time(thread, task, thread_introduce(task, SCRATCH_IRQS_ON, now_ns, now_ns), now_ns);
    thread->until_ns = 0;
    *renames_of(task) += task->pid == task->tgid;
    return 0;
}

/* This one stays attached while the others are paused. */
SEC("tp_btf/sched_process_free")
int on_task_free(__u64 *arguments)
{
    thread_forget((void *)arguments[0]);
    return 0;
}
