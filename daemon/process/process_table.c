#include "process/process_table.h"

#include "base/clock.h"

#define MAX_PROCESSES 65536

/* A sampled process stays until the window of its last sample has asked whether it was alive. */
#define KEEP_ENDED_NS NS_PER_S
#define KEEP_ENDED_SAMPLED_NS (30 * NS_PER_S)
#define KEEP_IDLE_NS (15 * NS_PER_MINUTE)

#define RESCAN_FIRST_PAUSE_NS NS_PER_S
#define RESCAN_LONGEST_PAUSE_NS (2 * NS_PER_MINUTE)

static void process_free(Process *process)
{
    if (process)
        address_space_unref(process->space);
    free(process);
}

void process_table_release(ProcessTable *table)
{
    MAP_EACH(Process, process, &table->by_pid)
        process_free(process);
    map_release(&table->by_pid);
}

Process *process_table_get(const ProcessTable *table, uint32_t pid)
{
    return map_get(&table->by_pid, &pid);
}

/* Replaces whatever had the pid, and takes over `space`. On failure the pid is unknown. */
static Process *begin(ProcessTable *table, uint32_t pid, AddressSpace *space, uint64_t time_ns)
{
    process_free(map_remove(&table->by_pid, &pid));
    Process *process = space && table->by_pid.count < MAX_PROCESSES ? malloc(sizeof *process) : NULL;
    if (!process) {
        address_space_unref(space);
        return NULL;
    }
    *process = (Process){.pid = pid, .threads = 1, .born_ns = time_ns, .active_ns = time_ns, .space = space};
    if (map_put(&table->by_pid, process) == 0)
        return process;
    process_free(process);
    return NULL;
}

static Process *find_or_begin(ProcessTable *table, uint32_t pid, uint64_t time_ns)
{
    Process *process = process_table_get(table, pid);
    if (!process)
        return begin(table, pid, address_space_new_unknown(pid), time_ns);
    process->active_ns = time_ns;
    return process;
}

static void replace_space(Process *process, AddressSpace *space, uint64_t time_ns)
{
    if (!space)
        return;
    address_space_unref(EXCHANGE(process->space, space));
    process->born_ns = time_ns;
}

static void forget_space(Process *process, uint64_t time_ns)
{
    replace_space(process, address_space_new_unknown(process->pid), time_ns);
}

static void doubt_space(Process *process, uint64_t time_ns)
{
    replace_space(process, address_space_new_doubted(process->pid, process->space), time_ns);
}

static void apply_fork(ProcessTable *table, const TaskEvent *task)
{
    uint64_t time_ns = task->header.time_ns;
    if (task->pid != task->tid) {
        Process *process = process_table_get(table, task->pid);
        if (process)
            process->threads++;
        return;
    }
    /* The parent is 0 when it lies outside profd's pid namespace. */
    const Process *parent = task->parent_pid ? find_or_begin(table, task->parent_pid, time_ns) : NULL;
    AddressSpace *space = parent ? address_space_ref(parent->space) : address_space_new_unknown(task->pid);
    Process *child = begin(table, task->pid, space, time_ns);
    if (child)
        child->parent_pid = task->parent_pid;
}

static void apply_exec(ProcessTable *table, const TaskEvent *task)
{
    const Process *known = process_table_get(table, task->pid);
    Process before = known ? *known : (Process){0};
    Process *process = begin(table, task->pid, address_space_new(), task->header.time_ns);
    if (process) {
        process->parent_pid = before.parent_pid;
        process->start_ns = before.start_ns;
        process->is_sampled = before.is_sampled;
    }
}

static void apply_exit(ProcessTable *table, const TaskEvent *task)
{
    Process *process = process_table_get(table, task->pid);
    if (!process)
        return;
    process->threads--;
    process->leader_exited |= task->pid == task->tid;
    if (process->leader_exited && process->threads <= 0)
        process->ended_ns = task->header.time_ns;
}

static void apply_forget(ProcessTable *table, const TaskEvent *task)
{
    Process *process = process_table_get(table, task->pid);
    if (process)
        forget_space(process, task->header.time_ns);
}

/* The record does not tell moved code from a JIT's in the place of an unloaded library, so the next sample there scans.
 */
static void apply_unsettled_map(Process *process, const MapEvent *map)
{
    AddressSpace *space = address_space_new_doubted(process->pid, process->space);
    if (space && address_space_unsettle(space, map) == 0)
        return replace_space(process, space, map->header.time_ns);
    address_space_unref(space);
    forget_space(process, map->header.time_ns);
}

static void apply_map(ProcessTable *table, const MapEvent *map)
{
    Process *process = find_or_begin(table, map->pid, map->header.time_ns);
    if (!process)
        return;
    if (address_space_may_be_moved_code(process->space, map))
        return apply_unsettled_map(process, map);
    if (address_space_map(&process->space, map) == 0)
        return;
    doubt_space(process, map->header.time_ns);
    if (address_space_map(&process->space, map) < 0)
        forget_space(process, map->header.time_ns);
}

/* A scan counts only if the process ran one program all through it. */
static void apply_scan(ProcessTable *table, const ScanEvent *scan)
{
    Process *process = process_table_get(table, scan->pid);
    Origin *origin = process ? process->space->origin : NULL;
    if (origin && origin->state != ORIGIN_SCANNED && process->born_ns <= scan->began_ns && scan_next(scan, NULL))
        address_space_fill_origin(process->space, scan);
}

void process_table_apply(ProcessTable *table, const Event *event)
{
    switch (event->kind) {
    case EVENT_MAP:
        return apply_map(table, (const MapEvent *)event);
    case EVENT_FORK:
        return apply_fork(table, (const TaskEvent *)event);
    case EVENT_EXEC:
        return apply_exec(table, (const TaskEvent *)event);
    case EVENT_EXIT:
        return apply_exit(table, (const TaskEvent *)event);
    case EVENT_SCAN:
        return apply_scan(table, (const ScanEvent *)event);
    case EVENT_FORGET:
        return apply_forget(table, (const TaskEvent *)event);
    case EVENT_RESET:
        MAP_EACH(Process, process, &table->by_pid)
            forget_space(process, event->time_ns);
        return;
    default:
        return;
    }
}

Process *process_table_match(ProcessTable *table, const SampleRecord *sample)
{
    uint64_t time_ns = sample->header.time_ns;
    Process *process = find_or_begin(table, sample->pid, time_ns);
    if (!process)
        return NULL;
    bool is_same = process->start_ns == sample->process_start_ns && process->exec_id == sample->exec_id;
    if (time_ns < process->born_ns && !(process->is_identified && is_same))
        return NULL;

    /* In an exec the id changes before or after the record. Otherwise a fork or an exec went unseen. */
    bool has_program = !(sample->flags & SAMPLE_EXEC);
    bool is_newer = sample->process_start_ns > process->born_ns && process->ended_ns;
    if (has_program && (is_newer || (process->is_identified && !is_same)))
        process = begin(table, sample->pid, address_space_new_unknown(sample->pid), time_ns);
    if (!process)
        return NULL;

    process->start_ns = sample->process_start_ns;
    process->is_sampled = true;
    if (has_program) {
        process->exec_id = sample->exec_id;
        process->is_identified = true;
    }
    /* Threads that predate the table were not counted. */
    if (!(sample->flags & SAMPLE_EXIT) && time_ns > process->ended_ns)
        process->ended_ns = 0;
    return process;
}

void process_table_notice(ProcessTable *table, const SampleRecord *record)
{
    Process *process = process_table_get(table, record->pid);
    if (process && !process->start_ns && !process->ended_ns && record->header.time_ns >= process->born_ns)
        process->start_ns = record->process_start_ns;
}

void process_doubt(Process *process, uint64_t now_ns)
{
    const Origin *origin = process->space->origin;
    if (process->ended_ns || (origin && origin->state != ORIGIN_SCANNED) ||
        now_ns < process->born_ns + MAXIMUM(process->rescan_pause_ns, RESCAN_FIRST_PAUSE_NS))
        return;
    process->rescan_pause_ns = MINIMUM(2 * (now_ns - process->born_ns), (uint64_t)RESCAN_LONGEST_PAUSE_NS);
    doubt_space(process, now_ns);
}

bool process_table_was_alive(const ProcessTable *table, ProcessId id, uint64_t time_ns)
{
    const Process *process = process_table_get(table, id.pid);
    return process && process->start_ns == id.start_ns && (!process->ended_ns || process->ended_ns >= time_ns);
}

static bool drop_if_stale(void *object, void *context)
{
    Process *process = object;
    uint64_t now_ns = *(const uint64_t *)context, until_ns = process->active_ns + KEEP_IDLE_NS;
    if (process->ended_ns)
        until_ns = process->ended_ns + (process->is_sampled ? KEEP_ENDED_SAMPLED_NS : KEEP_ENDED_NS);
    if (now_ns < until_ns)
        return false;
    process_free(process);
    return true;
}

void process_table_sweep(ProcessTable *table, uint64_t now_ns)
{
    map_filter(&table->by_pid, drop_if_stale, &now_ns);
}
