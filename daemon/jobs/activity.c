#include "jobs/activity.h"

#include <time.h>

#include "base/io.h"

/* A file system that answers just often enough must not keep a child for ever. */
#define TIMEOUTS_IN_ALL 6

uint64_t child_cpu_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return 0;
    return (uint64_t)(used.tv_sec * NS_PER_S + used.tv_nsec);
}

/* Not /proc/PID/stat, which waits for a process that is stuck in an exec. */
static void read_status(pid_t pid, Buffer *status)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    io_read_file(path, 64 * KIB, status);
}

static const char *value_in(const Buffer *status, const char *key)
{
    const char *line = strstr(buffer_text(status), key);
    return line ? line + strlen(key) : "";
}

uint64_t child_anonymous_bytes(pid_t pid)
{
    SCOPED(buffer_release) Buffer status = {0};
    read_status(pid, &status);
    uint64_t resident = strtoull(value_in(&status, "\nRssAnon:"), NULL, 10);
    uint64_t swapped = strtoull(value_in(&status, "\nVmSwap:"), NULL, 10);
    return (resident + swapped) * KIB;
}

static ActivityState state_of_idle_child(pid_t pid)
{
    SCOPED(buffer_release) Buffer status = {0};
    read_status(pid, &status);
    switch (*value_in(&status, "\nState:\t")) {
    case 'R':
        return ACTIVITY_WORKING;
    case 'T':
    case 't':
        return ACTIVITY_STOPPED;
    default:
        return ACTIVITY_BLOCKED;
    }
}

void activity_poll(ChildActivity *activity)
{
    uint64_t cpu_ns = child_cpu_ns(activity->pid);
    if (cpu_ns != activity->cpu_ns)
        activity->state = ACTIVITY_WORKING;
    else
        activity->state = state_of_idle_child(activity->pid);
    activity->cpu_ns = cpu_ns;

    if (activity->state != ACTIVITY_BLOCKED) {
        activity->blocked_ns = 0;
        return;
    }
    activity->blocked_ns += ACTIVITY_POLL_NS;
    activity->blocked_in_all_ns += ACTIVITY_POLL_NS;
}

bool activity_hangs(const ChildActivity *activity, int64_t timeout_ns)
{
    return activity->blocked_ns >= timeout_ns || activity->blocked_in_all_ns >= TIMEOUTS_IN_ALL * timeout_ns;
}
