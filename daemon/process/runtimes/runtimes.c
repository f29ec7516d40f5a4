#include "process/runtimes/runtimes.h"

#include <assert.h>

#include "process/runtimes/runtime.h"

#define MAX_CODE_BYTES (32 * MIB)

/* Until BPF has sent it again, and the samples that wait have been given up. */
#define KEEP_CODE_NS (((uint64_t)1 << RUNTIME_EPOCH_BITS) + 30 * NS_PER_S)

extern const RuntimeModule runtime_cpython;
extern const RuntimeModule runtime_hotspot;
extern const RuntimeModule runtime_v8;
extern const RuntimeModule runtime_perl;
extern const RuntimeModule runtime_php;
extern const RuntimeModule runtime_ruby;
extern const RuntimeModule runtime_dotnet;
extern const RuntimeModule runtime_go;
extern const RuntimeModule runtime_luajit;
extern const RuntimeModule runtime_erlang;
extern const RuntimeModule runtime_jit;

static const RuntimeModule *const modules[RUNTIME_KIND_COUNT] = {
    [RUNTIME_CPYTHON] = &runtime_cpython, [RUNTIME_HOTSPOT] = &runtime_hotspot, [RUNTIME_V8] = &runtime_v8,
    [RUNTIME_PERL] = &runtime_perl,       [RUNTIME_PHP] = &runtime_php,         [RUNTIME_RUBY] = &runtime_ruby,
    [RUNTIME_DOTNET] = &runtime_dotnet,   [RUNTIME_GO] = &runtime_go,           [RUNTIME_LUAJIT] = &runtime_luajit,
    [RUNTIME_ERLANG] = &runtime_erlang,   [RUNTIME_JIT] = &runtime_jit,
};

struct Runtimes {
    Runtime shared;
    Runtime *instances[RUNTIME_KIND_COUNT];
    uint64_t addresses[STACK_MAX_FRAMES]; /* see CodeResolver */
};

#define EACH_WITH(callback, kind)                                                                                      \
    for (RuntimeKind kind = 0; kind < RUNTIME_KIND_COUNT; kind++)                                                      \
        if (modules[kind] && modules[kind]->callback)

static int create_instances(Runtimes *runtimes, Resolver *resolver)
{
    Runtime *shared = &runtimes->shared;
    shared->resolver = resolver;
    shared->quota = name_quota_new(resolver->is_urgent ? QUOTA_OF_RECORDING : QUOTA_OF_HISTORY);
    shared->codes = code_cache_new(MAX_CODE_BYTES);
    if (!shared->quota || !shared->codes)
        return -ENOMEM;

    EACH_WITH(create, kind) {
        runtimes->instances[kind] = modules[kind]->create();
        if (!runtimes->instances[kind])
            return -ENOMEM;
        *runtimes->instances[kind] = *shared;
    }
    return 0;
}

Runtimes *runtimes_new(Resolver *resolver)
{
    Runtimes *runtimes = calloc(1, sizeof *runtimes);
    if (!runtimes)
        return NULL;
    if (create_instances(runtimes, resolver) < 0) {
        runtimes_free(runtimes);
        return NULL;
    }
    return runtimes;
}

void runtimes_free(Runtimes *runtimes)
{
    if (!runtimes)
        return;
    EACH_WITH(free, kind)
        if (runtimes->instances[kind])
            modules[kind]->free(runtimes->instances[kind]);
    code_cache_free(runtimes->shared.codes);
    name_quota_free(runtimes->shared.quota);
    free(runtimes);
}

static GeneratedStep step(CodeResolver *code, const GeneratedFrame *frame, Stack *stack)
{
    Lookup *lookup = CONTAINER_OF(code, Lookup, code);
    const char *unnamed_code = NULL;
    lookup->first_generated_frame = MINIMUM(lookup->first_generated_frame, stack->count);
    EACH_WITH(step, kind) {
        GeneratedStep result = modules[kind]->step(lookup->runtimes->instances[kind], lookup, frame, stack);
        if (result == GENERATED_IF_NAMED) {
            assert(modules[kind]->unnamed_code);
            unnamed_code = modules[kind]->unnamed_code;
        } else if (result != GENERATED_UNKNOWN)
            return result;
    }
    if (!unnamed_code)
        return GENERATED_UNKNOWN;
    runtime_push_stand_in(&lookup->runtimes->shared, unnamed_code, stack);
    return GENERATED_STUCK;
}

/* The RUNTIME_BIT of each runtime whose file or tail a sample has. Any generated code counts as that of the JIT. */
static uint32_t runtimes_in(const Lookup *lookup, const Stack *stack, size_t first)
{
    uint32_t kinds = RUNTIME_BIT(lookup->sample->runtime);
    for (size_t i = first; i < stack->count; i++)
        if (i == first || stack->frames[i].file != stack->frames[i - 1].file)
            kinds |= RUNTIME_BIT(runtime_facts_of(stack->frames[i].file)->kind % RUNTIME_KIND_COUNT);
    return kinds | (lookup->first_generated_frame == SIZE_MAX ? 0 : RUNTIME_BIT(RUNTIME_JIT));
}

UnwindOutcome runtimes_unwind(Runtimes *runtimes, Lookup *lookup, Stack *stack)
{
    size_t first = stack->count;
    lookup->code.step_generated = step;
    lookup->code.addresses = runtimes->addresses;
    lookup->runtimes = runtimes;
    lookup->first_generated_frame = SIZE_MAX;
    lookup->must_retry = false;
    UnwindOutcome outcome = unwind_sample(lookup->sample, &lookup->code, stack);
    if (outcome == UNWOUND_WAITING || (lookup->must_retry && !lookup->must_finish))
        return UNWOUND_WAITING;
    uint32_t kinds = runtimes_in(lookup, stack, first);
    EACH_WITH(finish, kind)
        if (kinds & RUNTIME_BIT(kind) && outcome != UNWOUND_WAITING)
            outcome = modules[kind]->finish(runtimes->instances[kind], lookup, stack, first, outcome);
    return outcome;
}

void runtimes_ask(Runtimes *runtimes)
{
    EACH_WITH(ask, kind)
        modules[kind]->ask(runtimes->instances[kind]);
}

bool runtimes_feed(Runtimes *runtimes, const RuntimeRecord *record)
{
    /* Only a runtime that takes events has a validator. */
    assert(record->runtime < RUNTIME_KIND_COUNT && modules[record->runtime] && modules[record->runtime]->feed);
    return modules[record->runtime]->feed(runtimes->instances[record->runtime], record);
}

void runtimes_sweep(Runtimes *runtimes)
{
    uint64_t now_ns = runtimes->shared.resolver->now_ns;
    code_cache_expire(runtimes->shared.codes, now_ns - MINIMUM(now_ns, KEEP_CODE_NS));
    EACH_WITH(sweep, kind)
        modules[kind]->sweep(runtimes->instances[kind]);
}
