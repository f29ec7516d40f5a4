#include "process/runtimes/runtimes.h"

#include "process/runtimes/runtime.h"

static const RuntimeModule *const modules[] = {&runtime_cpython, &runtime_hotspot, &runtime_jit};

struct Runtimes {
    Runtime *instances[COUNT_OF(modules)];
    NameQuota *quota;
};

#define EACH_WITH(callback, i)                                                                                         \
    for (size_t i = 0; i < COUNT_OF(modules); i++)                                                                     \
        if (modules[i]->callback)

Runtimes *runtimes_new(Resolver *resolver)
{
    Runtimes *runtimes = calloc(1, sizeof *runtimes);
    if (!runtimes)
        return NULL;
    runtimes->quota = name_quota_new(resolver->is_urgent ? QUOTA_OF_RECORDING : QUOTA_OF_HISTORY);
    bool is_complete = runtimes->quota != NULL;
    for (size_t i = 0; is_complete && i < COUNT_OF(modules); i++) {
        runtimes->instances[i] = modules[i]->create();
        is_complete = runtimes->instances[i] != NULL;
        if (is_complete)
            *runtimes->instances[i] = (Runtime){resolver, runtimes->quota};
    }
    if (is_complete)
        return runtimes;
    runtimes_free(runtimes);
    return NULL;
}

void runtimes_free(Runtimes *runtimes)
{
    if (!runtimes)
        return;
    for (size_t i = 0; i < COUNT_OF(modules); i++)
        if (runtimes->instances[i])
            modules[i]->free(runtimes->instances[i]);
    name_quota_free(runtimes->quota);
    free(runtimes);
}

static GeneratedStep step(CodeResolver *code, const GeneratedFrame *frame, Stack *stack)
{
    Lookup *lookup = CONTAINER_OF(code, Lookup, code);
    bool needs_name = false;
    EACH_WITH(step, i) {
        GeneratedStep result = modules[i]->step(lookup->runtimes->instances[i], lookup, frame, stack);
        needs_name |= result == GENERATED_IF_NAMED;
        if (result != GENERATED_UNKNOWN && result != GENERATED_IF_NAMED)
            return result;
    }
    Binary *unnamed = needs_name ? binaries_named(lookup->resolver->binaries, FILE_USER, UNNAMED_JVM_CODE) : NULL;
    if (unnamed)
        stack_push(stack, &unnamed->file, FRAME_NO_OFFSET);
    return needs_name ? GENERATED_STUCK : GENERATED_UNKNOWN;
}

UnwindOutcome runtimes_unwind(Runtimes *runtimes, Lookup *lookup, Stack *stack)
{
    size_t first = stack->count;
    lookup->code.step_generated = step;
    lookup->runtimes = runtimes;
    lookup->must_retry = false;
    UnwindOutcome outcome = unwind_sample(lookup->sample, &lookup->code, stack);
    if (outcome == UNWOUND_WAITING || (lookup->must_retry && !lookup->must_finish))
        return UNWOUND_WAITING;
    EACH_WITH(finish, i)
        outcome = modules[i]->finish(runtimes->instances[i], lookup, stack, first, outcome);
    return outcome;
}

void runtimes_ask(Runtimes *runtimes)
{
    EACH_WITH(ask, i)
        modules[i]->ask(runtimes->instances[i]);
}

void runtimes_feed(Runtimes *runtimes, const Event *event)
{
    EACH_WITH(feed, i)
        modules[i]->feed(runtimes->instances[i], event);
}

void runtimes_sweep(Runtimes *runtimes)
{
    EACH_WITH(sweep, i)
        modules[i]->sweep(runtimes->instances[i]);
}
