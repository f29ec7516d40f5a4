#include "process/runtimes/runtime.h"

#define MAX_PROGRAMS 4096
#define KEEP_ENDED_NS (20 * NS_PER_S)
#define KEEP_IDLE_NS (15 * NS_PER_MINUTE)

void *runtime_program(const Runtime *runtime, Map *programs, ProgramKey key, size_t size)
{
    RuntimeProgram *program = map_get(programs, &key);
    if (!program && programs->count < MAX_PROGRAMS && (program = calloc(1, size))) {
        program->key = key;
        if (map_put(programs, program) < 0)
            free(TAKE(program));
    }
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
    bool is_asked = inquiry && (!host || host->inquire(host, TAKE(inquiry)));
    free(inquiry);
    program->asked_ns = is_asked ? runtime->resolver->now_ns : 0;
    return is_asked;
}
