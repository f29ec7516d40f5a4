#include "decode/hook_frames.h"

/*
 * Both lists hold the starts of names. The kernel leaves the scheduler's own functions out of a blocked task's stack,
 * so they go from a resumed one's too, and one wait has one stack.
 */
static const char *const hook_functions[] = {"bpf_trace_run",      "__bpf_trace_", "__traceiter_", "bpf_get_stack",
                                             "finish_task_switch", "__schedule",   "schedule",     "io_schedule",
                                             "preempt_schedule",   "do_nanosleep", "perf_trace_",  "trace_call_bpf"};

static const char *const interrupt_entries[] = {"__handle_irq_event_percpu",
                                                "handle_irq_event",
                                                "handle_percpu_devid_irq",
                                                "handle_softirqs",
                                                "__do_softirq",
                                                "__sysvec_",
                                                "sysvec_",
                                                "common_interrupt"};

/* What took a sample's kernel stack. */
typedef enum StackTaker {
    TAKEN_BY_HOOK,       /* its innermost frames are those of a BPF program, which have no names */
    TAKEN_BY_TRACEPOINT, /* from saved registers, so frames without a name are those of a driver's module */
    TAKEN_FROM_OUTSIDE,  /* by an interrupt or a task scan, which leave no frames of their own */
} StackTaker;

static const StackTaker takers[SAMPLE_PURPOSE_COUNT] = {
    [SAMPLE_OF_CPU] = TAKEN_FROM_OUTSIDE,
    [SAMPLE_OF_EVENT] = TAKEN_FROM_OUTSIDE,
    [SAMPLE_OF_SLEEPER] = TAKEN_FROM_OUTSIDE,
    [SAMPLE_OF_GPU_CALL] = TAKEN_BY_TRACEPOINT,
};

/* NULL outside the kernel's own code. */
static const char *name_of(const SampleRecord *sample, size_t index, const Names *kernel)
{
    uint64_t offset = sample_kernel_frames(sample)[index] - (index > 0) - names_header(kernel)->base_address;
    if (offset >= names_extent(kernel))
        return NULL;
    NamedPlace place;
    names_lookup(kernel, (uint32_t)offset, &place);
    return place.count ? place.frames[0].function : "";
}

static bool is_among(const char *name, const char *const *starts, size_t count)
{
    for (size_t i = 0; name && i < count; i++)
        if (string_after(name, starts[i]))
            return true;
    return false;
}

FrameSpan hook_frames_span(const SampleRecord *sample, const Names *kernel)
{
    FrameSpan span = {0, sample->kernel_frames};
    StackTaker taker = takers[sample->purpose];
    for (; kernel && taker != TAKEN_FROM_OUTSIDE && span.first < span.end; span.first++) {
        const char *name = name_of(sample, span.first, kernel);
        bool is_of_hook = name ? is_among(name, hook_functions, COUNT_OF(hook_functions)) : taker == TAKEN_BY_HOOK;
        if (!is_of_hook)
            break;
    }
    if (sample->purpose != SAMPLE_OF_INTERRUPT)
        return span;

    for (size_t i = span.first; kernel && i < span.end; i++)
        if (is_among(name_of(sample, i, kernel), interrupt_entries, COUNT_OF(interrupt_entries)))
            return (FrameSpan){span.first, i + 1};
    return (FrameSpan){0};
}
