#include "process/runtimes/runtime.h"

#include <assert.h>

#include "base/hash.h"
#include "process/labeler.h"

#define MAX_PROGRAMS 4096
#define KEEP_ENDED_NS (20 * NS_PER_S)
#define KEEP_IDLE_NS (15 * NS_PER_MINUTE)

NamePayer name_payer_of(const SampleRecord *sample)
{
    NamePayer payer = {.service = labeler_service_key(sample), .uid = sample->uid};
    memcpy(payer.process_name, sample->process_name, sizeof payer.process_name);
    return payer;
}

static int admit_name(const Runtime *runtime, const NamePayer *payer, const RuntimeFunction *function)
{
    size_t name_size = strlen(function->name), source_size = strlen(function->source);
    uint64_t hash = (uint64_t)payer->uid << 32 | function->first_line;
    hash = hash_stable(function->name, name_size, hash);
    hash = hash_stable(function->source, source_size, hash);
    if (name_quota_knows(runtime->quota, hash))
        return 0;

    NewName name = {hash, name_size + source_size, function->origin, payer->service};
    QuotaVerdict verdict = name_quota_charge(runtime->quota, &name, runtime->resolver->now_ns);
    if (verdict == QUOTA_JUST_EXCEEDED)
        binaries_report(runtime->resolver->binaries,
                        "the program %.*s keeps running functions with new names, more than the store takes from one "
                        "service, so some of its frames are shown as 'too many names'",
                        SAMPLE_NAME_SIZE, payer->process_name);
    return verdict == QUOTA_GRANTED ? 0 : -EDQUOT;
}

int runtime_function_file(const Runtime *runtime, const NamePayer *payer, const RuntimeFunction *function,
                          CodeFile **ret)
{
    int r = admit_name(runtime, payer, function);
    if (r < 0)
        return r;
    CodeFile *file =
        binaries_function(runtime->resolver->binaries, function->module, payer->uid, function->name, function->source);
    if (!file)
        return -ENOMEM;
    *ret = file;
    return 0;
}

void runtime_push_stand_in(const Runtime *runtime, const char *text, Stack *stack)
{
    Binary *stand_in = binaries_named(runtime->resolver->binaries, FILE_USER, text);
    if (stand_in)
        stack_push(stack, &stand_in->file, FRAME_NO_OFFSET);
}

size_t runtime_find_frame(RuntimeKind kind, const Stack *stack, size_t first)
{
    for (size_t i = stack->count; i-- > first;)
        if (runtime_facts_of(stack->frames[i].file)->kind == kind)
            return i;
    return stack->count;
}

void runtime_report_unknown(const Runtime *runtime, const CodeFile *file, const char *name, const char *known_versions)
{
    const RuntimeFacts *facts = runtime_facts_of(file);
    binaries_report(runtime->resolver->binaries,
                    "%.512s is %s %.*s, or a build of it, that profd does not know, so its stacks have native "
                    "frames only; %s are known",
                    file->path, name, (int)sizeof facts->version, facts->version, known_versions);
}

/* The samples that are on their way still lack a tail, so a program is taught at most once a second. */
static void teach(const Runtime *runtime, ReaderTeacher *teacher, const SampleRecord *sample, const CodeFile *file)
{
    if (sample->program == teacher->program && sample->header.time_ns < teacher->time_ns + NS_PER_S)
        return;
    Resolver *resolver = runtime->resolver;
    teacher->program = sample->program;
    teacher->time_ns = resolver->now_ns;

    const RuntimeFacts *facts = runtime_facts_of(file);
    if (!facts->layout.id)
        return runtime_report_unknown(runtime, file, teacher->name, teacher->known_versions);
    if (!resolver->host)
        return;

    Lesson lesson = {sample->program, facts->layout};
    lesson.layout.runtime = (uint16_t)facts->kind;
    lessons_add(binaries_lessons(resolver->binaries), &lesson);
    resolver->host->teach_layout(resolver->host, lesson.program, &lesson.layout);
    if (log_limit_allows(&teacher->log_limit))
        log_debug("process %u runs %s %.*s from %s; samples of its program have native frames only until now",
                  sample->pid, teacher->name, (int)sizeof facts->version, facts->version, file->path);
}

bool runtime_check_layout(const Runtime *runtime, ReaderTeacher *teacher, const SampleRecord *sample,
                          const CodeFile *file)
{
    if (sample->layout_id && runtime_facts_of(file)->layout.id == sample->layout_id)
        return true;
    teach(runtime, teacher, sample, file);
    return false;
}

static RuntimeProgram *add_program(Map *programs, ProgramKey key, size_t size)
{
    assert(size >= sizeof(RuntimeProgram));
    if (programs->count >= MAX_PROGRAMS)
        return NULL;
    AUTO(free) RuntimeProgram *program = calloc(1, size);
    if (!program)
        return NULL;
    program->key = key;
    if (map_put(programs, program) < 0)
        return NULL;
    return TAKE(program);
}

void *runtime_program(const Runtime *runtime, Map *programs, ProgramKey key, size_t size)
{
    RuntimeProgram *program = map_get(programs, &key);
    if (!program)
        program = add_program(programs, key, size);
    if (program)
        program->used_ns = runtime->resolver->now_ns;
    return program;
}

bool runtime_program_is_over(const Runtime *runtime, const RuntimeProgram *program)
{
    const Resolver *resolver = runtime->resolver;
    ProcessId id = {program->key.start_ns, program->key.pid};
    bool is_alive = process_table_was_alive(resolver->processes, id, resolver->now_ns);
    return resolver->now_ns > program->used_ns + (is_alive ? KEEP_IDLE_NS : KEEP_ENDED_NS);
}

bool runtime_program_awaits(const Runtime *runtime, const RuntimeProgram *program)
{
    return program->asked_ns && runtime->resolver->now_ns < program->asked_ns + KEEP_ENDED_NS;
}

bool runtime_program_ask(const Runtime *runtime, RuntimeProgram *program, Inquiry *inquiry)
{
    Host *host = runtime->resolver->host;
    bool is_asked = inquiry != NULL;
    if (host)
        is_asked = host->inquire(host, inquiry);
    else
        free(inquiry); /* the answer is in the capture */
    program->asked_ns = is_asked ? runtime->resolver->now_ns : 0;
    return is_asked;
}
