#include "source/processes/handler.h"

#include <assert.h>
#include <stdio.h>
#include <sys/wait.h>

#include "source/processes/resident.h"
#include "source/processes/service_events.h"
#include "source/processes/sizes.h"

/* A process that scans no longer find may still be freeing its memory. After this, its record must have been lost. */
#define MISSING_MOST_NS NS_PER_MINUTE

/* The kernel mostly frees a process within this time. */
#define FREED_WITHIN_NS (250 * NS_PER_MS)

/* A child that is going to exec mostly does so within this time. */
#define EXEC_WITHIN_NS (100 * NS_PER_MS)

/* Between flushes, a process that goes on changing has one page checked in this time, on average. */
#define CHECK_OF_PAGE_NS (10 * NS_PER_MS)

/* What the stack table holds for a life that has ended. */
typedef struct EndedLife {
    Event header;
    Life *life;
} EndedLife;

static Lives *lives_of(EventHandler *handler)
{
    return CONTAINER_OF(handler, Lives, handler);
}

static void life_free(Life *life)
{
    buffer_release(&life->labels);
    array_release(&life->pages);
    free(life->executable);
    free(life->ending);
    free(life);
}

static void lose(Lives *lives)
{
    Sink *sink = lives->handler.context->sink;
    SOURCES_EACH(source, SOURCE_BIT(SOURCE_PROCESSES) | SOURCE_BIT(SOURCE_MEMORY))
        if (lives_have_source(lives, source))
            sink->lose(sink, source, LOSS_NO_MEMORY, 1);
}

static void relabel(Lives *lives, Life *life, const SampleRecord *identity)
{
    Labels labels;
    if (labeler_label(lives->handler.context->labeler, identity, &labels) < 0)
        return;
    buffer_clear(&life->labels);
    LABELS_EACH(name, labels)
        if (!string_equal(name, "thread"))
            labels_add(&life->labels, name, label_value(name));
}

static void tell_row(Lives *lives, Life *life, const ProcessRow *row, const char *exit, const char *limit)
{
    if (!lives_have_source(lives, SOURCE_PROCESSES))
        return;
    service_events_note_program(lives, life);
    Buffer *labels = &lives->labels;
    buffer_clear(labels);
    buffer_append(labels, life->labels.bytes, life->labels.size);
    labels_add(labels, LABEL_EXECUTABLE, life->executable ?: "");
    labels_add(labels, LABEL_PARENT, life->parent_name[0] ? life->parent_name : "outside");
    labels_add(labels, LABEL_EVENT, life->event ?: "");
    labels_add(labels, LABEL_EXIT, exit);
    labels_add(labels, LABEL_LIMIT, limit);
    Sink *sink = lives->handler.context->sink;
    if (labels->failed)
        return lose(lives);
    sink->add_process(sink, labels_in(labels), row);
}

static void finish_ending(Lives *lives, Life *life)
{
    const Ending *ending = life->ending;
    ARRAY_REMOVE(&lives->ended, life);
    tell_row(lives, life, &ending->row, ending->exit, ending->limit);
    if (lives_have_source(lives, SOURCE_MEMORY))
        resident_tell_last_state(lives, life, ending->exit);
    life_free(life);
}

static void submit_ending(Lives *lives, Life *life)
{
    assert(life->state == LIFE_EXITED);
    life->state = LIFE_ENDED;
    References references = {{life->program_stack}, life->seen_ns};
    resident_refer_to_pending(lives, life, &references);
    stack_table_submit(&lives->stacks, references, &(EndedLife){{.kind = EVENT_PROCESS}, life}, sizeof(EndedLife));
}

/* From the last to the first, since each may leave the array. */
static void submit_endings_before(Lives *lives, uint64_t time_ns)
{
    for (size_t i = lives->ended.count; i-- > 0;)
        if (lives->ended.items[i]->state == LIFE_EXITED && lives->ended.items[i]->seen_ns < time_ns)
            submit_ending(lives, lives->ended.items[i]);
}

/* Takes the life out of the table. The ending has its texts, and what its row needs of the record. */
static void end_life(Lives *lives, Life *life, uint64_t time_ns, Ending ending)
{
    ending.row.kind = life->state == LIFE_TOLD ? PROCESS_ROW_END : PROCESS_ROW_WHOLE;
    ending.row.count = 1;
    ending.row.pid = life->run.pid;
    ending.row.start_ns = (int64_t)life->began_ns;
    ending.row.end_ns = (int64_t)MAXIMUM(time_ns, life->began_ns);
    life->state = LIFE_EXITED;
    life->seen_ns = time_ns;
    map_remove(&lives->by_pid, &life->run.pid);
    commands_end(&lives->handler.context->labeler->commands, life->run, time_ns);
    service_events_note_end(lives, life, ending.exit);

    life->ending = malloc(sizeof ending);
    if (!life->ending || ARRAY_PUSH(&lives->ended, life) < 0) {
        life_free(life);
        return lose(lives);
    }
    *life->ending = ending;
}

static void feed_freed(Lives *lives, const FreedRecord *record)
{
    ARRAY_EACH(ended, &lives->ended) {
        Life *life = *ended;
        if (life->run.start_ns != record->process_start_ns || life->state != LIFE_EXITED ||
            string_equal(life->ending->exit, EXIT_EXEC))
            continue;
        life->ending->row.cpu_ns = record->cpu_ns - MINIMUM(record->cpu_ns, life->cpu_before_ns);
        return submit_ending(lives, life);
    }
}

/* The kernel's peak counts a process's earlier programs too, so it is this one's only if it has risen. */
static ProcessRow usage_at_end(const Life *life, const ProcessRecord *record)
{
    uint64_t peak_bytes = record->overall_peak_bytes > life->peak_before_bytes ? record->overall_peak_bytes : 0;
    return (ProcessRow){.cpu_ns = record->cpu_ns - MINIMUM(record->cpu_ns, life->cpu_before_ns),
                        .peak_bytes = MAXIMUM(peak_bytes, MAXIMUM(record->peak_bytes, life->peak_bytes))};
}

static void describe_exit(const ProcessRecord *record, Ending *ending)
{
    int status = (int)record->status;
    const char *signal = WIFEXITED(status) ? NULL : sigabbrev_np(WTERMSIG(status));
    if (record->flags & PROCESS_IS_OOM_VICTIM)
        snprintf(ending->exit, sizeof ending->exit, EXIT_OOM);
    else if (WIFEXITED(status))
        snprintf(ending->exit, sizeof ending->exit, "%d", WEXITSTATUS(status));
    else if (signal)
        snprintf(ending->exit, sizeof ending->exit, "SIG%s", signal);
    else
        snprintf(ending->exit, sizeof ending->exit, "SIG%d", WTERMSIG(status));

    const MemoryLimit *limit = &record->limit;
    if (record->flags & PROCESS_IS_OOM_VICTIM && limit->bytes)
        snprintf(ending->limit, sizeof ending->limit, "%.16s of %.*s", text_from_bytes(limit->bytes).text,
                 LIMIT_NAME_SIZE, limit->cgroup_name);
    else if (record->flags & PROCESS_IS_OOM_VICTIM)
        snprintf(ending->limit, sizeof ending->limit, "the machine's memory");
}

/* NULL without memory. Whatever had the pid before must have ended unseen. */
static Life *begin_life(Lives *lives, const SampleRecord *identity)
{
    Life *earlier = map_get(&lives->by_pid, &identity->pid);
    if (earlier)
        end_life(lives, earlier, earlier->seen_ns, (Ending){.exit = EXIT_UNKNOWN});
    Life *life = malloc(sizeof *life);
    if (life)
        *life = (Life){.run = program_run_of(identity),
                       .state = identity->process_start_ns < lives->began_ns ? LIFE_TOLD : LIFE_UNTOLD,
                       .began_ns = identity->process_start_ns,
                       .inherited_bytes = identity->process_start_ns < lives->began_ns ? UINT64_MAX : 0};
    if (life && map_put(&lives->by_pid, life) == 0)
        return life;
    free(life);
    lose(lives);
    return NULL;
}

static void take_program(Lives *lives, Life *life, const ProcessRecord *record)
{
    const HandlerContext *context = lives->handler.context;
    life->program_stack = record->program_stack;
    life->peak_before_bytes = record->overall_peak_bytes;
    if (!record->path_bytes)
        return;

    char path[PROCESS_MAX_PATH_BYTES + 1] = "";
    size_t end = record->path_bytes;
    for (const char *name = process_record_path(record); end; name += strlen(name) + 1) {
        size_t length = strlen(name);
        end -= length + 1;
        path[end] = '/';
        /* NOLINTNEXTLINE(bugprone-not-null-terminated-result): the path is filled from its end */
        memcpy(path + end + 1, name, length);
    }
    free(EXCHANGE(life->executable, strdup(path)));

    buffer_clear(&lives->labels);
    command_line_describe(context->commands, process_record_arguments(record), record->argument_bytes, &lives->labels);
    commands_set(&context->labeler->commands, life->run, buffer_text(&lives->labels));
}

static void inherit_program(Lives *lives, Life *life, const ProcessRecord *record)
{
    Commands *commands = &lives->handler.context->labeler->commands;
    const Life *parent = lives_find(lives, record->parent_pid, record->parent_start_ns);
    if (!parent || parent->run.exec_id != life->run.exec_id || !parent->executable)
        return;
    free(EXCHANGE(life->executable, strdup(parent->executable)));
    commands_set(commands, life->run, commands_get(commands, parent->run));
}

/* A fork that is soon followed by an exec is one start. Returns the life of the new program, or NULL. */
static Life *follow_exec(Lives *lives, Life *life, const ProcessRecord *record)
{
    Life before = *life;
    if (life->has_execed || life->state == LIFE_TOLD)
        end_life(lives, life, record->header.time_ns, (Ending){.row = usage_at_end(life, record), .exit = EXIT_EXEC});
    else {
        commands_end(&lives->handler.context->labeler->commands, life->run, record->header.time_ns);
        life_free(map_remove(&lives->by_pid, &life->run.pid));
    }

    life = begin_life(lives, &record->identity);
    if (!life)
        return NULL;
    memcpy(life->parent_name, before.parent_name, sizeof life->parent_name);
    life->state = LIFE_UNTOLD;
    life->inherited_bytes = 0;
    if (before.has_execed || before.state == LIFE_TOLD) {
        life->began_ns = record->header.time_ns;
        life->cpu_before_ns = record->cpu_ns;
    }
    return life;
}

static bool has_ended(const Lives *lives, const SampleRecord *identity)
{
    return identity->pid == lives->last_ended.pid && identity->process_start_ns == lives->last_ended.start_ns;
}

/* NULL for a record that an iterator made just before the process went on, and without memory. */
static Life *life_for(Lives *lives, const ProcessRecord *record)
{
    const SampleRecord *identity = &record->identity;
    Life *life = lives_find(lives, identity->pid, identity->process_start_ns);
    if (!life && has_ended(lives, identity))
        return NULL;
    if (!life)
        life = begin_life(lives, identity);
    else if (record->step != PROCESS_EXECED && record->step != PROCESS_EXITED &&
             identity->exec_id != life->run.exec_id &&
             (identity->exec_id < life->run.exec_id || identity->flags & SAMPLE_EXEC))
        return NULL;
    if (life && record->step == PROCESS_EXECED)
        return follow_exec(lives, life, record);
    return life;
}

/* The first parent counts, and not the one that an orphan is given. */
static void name_parent(const Lives *lives, Life *life, const ProcessRecord *record)
{
    if (life->parent_name[0])
        return;
    const Life *parent = lives_find(lives, record->parent_pid, record->parent_start_ns);
    const char *name =
        parent && !record->parent_name[0] ? labels_get(labels_in(&parent->labels), "comm") : record->parent_name;
    snprintf(life->parent_name, sizeof life->parent_name, "%.*s", SAMPLE_NAME_SIZE, name);
}

static void feed_process(Lives *lives, const ProcessRecord *record)
{
    Life *life = life_for(lives, record);
    if (!life)
        return;
    life->seen_ns = record->header.time_ns;
    life->flags = record->flags;
    life->has_execed |= record->step == PROCESS_EXECED;
    name_parent(lives, life, record);

    if (record->step == PROCESS_FORKED)
        inherit_program(lives, life, record);
    else if (record->step == PROCESS_EXECED || record->step == PROCESS_LISTED)
        take_program(lives, life, record);
    else if (record->step == PROCESS_SCANNED)
        sizes_take(life, record);
    relabel(lives, life, &record->identity);
    if (record->step == PROCESS_EXECED)
        service_events_note_exec(lives, life);
    if (record->step != PROCESS_EXITED)
        return;

    if (record->sizes[MEMORY_ANONYMOUS] && !(record->flags & PROCESS_IS_OOM_VICTIM)) /* that may have been reaped */
        life->anonymous_bytes = record->sizes[MEMORY_ANONYMOUS];
    Ending ending = {.row = usage_at_end(life, record)};
    describe_exit(record, &ending);
    lives->last_ended = life_process(life);
    end_life(lives, life, record->header.time_ns, ending);
}

static void end_missing_lives(Lives *lives, uint64_t time_ns)
{
    SCOPED(array_release) ARRAY(Life *) missing = {0};
    MAP_EACH(Life, life, &lives->by_pid)
        if (life->seen_ns + MISSING_MOST_NS < time_ns)
            (void)ARRAY_PUSH(&missing, life);
    ARRAY_EACH(life, &missing)
        end_life(lives, *life, (*life)->seen_ns, (Ending){.exit = EXIT_UNKNOWN});
}

static void feed_scan_end(Lives *lives, const ScanEndEvent *scan)
{
    end_missing_lives(lives, scan->began_ns);
    submit_endings_before(lives, UINT64_MAX);
    commands_sweep(&lives->handler.context->labeler->commands, scan->began_ns);
    if (lives_have_source(lives, SOURCE_MEMORY))
        sizes_tell(lives, scan);
}

static bool has_pending_program(const Lives *lives, const Life *life)
{
    const StackEntry *entry = stack_table_get(&lives->stacks, life->program_stack);
    return entry && entry->is_pending;
}

/* A scan that fell between a fork and its exec would otherwise make two starts of them. */
static bool may_exec_soon(const Life *life, uint64_t time_ns)
{
    return !life->has_execed && time_ns < life->began_ns + EXEC_WITHIN_NS;
}

static void finish_state(Lives *lives, const ScanEndEvent *scan)
{
    MAP_EACH(Life, life, &lives->by_pid) {
        if (has_pending_program(lives, life) || may_exec_soon(life, scan->header.time_ns))
            continue;
        if (life->state == LIFE_UNTOLD) {
            int64_t began_ns = (int64_t)life->began_ns;
            ProcessRow row = {.kind = PROCESS_ROW_START, .count = 1, began_ns, began_ns, .pid = life->run.pid};
            tell_row(lives, life, &row, "", "");
            life->state = LIFE_TOLD;
        }
        service_events_note_program(lives, life);
    }
    if (lives_have_source(lives, SOURCE_MEMORY))
        resident_tell(lives, scan);

    MAP_EACH(Life, life, &lives->by_pid)
        resident_keep_stacks(lives, life, scan->header.time_ns);
    ARRAY_EACH(life, &lives->ended)
        resident_keep_stacks(lives, *life, scan->header.time_ns);
    stack_table_sweep(&lives->stacks, MINIMUM(scan->header.time_ns, lives->stacks.held_since_ns));
}

/* It waits for a few of the stacks that are still being unwound, which mostly wait for the same files as the others. */
static void feed_state(Lives *lives, const ScanEndEvent *scan)
{
    References references = {.since_ns = scan->since_ns};
    MAP_EACH(Life, life, &lives->by_pid) {
        if (has_pending_program(lives, life))
            references.ids[0] = MAXIMUM(references.ids[0], life->program_stack);
        resident_refer_to_pending(lives, life, &references);
    }
    stack_table_submit(&lives->stacks, references, scan, sizeof *scan);
}

static void finish_record(void *owner, const void *record)
{
    const Event *event = record;
    if (event->kind == EVENT_PROCESS)
        finish_ending(owner, ((const EndedLife *)record)->life);
    else if (event->kind == EVENT_TOUCH)
        resident_finish_touch(owner, record);
    else
        finish_state(owner, record);
}

static void feed_pages(Lives *lives, const PagesEvent *event)
{
    Life *life = lives_find(lives, event->pid, event->process_start_ns);
    if (life)
        pages_take_findings(&life->pages, event);
}

static void take_event(EventHandler *handler, const Event *event)
{
    Lives *lives = lives_of(handler);
    if (event->kind == EVENT_PROCESS)
        feed_process(lives, (const ProcessRecord *)event);
    else if (event->kind == EVENT_TOUCH)
        resident_take_touch(lives, (const TouchRecord *)event);
    else if (event->kind == EVENT_FREED)
        feed_freed(lives, (const FreedRecord *)event);
    else if (event->kind == EVENT_PAGES)
        feed_pages(lives, (const PagesEvent *)event);
    else if (event->kind == EVENT_SCAN_END)
        feed_scan_end(lives, (const ScanEndEvent *)event);
    else
        feed_state(lives, (const ScanEndEvent *)event);
}

static SampleNeed announce_sample(EventHandler *handler, const SampleRecord *record)
{
    Lives *lives = lives_of(handler);
    if (stack_table_open(&lives->stacks, record, STACK_ENTRY_FRAMES))
        return SAMPLE_NEEDS_STACK;
    lose(lives);
    return SAMPLE_NEEDS_NOTHING;
}

static void take_stack(EventHandler *handler, const SampleRecord *record, const Stack *stack)
{
    stack_table_fill_frames(handler->stacks, record->stack_id, stack);
}

static void advance(EventHandler *handler, uint64_t now_ns)
{
    Lives *lives = lives_of(handler);
    lives->began_ns = lives->began_ns ?: now_ns;
    submit_endings_before(lives, now_ns - MINIMUM(now_ns, FREED_WITHIN_NS));
}

static void lives_init(EventHandler *handler)
{
    Lives *lives = lives_of(handler);
    lives->by_pid = MAP_KEYED_BY(uint32_t);
    lives->services = MAP_KEYED_BY(uint64_t);
    lives->most_pages = MOST_PAGES_OF_PROCESS;
    lives->stacks = stack_table_make(finish_record, lives);
    handler->stacks = &lives->stacks;
}

static void lives_release(EventHandler *handler)
{
    Lives *lives = lives_of(handler);
    MAP_EACH(Life, life, &lives->by_pid)
        life_free(life);
    map_release(&lives->by_pid);
    ARRAY_EACH(life, &lives->ended)
        life_free(*life);
    array_release(&lives->ended);
    service_events_release(lives);
    stack_table_release(&lives->stacks);
    buffer_release(&lives->labels);
}

void process_handler_list_pages(EventHandler *handler, PageChoice choice, uint64_t now_ns, Buffer *events)
{
    SCOPED(array_release) ARRAY(uint64_t) addresses = {0};
    MAP_EACH(Life, life, &lives_of(handler)->by_pid) {
        if (life->flags & PROCESS_IS_LOCKED)
            continue;
        bool is_due = choice == PAGES_OF_CHANGED || now_ns >= life->listed_ns + life->pages.count * CHECK_OF_PAGE_NS;
        bool takes_all = is_due && EXCHANGE(life->has_changed, false);
        life->listed_ns = takes_all ? now_ns : life->listed_ns;
        addresses.count = 0;
        ARRAY_EACH(page, &life->pages)
            if (takes_all || page->state == PAGE_IS_UNCHECKED)
                (void)ARRAY_PUSH(&addresses, page->address);
        PagesEvent event = {{.kind = EVENT_PAGES}, 0, life->run.start_ns, life->run.pid, (uint32_t)addresses.count};
        if (addresses.count)
            event_append(events, &event, sizeof event, addresses.items, addresses.count * sizeof *addresses.items);
    }
}

const EventHandlerKind process_handler = {
    .size = sizeof(Lives),
    .event_kinds = {EVENT_PROCESS, EVENT_FREED, EVENT_TOUCH, EVENT_PAGES, EVENT_SCAN_END, EVENT_STATE},
    .purposes = PURPOSE_BIT(SAMPLE_OF_TOUCH) | PURPOSE_BIT(SAMPLE_OF_PROGRAM),
    .init = lives_init,
    .release = lives_release,
    .take_event = take_event,
    .announce_sample = announce_sample,
    .take_stack = take_stack,
    .advance = advance,
};
