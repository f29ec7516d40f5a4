#include "process/runtimes/memory_inquiry.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "decode/event.h"
#include "jobs/memory_workers.h"

typedef struct MemoryInquiry {
    Inquiry inquiry;
    RuntimeKind runtime;
    ProgramKey program;
    size_t request_size;
    uint8_t request[];
} MemoryInquiry;

static MemoryFinding parse_memory(MemoryInquiry *memory, Buffer *output)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/mem", memory->program.pid);
    SCOPED(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == EACCES || errno == EPERM ? MEMORY_FORBIDDEN : MEMORY_UNREADABLE;

    Cursor request = cursor_over(memory->request, memory->request_size);
    if (memory_workers_ask(&memory->inquiry, memory->runtime, fd, request, output) < 0)
        return MEMORY_WORKER_FAILED;
    return MEMORY_PARSED;
}

static int run(Inquiry *inquiry, Buffer *answer)
{
    MemoryInquiry *memory = CONTAINER_OF(inquiry, MemoryInquiry, inquiry);
    MemoryAnswer event = {.answer = runtime_answer_begin(memory->runtime, memory->program, clock_monotonic_ns())};
    SCOPED(buffer_release) Buffer output = {0};
    event.finding = parse_memory(memory, &output);
    event_append(answer, &event, sizeof event, output.bytes, event.finding == MEMORY_PARSED ? output.size : 0);
    return -1;
}

static void give_up(const Inquiry *inquiry, Buffer *answer)
{
    const MemoryInquiry *memory = CONTAINER_OF(inquiry, MemoryInquiry, inquiry);
    MemoryAnswer event = {runtime_answer_begin(memory->runtime, memory->program, clock_monotonic_ns()),
                          MEMORY_UNREADABLE};
    event_append(answer, &event, sizeof event, NULL, 0);
}

const InquiryMethods memory_inquiry_methods = {run, give_up};

Inquiry *memory_inquiry_new(RuntimeKind runtime, ProgramKey program, const Buffer *request)
{
    if (request->failed)
        return NULL;
    Tenant tenant = {.pid = program.pid, .uid = program.uid};
    MemoryInquiry *memory = inquiry_new(INQUIRY_MEMORY, sizeof *memory + request->size, tenant);
    if (!memory)
        return NULL;
    memory->runtime = runtime;
    memory->program = program;
    memory->request_size = request->size;
    memcpy(memory->request, request->bytes, request->size);
    return &memory->inquiry;
}
