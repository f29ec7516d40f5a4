#include "source/perf_event.h"

#include <sys/syscall.h>

#include "base/io.h"

int perf_event_open(struct perf_event_attr *attributes, int pid, int cpu, unsigned long flags)
{
    attributes->size = sizeof *attributes;
    int fd = (int)syscall(SYS_perf_event_open, attributes, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int perf_event_explain(Error *error, int code, const char *purpose)
{
    const char *fix = "the kernel needs CONFIG_PERF_EVENTS";
    if (code == -EACCES || code == -EPERM)
        fix = "run profd as root, with CAP_PERFMON, CAP_SYS_ADMIN and CAP_IPC_LOCK";
    else if (code == -EMFILE || code == -ENFILE)
        fix = "each thread takes a descriptor on each CPU, so raise the limit on open files or use --cgroup";
    else if (code == -ENOMEM)
        fix = "free some memory, or narrow the scope";
    return error_set(error, code, "cannot open the perf events for %s: %m; %s", purpose, fix);
}

int perf_event_explain_cgroup(Error *error, int code, const char *purpose, const char *way_out)
{
    if (code != -ENOENT && code != -EBADF)
        return perf_event_explain(error, code, purpose);
    return error_set(error, code,
                     "perf cannot watch that cgroup; the perf_event controller must be on the v2 hierarchy (not "
                     "mounted as v1), with some controller enabled in the root's cgroup.subtree_control. Or %s",
                     way_out);
}

int cpus_present(IntArray *cpus)
{
    SCOPED(buffer_release) Buffer text = {0};
    if (io_read_file("/sys/devices/system/cpu/present", 64 * KIB, &text) < 0)
        buffer_printf(&text, "0-%ld", sysconf(_SC_NPROCESSORS_CONF) - 1);

    cpus->count = 0;
    for (char *at = (char *)buffer_text(&text); *at >= '0' && *at <= '9'; at += *at == ',') {
        long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        for (long cpu = first; cpu <= last; cpu++)
            if (ARRAY_PUSH(cpus, (int)cpu) < 0)
                return -ENOMEM;
    }
    return cpus->count ? 0 : -ENODEV;
}
