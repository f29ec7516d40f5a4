/* Has BPF copy the labels of each Go program that sets any. decode/runtimes/go_labels.h makes them a sample's. */
#include "process/runtimes/runtime.h"

typedef struct Go {
    Runtime runtime;
    ReaderTeacher teacher;
} Go;

static Runtime *go_create(void)
{
    Go *go = calloc(1, sizeof *go);
    if (!go)
        return NULL;
    go->teacher = (ReaderTeacher){.name = "Go", .known_versions = "those from 1.18 on"};
    return &go->runtime;
}

static void go_free(Runtime *runtime)
{
    free(CONTAINER_OF(runtime, Go, runtime));
}

static UnwindOutcome go_finish(Runtime *runtime, Lookup *lookup, Stack *stack, size_t first, UnwindOutcome outcome)
{
    size_t outermost = runtime_find_frame(RUNTIME_GO, stack, first);
    if (outermost < stack->count && lookup->sample->runtime == RUNTIME_NONE)
        runtime_check_layout(runtime, &CONTAINER_OF(runtime, Go, runtime)->teacher, lookup->sample,
                             stack->frames[outermost].file);
    return outcome;
}

const RuntimeModule runtime_go = {.create = go_create, .free = go_free, .finish = go_finish};
