#include "model/wait_reason.h"

#include <assert.h>

#include "base/text.h"

static const char *const names[REASON_COUNT] = {
    [REASON_OTHER] = "other",        [REASON_IDLE] = "idle",       [REASON_LOCK] = "lock",
    [REASON_DISK] = "disk",          [REASON_NETWORK] = "network", [REASON_PIPE] = "pipe",
    [REASON_CHILD] = "child",        [REASON_MEMORY] = "memory",   [REASON_RUNQUEUE] = "runqueue",
    [REASON_THROTTLED] = "throttled"};

typedef struct FrameRule {
    const char *name;
    WaitReason reason;
    bool is_final; /* no outer frame overrules it */
} FrameRule;

/* By the starts of names. The innermost frame counts, except that whatever reclaim waits for is a want of memory. */
static const FrameRule kernel_rules[] = {
    {"try_to_free_", REASON_MEMORY, true},
    {"reclaim_throttle", REASON_MEMORY, true},
    {"__alloc_pages_slowpath", REASON_MEMORY, true},
    {"__mem_cgroup_handle_over_high", REASON_MEMORY, true},
    {"mem_cgroup_handle_over_high", REASON_MEMORY, true},
    {"do_swap_page", REASON_MEMORY, true},
    {"__mutex_lock", REASON_LOCK, false},
    {"rwsem_down_", REASON_LOCK, false},
    {"rt_mutex_slowlock", REASON_LOCK, false},
    {"rtlock_slowlock", REASON_LOCK, false},
    {"percpu_rwsem_wait", REASON_LOCK, false},
    {"balance_dirty_pages", REASON_DISK, false},
    {"folio_wait_bit", REASON_DISK, false},
    {"jbd2_", REASON_DISK, false},
    {"wait_transaction_locked", REASON_DISK, false},
    {"xlog_", REASON_DISK, false},
    {"wb_wait_for_completion", REASON_DISK, false},
    {"vfs_fsync", REASON_DISK, false},
    {"request_wait_answer", REASON_DISK, false}, /* FUSE */
    {"rpc_wait_bit_killable", REASON_DISK, false},
    {"p9_client_rpc", REASON_DISK, false},
};

static const char *const kernel_sleeps[] = {"hrtimer_nanosleep", "do_epoll_wait", "do_sys_poll", "core_sys_select"};

/*
 * By parts of names. Runtimes build their locks on condition variables and their queues on locks, so the outermost
 * frame counts, as far out as the first of the application.
 */
static const FrameRule futex_rules[] = {
    {"pthread_cond_", REASON_IDLE, false},
    {"pthread_join", REASON_IDLE, false},
    {"pthread_timedjoin", REASON_IDLE, false},
    {"pthread_mutex_", REASON_LOCK, false},
    {"pthread_rwlock_", REASON_LOCK, false},
    {"Mutex::lock", REASON_LOCK, false},
    {"Mutex::Lock", REASON_LOCK, false},
    {"RwLock::", REASON_LOCK, false},
    {"Condvar", REASON_IDLE, false},
    {"::park", REASON_IDLE, false},
    {"atomic_wait", REASON_IDLE, false},
    {"g_cond_wait", REASON_IDLE, false},
    {"g_mutex_lock", REASON_LOCK, false},
    {"runtime.note", REASON_IDLE, true},
    {"runtime.lock", REASON_LOCK, true},
    {"take_gil", REASON_LOCK, true},
    {"PyEval_RestoreThread", REASON_LOCK, true},
    {"PyThread_acquire_lock", REASON_LOCK, false},
    {"_PyMutex_LockTimed", REASON_LOCK, false},
    {"threading.Condition.wait", REASON_IDLE, true},
    {"threading.wait", REASON_IDLE, true},
    {"threading.Thread.join", REASON_IDLE, true},
    {"threading.join", REASON_IDLE, true},
    {"threading._shutdown", REASON_IDLE, true},
    {"concurrent.futures.thread._worker", REASON_IDLE, true},
    {"ObjectMonitor::enter", REASON_LOCK, true},
    {"ConditionObject.await", REASON_IDLE, true},
    {"locks.Reentrant", REASON_LOCK, true},
    {"locks.StampedLock", REASON_LOCK, true},
};

const char *wait_reason_name(WaitReason reason)
{
    assert(reason < REASON_COUNT);
    return names[reason];
}

WaitReason wait_reason_find(const char *name)
{
    WaitReason reason = 0;
    while (reason < REASON_COUNT && !string_equal(names[reason], name))
        reason++;
    return reason;
}

static void add_kernel_frame(WaitEvidence *evidence, const char *function)
{
    for (const FrameRule *rule = kernel_rules; rule < kernel_rules + COUNT_OF(kernel_rules); rule++)
        if (string_after(function, rule->name) && (rule->is_final || evidence->of_kernel == REASON_OTHER))
            evidence->of_kernel = rule->reason;
    for (size_t i = 0; i < COUNT_OF(kernel_sleeps); i++)
        evidence->shows_sleep |= string_equal(function, kernel_sleeps[i]);
    evidence->shows_futex |= string_equal(function, "futex_wait");
}

/* As in LWLockAcquire or lock_table, but not in await_block or Locks.sleep. */
static bool is_named_for_lock(const char *function)
{
    const char *dot = strrchr(function, '.');
    function = dot ? dot + 1 : function;
    for (const char *at = function; (at = strstr(at, "lock")); at++)
        if (at == function || !strchr("bBcC", at[-1]))
            return true;
    return strstr(function, "Lock") || strcasestr(function, "mutex");
}

static void add_user_frame(WaitEvidence *evidence, const FrameOrigin *frame)
{
    /* The C library's locks have exported names. What it waits for under no name is a semaphore or a thread. */
    if (!evidence->has_user_frame && path_is_c_library(frame->path) && !string_equal(frame->function, "syscall"))
        evidence->of_futex = REASON_IDLE;
    evidence->has_user_frame = true;

    for (const FrameRule *rule = futex_rules; rule < futex_rules + COUNT_OF(futex_rules); rule++)
        if (strstr(frame->function, rule->name)) {
            evidence->of_futex = rule->reason;
            evidence->has_known_futex = true;
            evidence->is_complete |= rule->is_final;
        }
    if (evidence->is_complete || frame_owner(frame) != OWNED_BY_APPLICATION)
        return;
    if (!evidence->has_known_futex && is_named_for_lock(frame->function))
        evidence->of_futex = REASON_LOCK;
    evidence->is_complete = true;
}

void wait_evidence_add(WaitEvidence *evidence, const FrameOrigin *frame)
{
    if (frame->kind == FILE_KERNEL)
        add_kernel_frame(evidence, frame->function);
    else if (frame->kind == FILE_USER && !evidence->is_complete)
        add_user_frame(evidence, frame);
}

WaitReason wait_reason_judge(WaitReason first, bool is_on_futex, const WaitEvidence *evidence)
{
    if (first == REASON_RUNQUEUE || first == REASON_THROTTLED || first == REASON_MEMORY)
        return first;
    if (evidence->of_kernel != REASON_OTHER)
        return evidence->of_kernel;
    if (is_on_futex || (first == REASON_OTHER && evidence->shows_futex))
        return evidence->has_user_frame ? evidence->of_futex : first;
    return first == REASON_OTHER && evidence->shows_sleep ? REASON_IDLE : first;
}
