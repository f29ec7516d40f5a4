/* Names generated code from perf maps and jitdump. A sample waits until its process's file has been read past it. */
#include <inttypes.h>

#include "base/log.h"
#include "decode/namesakes.h"
#include "decode/runtimes/jit_names.h"
#include "model/runtime_notes.h"
#include "process/runtimes/jit_search.h"
#include "process/runtimes/runtime.h"

#define MODULE "[jit]"
#define OVER_QUOTA "[jit: too many names]"
#define MAX_BYTES (64 * MIB)

#define NO_FILE_PAUSE_NS NS_PER_S
#define FAILURE_PAUSE_NS NS_PER_MINUTE
#define KEEP_REPLACED_NS (30 * NS_PER_S)

typedef struct JitProgram {
    RuntimeProgram base;
    JitEvent last;
    JitPosition position;
    JitNames names;
    FunctionNamesakes namesakes;
    uint64_t read_ns;   /* the names have all that was written before */
    uint64_t paused_ns; /* samples up to this time do not wait */
    bool has_logged_no_file;
} JitProgram;

typedef struct Jit {
    Runtime runtime;
    Map programs;
    size_t bytes;
    Buffer name;
    LogLimit log_limit;
} Jit;

static Runtime *jit_create(void)
{
    Jit *jit = calloc(1, sizeof *jit);
    if (!jit)
        return NULL;
    jit->programs = MAP_KEYED_BY(ProgramKey);
    return &jit->runtime;
}

static size_t bytes_of(const JitProgram *program)
{
    return program->names.bytes + namesakes_memory(&program->namesakes);
}

static FunctionPlace place_of(const JitEntry *entry)
{
    return (FunctionPlace){entry->texts, jit_entry_source(entry), entry->line};
}

static void forget_names(Jit *jit, JitProgram *program)
{
    jit->bytes -= bytes_of(program);
    namesakes_release(&program->namesakes);
    jit_names_release(&program->names);
}

static void jit_free(Runtime *runtime)
{
    Jit *jit = CONTAINER_OF(runtime, Jit, runtime);
    MAP_EACH(JitProgram, program, &jit->programs) {
        forget_names(jit, program);
        free(program);
    }
    map_release(&jit->programs);
    buffer_release(&jit->name);
    free(jit);
}

static bool sweep_program(void *object, void *context)
{
    Jit *jit = context;
    JitProgram *program = object;
    uint64_t now_ns = jit->runtime.resolver->now_ns;
    size_t bytes = program->names.bytes;
    jit_names_forget(&program->names, now_ns - MINIMUM(now_ns, KEEP_REPLACED_NS));
    jit->bytes -= bytes - program->names.bytes;
    if (!runtime_program_is_over(&jit->runtime, &program->base))
        return false;
    forget_names(jit, program);
    free(program);
    return true;
}

static void jit_sweep(Runtime *runtime)
{
    Jit *jit = CONTAINER_OF(runtime, Jit, runtime);
    map_filter(&jit->programs, sweep_program, jit);
}

static void start_over(Jit *jit, JitProgram *program, uint64_t paused_ns)
{
    forget_names(jit, program);
    program->last = (JitEvent){.own_pid = program->last.own_pid};
    program->position = (JitPosition){0};
    program->read_ns = 0;
    program->paused_ns = paused_ns;
}

static void note_read_up_to(JitProgram *program, uint64_t time_ns)
{
    program->read_ns = time_ns;
    program->paused_ns = time_ns;
}

/* A time in the file counts if it can be right: not every writer uses the monotonic clock. */
static int add_entries(Jit *jit, JitProgram *program, const JitEvent *event, const JitBatch *batch)
{
    uint64_t latest_ns = MAXIMUM(event->changed_ns, program->read_ns);
    TAIL_EACH(JitEntry, entry, event, batch + 1) {
        bool is_timed = entry->time_ns >= event->answer.program.start_ns && entry->time_ns <= latest_ns;
        FunctionPlace place = place_of(entry);
        jit->bytes -= bytes_of(program);
        int r = jit_names_add(&program->names, entry, is_timed ? entry->time_ns : program->read_ns,
                              is_timed ? entry->time_ns : latest_ns);
        if (r == 0)
            r = namesakes_add(&program->namesakes, &place);
        jit->bytes += bytes_of(program);
        if (r < 0 || jit->bytes > MAX_BYTES)
            return -ENOMEM;
    }
    return 0;
}

static void take_batch(Jit *jit, JitProgram *program, const JitEvent *event)
{
    const JitBatch *batch = event->answer.base.header.size > sizeof *event ? (const void *)(event + 1) : NULL;
    if (batch && (batch->has_restarted || event->inode != program->last.inode))
        start_over(jit, program, 0);
    if (!batch || add_entries(jit, program, event, batch) < 0) {
        binaries_report(jit->runtime.resolver->binaries,
                        "the perf map or jitdump of process %" PRIu32 " %s, so its generated code has no names",
                        event->answer.program.pid, batch ? "would take all such names past 64 MiB" : "is damaged");
        return start_over(jit, program, event->answer.base.header.time_ns + FAILURE_PAUSE_NS);
    }
    program->position = batch->next;
    program->last = *event;
    if (batch->has_more)
        program->last.version = 0;
    else
        note_read_up_to(program, event->answer.base.header.time_ns);
}

static void log_no_file(Jit *jit, JitProgram *program)
{
    if (program->has_logged_no_file)
        return;
    program->has_logged_no_file = true;
    if (log_limit_allows(&jit->log_limit))
        log_debug("process %" PRIu32 " runs generated code, which has no names while it has no perf map or jitdump",
                  program->base.key.pid);
}

static bool jit_feed(Runtime *runtime, const RuntimeRecord *record)
{
    Jit *jit = CONTAINER_OF(runtime, Jit, runtime);
    const JitEvent *event = (const void *)record;
    JitProgram *program = runtime_program(runtime, &jit->programs, event->answer.program, sizeof *program);
    if (!program)
        return true;
    program->base.asked_ns = 0;

    uint64_t time_ns = record->header.time_ns;
    switch (event->finding) {
    case JIT_CHANGED:
        take_batch(jit, program, event);
        return true;
    case JIT_UNCHANGED:
        note_read_up_to(program, time_ns);
        return true;
    case JIT_PROCESS_GONE:
        program->paused_ns = time_ns;
        return true;
    case JIT_FOREIGN_FILE:
        binaries_report(runtime->resolver->binaries,
                        "the perf map or jitdump of process %" PRIu32 " is not used, since its user, %" PRIu32
                        ", does not own it; let the process write it, or chown it",
                        event->answer.program.pid, event->answer.program.uid);
        break;
    default:
        log_no_file(jit, program);
    }
    /* Names that are no longer kept up would go wrong. */
    start_over(jit, program, time_ns + NO_FILE_PAUSE_NS);
    return true;
}

/* A process makes its jitdump known by mapping it. */
static bool is_dump(const char *path)
{
    return string_after(path_base(path), "jit-") && string_ends_with(path, ".dump");
}

/* Returns whether an answer will come. */
static bool ask(Jit *jit, Lookup *lookup, JitProgram *program)
{
    Mapping *dump;
    if (runtime_program_awaits(&jit->runtime, &program->base) || !lookup_find_mapping(lookup, is_dump, &dump))
        return true;
    program->last.answer.program = program->base.key;
    return runtime_program_ask(&jit->runtime, &program->base,
                               jit_search_new(&program->last, program->position, dump ? dump->path : ""));
}

static GeneratedStep jit_step(Runtime *runtime, Lookup *lookup, const GeneratedFrame *frame, Stack *stack)
{
    Jit *jit = CONTAINER_OF(runtime, Jit, runtime);
    uint64_t time_ns = lookup->sample->header.time_ns;
    JitProgram *program = runtime_program(runtime, &jit->programs, program_key_of(lookup->sample), sizeof *program);
    if (!program)
        return GENERATED_UNKNOWN;
    if (time_ns > program->paused_ns) {
        if (!lookup->must_retry && !lookup->must_finish)
            lookup->must_retry = ask(jit, lookup, program);
        return GENERATED_UNKNOWN;
    }
    if (program->last.inode)
        runtime->resolver->hurried_ns = runtime->resolver->now_ns;

    const JitEntry *entry =
        time_ns <= program->read_ns ? jit_names_find(&program->names, frame->address, time_ns) : NULL;
    if (!entry || !*entry->texts)
        return GENERATED_UNKNOWN;

    FunctionPlace place = place_of(entry);
    buffer_clear(&jit->name);
    namesakes_qualify(&program->namesakes, &place, &jit->name);
    if (jit->name.failed)
        return GENERATED_UNKNOWN;

    RuntimeFunction named = {MODULE, buffer_text(&jit->name), place.source, place.line, NAME_FROM_FILE};
    CodeFile *function;
    NamePayer payer = name_payer_of(lookup->sample);
    int r = runtime_function_file(runtime, &payer, &named, &function);
    if (r == -EDQUOT) {
        runtime_push_stand_in(runtime, OVER_QUOTA, stack);
        return GENERATED_NAMED;
    }
    if (r < 0)
        return GENERATED_UNKNOWN;
    stack_push(stack, function, entry->line);
    return GENERATED_NAMED;
}

/* V8's code gets a name of its own where no file names any, by which a query can tell of the flag. */
static UnwindOutcome jit_finish(Runtime *runtime, Lookup *lookup, Stack *stack, size_t first, UnwindOutcome outcome)
{
    Jit *jit = CONTAINER_OF(runtime, Jit, runtime);
    ProgramKey key = program_key_of(lookup->sample);
    const JitProgram *program = jit->programs.count ? map_get(&jit->programs, &key) : NULL;
    if (!program || program->last.inode || runtime_find_frame(RUNTIME_V8, stack, first) == stack->count)
        return outcome;

    Binary *unnamed = binaries_named(runtime->resolver->binaries, FILE_USER, UNNAMED_V8_CODE);
    for (size_t i = first; unnamed && i < stack->count; i++)
        if (stack->frames[i].file == runtime->resolver->stand_ins[STAND_IN_GENERATED])
            stack->frames[i].file = &unnamed->file;
    return outcome;
}

const RuntimeModule runtime_jit = {.create = jit_create,
                                   .free = jit_free,
                                   .step = jit_step,
                                   .finish = jit_finish,
                                   .feed = jit_feed,
                                   .sweep = jit_sweep};
