#include "import/perf/tasks.h"

#include <limits.h>
#include <stdio.h>

#define KERNEL_PID UINT32_MAX
#define MISC_HAS_BUILD_ID 0x4000
#define BUILD_ID_BYTES 20

void perf_tasks_release(PerfTasks *tasks)
{
    MAP_EACH(PerfTask, task, &tasks->by_tid) {
        address_space_unref(task->space);
        buffer_release(&task->labels);
        free(task);
    }
    map_release(&tasks->by_tid);
    perf_kernel_release(&tasks->kernel);
}

PerfTask *perf_tasks_get(PerfTasks *tasks, uint32_t tid)
{
    PerfTask *known = map_get(&tasks->by_tid, &tid);
    AUTO(free) PerfTask *task = known ? NULL : calloc(1, sizeof *task);
    if (!task)
        return known;
    task->tid = tid;
    snprintf(task->name, sizeof task->name, "%s", tid ? "" : "swapper");
    return map_put(&tasks->by_tid, task) < 0 ? NULL : TAKE(task);
}

Labels perf_task_labels(PerfTask *thread, const PerfTask *process)
{
    uint32_t version = thread->version + process->version;
    if (thread->labelled_process != process || thread->labelled_version != version || thread->labels.failed) {
        const char *name = *process->name ? process->name : thread->name;
        buffer_clear(&thread->labels);
        labels_add(&thread->labels, LABEL_SERVICE, *name ? name : "unknown");
        labels_add(&thread->labels, "comm", name);
        labels_add(&thread->labels, "thread", thread->name);
        thread->labelled_process = process;
        thread->labelled_version = version;
    }
    return labels_in(&thread->labels);
}

static uint32_t next_u32(Cursor *cursor)
{
    return (uint32_t)cursor_fixed(cursor, 4);
}

static int map_file(PerfTasks *tasks, uint32_t pid, MapEvent *map, char *path, const char *build_id)
{
    static const char deleted[] = " (deleted)";
    build_id = *build_id ? build_id : perf_header_build_id(tasks->kernel.header, path);
    if (string_ends_with(path, deleted))
        path[strlen(path) - strlen(deleted)] = '\0';
    bool is_file = (*path == '/' && !string_after(path, "//") && !string_after(path, "/memfd:") &&
                    !string_after(path, "/anon_hugepage") && !string_equal(path, "/dev/zero")) ||
                   string_equal(path, "[vdso]");
    PerfTask *process = perf_tasks_get(tasks, pid);
    uint32_t number;
    if (!process)
        return -ENOMEM;
    if (!process->space)
        process->space = address_space_new();
    if (!process->space || !code_files_add(&tasks->kernel.import->files, FILE_USER, is_file ? path : "[anon]",
                                           is_file ? build_id : "", is_file ? map->inode.inode : 0, &number))
        return -ENOMEM;
    map->inode.inode = number;
    return address_space_map(&process->space, map) == -ENOMEM ? -ENOMEM : 0;
}

static int apply_map(PerfTasks *tasks, const PerfRecord *record)
{
    Cursor body = record->body;
    NamelessMap mapping = {.bytes = {0}};
    MapEvent *map = &mapping.map;
    char path[PATH_MAX], build_id[BUILD_ID_TEXT_SIZE] = "";
    uint32_t pid = (uint32_t)cursor_fixed(&body, 8);
    map->start = cursor_fixed(&body, 8);
    if (__builtin_add_overflow(map->start, cursor_fixed(&body, 8), &map->end))
        map->end = UINT64_MAX;
    map->offset = cursor_fixed(&body, 8);
    Cursor identity = cursor_take(&body, record->type == PERF_RECORD_MMAP2 ? 32 : 0);
    uint16_t mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (body.failed || map->start >= map->end || record->misc & PERF_RECORD_MISC_MMAP_DATA ||
        mode > PERF_RECORD_MISC_USER)
        return 0;
    if (record->type == PERF_RECORD_MMAP2 && record->misc & MISC_HAS_BUILD_ID)
        build_id_format(identity.at + 4, MINIMUM(identity.at[0], BUILD_ID_BYTES), build_id);
    else if (record->type == PERF_RECORD_MMAP2)
        memcpy(&map->inode.inode, identity.at + 8, sizeof map->inode.inode);
    perf_copy_text(body, path, sizeof path);
    return pid == KERNEL_PID || mode == PERF_RECORD_MISC_KERNEL ? perf_kernel_map(&tasks->kernel, map, path, build_id)
                                                                : map_file(tasks, pid, map, path, build_id);
}

static int apply_name(PerfTasks *tasks, const PerfRecord *record)
{
    Cursor body = record->body;
    next_u32(&body);
    PerfTask *thread = perf_tasks_get(tasks, next_u32(&body));
    if (!thread)
        return -ENOMEM;
    perf_copy_text(body, thread->name, sizeof thread->name);
    thread->version++;
    if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
        address_space_unref(TAKE(thread->space));
    return 0;
}

/* perf also makes up a fork for each process that was running already, which inherits nothing. */
static int apply_fork(PerfTasks *tasks, const PerfRecord *record)
{
    Cursor body = record->body;
    uint32_t pid = next_u32(&body), parent_pid = next_u32(&body);
    PerfTask *child = perf_tasks_get(tasks, next_u32(&body));
    const PerfTask *parent = perf_tasks_get(tasks, next_u32(&body)), *process = perf_tasks_get(tasks, parent_pid);
    if (!child || !parent || !process)
        return -ENOMEM;
    if (body.failed || child == parent || child == process)
        return 0;
    if (parent->tid)
        memcpy(child->name, parent->name, sizeof child->name);
    child->version++;
    bool inherits = pid != parent_pid && !(record->misc & PERF_RECORD_MISC_FORK_EXEC);
    address_space_unref(EXCHANGE(child->space, inherits ? address_space_ref(process->space) : NULL));
    return 0;
}

int perf_tasks_apply(PerfTasks *tasks, const PerfRecord *record)
{
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return apply_map(tasks, record);
    case PERF_RECORD_COMM:
        return apply_name(tasks, record);
    case PERF_RECORD_FORK:
        return apply_fork(tasks, record);
    default:
        return 0;
    }
}
