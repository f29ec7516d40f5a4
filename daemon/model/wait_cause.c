#include "model/wait_cause.h"

#include "model/profile/profile.h"
#include "model/profile_types.h"

WaitReason wait_reason_of(Labels labels)
{
    WaitReason reason = wait_reason_find(labels_get(labels, LABEL_REASON));
    if (reason != REASON_COUNT)
        return reason;
    return string_equal(labels_get(labels, LABEL_TYPE), profile_type_runqueue.name) ? REASON_RUNQUEUE : REASON_OTHER;
}

/* A socket's waker is only the interrupt, and a timeout is no one's doing. */
const char *wait_cause_key(Labels labels)
{
    WaitReason reason = wait_reason_of(labels);
    const char *waited_for = labels_get(labels, LABEL_WAITED_FOR), *blocker = labels_get(labels, LABEL_BLOCKER);
    if (reason == REASON_THROTTLED)
        return "its cgroup's CPU limit";
    if (*waited_for || *blocker)
        return *waited_for ? waited_for : blocker;
    const char *waker = labels_get(labels, LABEL_WAKER);
    bool has_timed_out = string_equal(waker, "hrtimer_wakeup") || string_equal(waker, "process_timeout");
    return reason == REASON_NETWORK || (has_timed_out && reason != REASON_IDLE) ? "" : waker;
}

void wait_cause_describe(Buffer *out, Labels labels)
{
    WaitReason reason = wait_reason_of(labels);
    const char *waited_for = labels_get(labels, LABEL_WAITED_FOR), *blocker = labels_get(labels, LABEL_BLOCKER);
    if (!*waited_for || !*blocker)
        buffer_printf(out, "%s", wait_cause_key(labels));
    else if (reason == REASON_LOCK)
        buffer_printf(out, "%s in %s", blocker, waited_for);
    else if (reason == REASON_PIPE)
        buffer_printf(out, "%s to %s", waited_for, blocker);
    else
        buffer_printf(out, "%s at %s", blocker, waited_for);
}
