#include "source/scope.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/cgroup.h"
#include "base/interner.h"
#include "base/io.h"
#include "bpf/settings.h"

/* A thread that starts during one pass over a process is found by the next. */
#define MAX_PASSES 4

#define MAX_CGROUP_DEPTH 32

int scope_copy(const Scope *from, Scope *to)
{
    to->cgroup_paths = from->cgroup_paths;
    if (ARRAY_APPEND(&to->pids, &from->pids) < 0)
        return -ENOMEM;
    ARRAY_EACH(fd, &from->cgroup_fds) {
        SCOPED(fd_close) int copy = fcntl(*fd, F_DUPFD_CLOEXEC, 0);
        if (copy < 0 || ARRAY_PUSH(&to->cgroup_fds, TAKE_FD(copy)) < 0)
            return -ENOMEM;
    }
    return 0;
}

void scope_release(Scope *copy)
{
    array_release(&copy->pids);
    fds_release(&copy->cgroup_fds);
}

int scope_check(const Scope *scope, Error *error)
{
    if (scope->pids.count > SCOPE_MAX_PIDS || scope->cgroup_fds.count > SCOPE_MAX_CGROUPS)
        return error_set(error, -EINVAL, "a scope takes at most %d pids and %d cgroups; name a parent of them instead",
                         SCOPE_MAX_PIDS, SCOPE_MAX_CGROUPS);
    ARRAY_EACH(fd, &scope->cgroup_fds)
        if (!cgroup_is_unified(*fd))
            return error_set(error, -EINVAL,
                             "a descriptor is not a cgroup v2 directory; send only those with a request");
    ARRAY_EACH(pid, &scope->pids) {
        SCOPED(fd_close) int fd = (int)syscall(SYS_pidfd_open, *pid, 0);
        /* Vendor kernels that are too old for BPF may also lack that call. */
        if (fd < 0 && errno == ENOSYS && kill((pid_t)*pid, 0) == 0)
            continue;
        if (fd < 0 && errno == ESRCH)
            return error_set(error, -ESRCH, "there is no process %" PRIu32 "; check the pid with ps", *pid);
        if (fd < 0)
            return error_set(error, -ESRCH,
                             "%" PRIu32 " is not the pid of a process; for a thread, give the Tgid in its /proc status",
                             *pid);
    }
    return 0;
}

bool scope_follow_cgroups(Scope *scope)
{
    bool changed = false;
    for (size_t i = 0; scope->cgroup_paths && i < scope->cgroup_fds.count; i++) {
        Error ignored;
        int fd =
            cgroup_is_removed(scope->cgroup_fds.items[i]) ? cgroup_open(scope->cgroup_paths->items[i], &ignored) : -1;
        if (fd >= 0)
            close(EXCHANGE(scope->cgroup_fds.items[i], fd));
        changed |= fd >= 0;
    }
    return changed;
}

void scope_list_absent(const Scope *scope, StringArray *notes)
{
    Error note;
    ARRAY_EACH(pid, &scope->pids)
        if (kill((pid_t)*pid, 0) < 0 && errno == ESRCH) {
            error_format(&note, 0,
                         "process %" PRIu32 " has ended, and only descendants of it are still profiled; --cgroup "
                         "follows a service through restarts",
                         *pid);
            strings_push(notes, note.message);
        }
    for (size_t i = 0; scope->cgroup_paths && i < scope->cgroup_fds.count; i++)
        if (cgroup_is_removed(scope->cgroup_fds.items[i])) {
            error_format(&note, 0, "the cgroup %s is gone; it is profiled again when it is back",
                         scope->cgroup_paths->items[i]);
            strings_push(notes, note.message);
        }
}

typedef struct ProcessTreeWalk {
    Interner processes, threads; /* the processes are also the queue */
    ScopeVisit visit;
    void *context;
    bool skips_children;
} ProcessTreeWalk;

static void walk_release(ProcessTreeWalk *walk)
{
    interner_release(&walk->processes);
    interner_release(&walk->threads);
}

static int queue_children(ProcessTreeWalk *walk, uint32_t pid, uint32_t tid)
{
    char path[96];
    SCOPED(buffer_release) Buffer text = {0};
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/task/%" PRIu32 "/children", pid, tid);
    io_read_file(path, 16 * MIB, &text);

    char *at = (char *)buffer_text(&text);
    for (uint32_t child, id; (child = (uint32_t)strtoul(at, &at, 10));)
        if (interner_add(&walk->processes, &child, sizeof child, &id) < 0)
            return -ENOMEM;
    return 0;
}

/* Returns the number of new threads. */
static int visit_threads(ProcessTreeWalk *walk, uint32_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/task", pid);
    AUTO(closedir) DIR *threads = opendir(path);
    int found = 0;
    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        uint32_t tid = (uint32_t)strtoul(entry->d_name, NULL, 10), id;
        int r = tid ? interner_add(&walk->threads, &tid, sizeof tid, &id) : 0;
        if (r == 0)
            continue;
        if (r > 0)
            r = walk->visit(walk->context, pid, tid);
        if ((r < 0 && r != -ESRCH) || (!walk->skips_children && (r = queue_children(walk, pid, tid)) < 0))
            return r;
        found++;
    }
    return found;
}

/* Visits those of `pids` that are new to the walk, and whatever that queues. Returns whether there were any. */
static int walk_on(ProcessTreeWalk *walk, const IdArray *pids)
{
    uint32_t first = (uint32_t)walk->processes.count, id;
    ARRAY_EACH(pid, pids)
        if (interner_add(&walk->processes, pid, sizeof *pid, &id) < 0)
            return -ENOMEM;

    for (id = first; id < walk->processes.count; id++) {
        uint32_t pid = *(const uint32_t *)interner_key(&walk->processes, id);
        for (int pass = 0, found = 1; pass < MAX_PASSES && found > 0; pass++)
            if ((found = visit_threads(walk, pid)) < 0)
                return found;
    }
    return id > first;
}

int scope_each_thread(const Scope *scope, ScopeVisit visit, void *context)
{
    SCOPED(walk_release) ProcessTreeWalk walk = {INTERNER_OF(uint32_t), INTERNER_OF(uint32_t), visit, context, false};
    int r = walk_on(&walk, &scope->pids);
    return MINIMUM(r, 0);
}

int scope_each_member(const Scope *scope, ScopeVisit visit, void *context)
{
    SCOPED(walk_release) ProcessTreeWalk walk = {INTERNER_OF(uint32_t), INTERNER_OF(uint32_t), visit, context, true};
    SCOPED(array_release) IdArray pids = {0};
    int r = scope->cgroup_fds.count > 0;
    for (int pass = 0; pass < MAX_PASSES && r > 0; pass++) {
        scope_list_processes(&(Scope){.cgroup_fds = scope->cgroup_fds}, &pids);
        r = walk_on(&walk, &pids);
    }
    return MINIMUM(r, 0);
}

static int add_process(void *context, uint32_t pid, uint32_t tid)
{
    return pid == tid ? ARRAY_PUSH((IdArray *)context, pid) : 0;
}

/* Takes over the descriptor. */
static void list_cgroup(int fd, unsigned depth, IdArray *pids)
{
    AUTO(closedir) DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries)
        return fd_close(&fd);
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(fd_close) int members = openat(fd, "cgroup.procs", O_RDONLY | O_CLOEXEC);
    io_read_all(members, 16 * MIB, &text);
    for (char *at = (char *)buffer_text(&text), *end; *at; at = end + !!*end) {
        uint32_t pid = (uint32_t)strtoul(at, &end, 10);
        if (pid)
            (void)ARRAY_PUSH(pids, pid);
    }
    for (const struct dirent *entry; depth < MAX_CGROUP_DEPTH && (entry = readdir(entries));)
        if (entry->d_type == DT_DIR && !string_equal(entry->d_name, ".") && !string_equal(entry->d_name, ".."))
            list_cgroup(openat(fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC), depth + 1, pids);
}

void scope_list_processes(const Scope *scope, IdArray *pids)
{
    pids->count = 0;
    scope_each_thread(scope, add_process, pids);
    ARRAY_EACH(fd, &scope->cgroup_fds)
        list_cgroup(openat(*fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), 0, pids);
    AUTO(closedir) DIR *all = scope_is_whole_system(scope) ? opendir("/proc") : NULL;
    for (const struct dirent *entry; all && (entry = readdir(all));)
        if (entry->d_name[0] > '0' && entry->d_name[0] <= '9')
            (void)ARRAY_PUSH(pids, (uint32_t)strtoul(entry->d_name, NULL, 10));
}
