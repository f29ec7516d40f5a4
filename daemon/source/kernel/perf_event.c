#include "source/kernel/perf_event.h"

#include <bpf/bpf.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "bpf/tick.h"

static int open_event(struct perf_event_attr *attributes, int pid, int cpu, int leader_fd, unsigned long flags)
{
    attributes->size = sizeof *attributes;
    int fd = (int)syscall(SYS_perf_event_open, attributes, pid, cpu, leader_fd, flags | PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int perf_event_open(struct perf_event_attr *attributes, int pid, int cpu, unsigned long flags)
{
    return open_event(attributes, pid, cpu, -1, flags);
}

int perf_event_open_beside(struct perf_event_attr *attributes, int cpu, int leader_fd)
{
    return open_event(attributes, -1, cpu, leader_fd, 0);
}

int perf_event_attach(int fd, int program_fd, uint64_t cookie)
{
    struct bpf_link_create_opts options;
    memset(&options, 0, sizeof options);
    options.sz = sizeof options;
    options.perf_event.bpf_cookie = cookie;
    return bpf_link_create(program_fd, fd, BPF_PERF_EVENT, &options);
}

/* Above its limit the kernel silently drops ticks, and every total would be too low. */
int perf_event_check_frequency(uint32_t frequency_hz, Error *error)
{
    SCOPED(buffer_release) Buffer text = {0};
    io_read_file("/proc/sys/kernel/perf_event_max_sample_rate", KIB, &text);
    unsigned long most_ticks = strtoul(buffer_text(&text), NULL, 10);
    unsigned long most = most_ticks * 100 / TIMER_MOST_PERCENT;
    if (most_ticks && frequency_hz > most)
        return error_set(error, -ERANGE,
                         "the kernel allows %lu samples a second; lower --frequency, or raise the sysctl "
                         "kernel.perf_event_max_sample_rate",
                         most);
    return 0;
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
