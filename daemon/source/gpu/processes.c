#include "source/gpu/processes.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/io.h"
#include "source/polling/sysfs.h"

#define LIST_LASTS_NS (50 * NS_PER_MS)

void gpu_processes_release(GpuProcesses *processes)
{
    scope_release(&processes->scope);
    array_release(&processes->pids);
    labeler_release(&processes->labeler);
    buffer_release(&processes->labels);
}

static int by_number(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

const IdArray *gpu_processes_list(GpuProcesses *processes)
{
    uint64_t now_ns = clock_monotonic_ns();
    if (now_ns >= processes->listed_ns + LIST_LASTS_NS) {
        processes->listed_ns = now_ns;
        scope_list_processes(&processes->scope, &processes->pids);
        ARRAY_SORT(&processes->pids, by_number);
    }
    return &processes->pids;
}

static bool is_in_scope(GpuProcesses *processes, uint32_t pid)
{
    if (scope_is_whole_system(&processes->scope))
        return true;
    const IdArray *pids = gpu_processes_list(processes);
    return pids->count && bsearch(&pid, pids->items, pids->count, sizeof pid, by_number);
}

/* As BPF chooses: the v2 hierarchy, unless the process is in its root and v1's pids controller is there. */
static void read_cgroup(uint32_t pid, ProcessIdentity *identity)
{
    SCOPED(buffer_release) Buffer text = {0};
    io_read_file(path_of("/proc/%" PRIu32 "/cgroup", pid).text, 64 * KIB, &text);
    const char *unified = "/", *pids = NULL;
    char *rest = (char *)text.bytes;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        unified = string_after(line, "0::") ?: unified;
        pids = string_after(strchrnul(line, ':'), ":pids:") ?: pids;
    }
    identity_set_cgroup(identity, pids && string_equal(unified, "/") ? pids : unified);
}

bool gpu_processes_label(GpuProcesses *processes, uint32_t pid, Labels *ret)
{
    uint64_t now_ns = clock_monotonic_ns();
    *ret = labels_in(&processes->labels);
    if (pid == processes->labelled_pid && now_ns < processes->labelled_ns + LIST_LASTS_NS)
        return true;
    SCOPED(buffer_release) Buffer status = {0}, name = {0};
    if (!is_in_scope(processes, pid) || io_read_file(path_of("/proc/%" PRIu32 "/comm", pid).text, KIB, &name) < 0 ||
        io_read_file(path_of("/proc/%" PRIu32 "/status", pid).text, MIB, &status) < 0 || !name.size)
        return false;
    const char *uid = strstr(buffer_text(&status), "\nUid:");
    ProcessIdentity identity = {.record.uid = uid ? (uint32_t)strtoul(uid + strlen("\nUid:"), NULL, 10) : 0};
    memcpy(identity.record.process_name, name.bytes, MINIMUM(name.size - 1, SAMPLE_NAME_SIZE));
    read_cgroup(pid, &identity);

    Labels labels;
    if (labeler_label(&processes->labeler, &identity.record, &labels) < 0)
        return false;
    buffer_clear(&processes->labels);
    buffer_append(&processes->labels, labels.bytes, labels.size);
    labels_add(&processes->labels, LABEL_PID, path_of("%" PRIu32, pid).text);
    *ret = labels_in(&processes->labels);
    processes->labelled_pid = processes->labels.failed ? 0 : pid;
    processes->labelled_ns = now_ns;
    return !processes->labels.failed;
}
