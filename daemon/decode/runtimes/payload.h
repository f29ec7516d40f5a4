/* The parts from which runtimes build their events. Each event is of the kind EVENT_RUNTIME. */
#pragma once

#include "base/macros.h"
#include "bpf/runtimes.h"

/* One run of a program. */
typedef struct ProgramKey {
    uint64_t start_ns, exec_id;
    uint32_t pid, uid;
} ProgramKey;

static inline ProgramKey program_key_of(const SampleRecord *sample)
{
    return (ProgramKey){sample->process_start_ns, sample->exec_id, sample->pid, sample->uid};
}

/* The start of the answer to what a module has asked about a process. Its time is that at which the reading began. */
typedef struct RuntimeAnswer {
    RuntimeRecord base;
    ProgramKey program;
} RuntimeAnswer;

/* Its size is still to be set. */
static inline RuntimeAnswer runtime_answer_begin(RuntimeKind runtime, ProgramKey program, uint64_t time_ns)
{
    return (RuntimeAnswer){{{.kind = RECORD_RUNTIME, .time_ns = time_ns}, .runtime = runtime}, program};
}

typedef enum MemoryFinding {
    MEMORY_PARSED,     /* the output of the runtime's parser follows */
    MEMORY_UNREADABLE, /* the process has ended, or reading it hangs */
    MEMORY_FORBIDDEN,
    MEMORY_WORKER_FAILED,
    MEMORY_FINDING_COUNT,
} MemoryFinding;

/* The answer to a question about a process's memory. The worker has no say in this part. */
typedef struct MemoryAnswer {
    RuntimeAnswer answer;
    uint64_t finding;
} MemoryAnswer;

/* Goes through the items, each with a `size`, that lie from `first` to the end of a valid event. */
#define TAIL_EACH(Type, item, event, first)                                                                            \
    for (const Type *item = (const void *)(first); (const char *)item < payload_end(event);                            \
         item = (const void *)((const char *)item + item->size))

static inline const char *payload_end(const void *event)
{
    return (const char *)event + ((const RecordHeader *)event)->size;
}

/* Whether such an item lies within its event. `size` points to that member of it, which may lie outside. */
static inline bool payload_item_fits(const void *event, const void *item, size_t fixed_size, const uint32_t *size)
{
    size_t room = (size_t)(payload_end(event) - (const char *)item);
    return room >= fixed_size && *size >= fixed_size && *size <= room && *size % 8 == 0;
}

/* How many texts, each ending in NUL, these bytes hold. */
static inline size_t payload_count_texts(const char *bytes, size_t size)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += bytes[i] == '\0';
    return count;
}
