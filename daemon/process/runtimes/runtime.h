/* What a language runtime's module does to stacks. Each tracker has an instance of each. */
#pragma once

#include "decode/runtime_events.h"
#include "process/resolver.h"
#include "process/runtimes/name_quota.h"

/* The start of a module's own, larger state. */
typedef struct Runtime {
    Resolver *resolver;
    NameQuota *quota; /* one for all the modules */
} Runtime;

/* Each may be NULL, but for the first two. */
typedef struct RuntimeModule {
    Runtime *(*create)(void); /* NULL if out of memory */
    void (*free)(Runtime *runtime);

    /* See CodeResolver. The first module that knows the frame has it. */
    GeneratedStep (*step)(Runtime *runtime, Lookup *lookup, const GeneratedFrame *frame, Stack *stack);

    /* Changes a stack whose user frames, from `first`, have been walked. Returns what its outcome is then. */
    UnwindOutcome (*finish)(Runtime *runtime, Lookup *lookup, Stack *stack, size_t first, UnwindOutcome outcome);

    /* Sends the questions that samples have raised. Answers, and what BPF tells, are events. */
    void (*ask)(Runtime *runtime);
    void (*feed)(Runtime *runtime, const Event *event);

    void (*sweep)(Runtime *runtime);
} RuntimeModule;

extern const RuntimeModule runtime_cpython, runtime_hotspot, runtime_jit;

/* Of a frame's file. Its kind is RUNTIME_NONE for most. */
static inline const RuntimeFacts *runtime_facts_of(const CodeFile *file)
{
    static const RuntimeFacts none;
    const UnwindTable *table = CONTAINER_OF(file, Binary, file)->table;
    return table ? table->runtime : &none;
}

/* A function as its runtime names it. */
typedef struct RuntimeFunction {
    const char *module, *name, *source;
    uint32_t first_line;
    NameOrigin origin;
} RuntimeFunction;

/*
 * Finds or makes the file that stands for a function of the sample's process. -EDQUOT if the name is new and the
 * service has used up its quota, and -ENOMEM if there is no room for it.
 */
int runtime_function_file(const Runtime *runtime, const SampleRecord *sample, const RuntimeFunction *function,
                          CodeFile **ret);

/* Pushes a frame that is shown as this text, and counts as having no name. */
void runtime_push_stand_in(const Runtime *runtime, const char *text, Stack *stack);

/* The start of what a module keeps for one process. */
typedef struct RuntimeProgram {
    ProgramKey key;
    uint64_t used_ns;
    uint64_t asked_ns; /* the module sets it to 0 when the answer comes */
} RuntimeProgram;

/* Finds it, or adds a zeroed one of `size` bytes. NULL if there are too many. */
void *runtime_program(const Runtime *runtime, Map *programs, ProgramKey key, size_t size);

/* Whether it has ended, or has long been unused. */
bool runtime_program_is_over(const Runtime *runtime, const RuntimeProgram *program);

/* Whether an answer is on its way. */
bool runtime_program_awaits(const Runtime *runtime, const RuntimeProgram *program);

/* Takes over `inquiry`, which may be NULL. Returns whether an answer will come. */
bool runtime_program_ask(const Runtime *runtime, RuntimeProgram *program, Inquiry *inquiry);
