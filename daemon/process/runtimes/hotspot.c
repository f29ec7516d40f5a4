/* Walks and names the frames of HotSpot's code, which keeps no frame pointer, in a sample's copy of the stack. */
#include <inttypes.h>

#include "bpf/arch/jvm_frames.h"
#include "decode/runtimes/jvm_facts.h"
#include "model/runtime_notes.h"
#include "process/runtimes/hotspot_frozen.h"

static void report_unknown(Binaries *binaries, const MachineFacts *facts)
{
    binaries_report(binaries,
                    "a HotSpot %" PRIu32 " is running whose structures profd does not know, so its stacks end at "
                    "Java code; 11 to 25 are known, and others need " JVM_FLAGS,
                    ((const JvmLayout *)facts)->major);
}

/* Code that has just been running is not freed and replaced within a second; a class takes longer still. */
static const VirtualMachine hotspot = {
    .kind = RUNTIME_HOTSPOT,
    .name = "a JVM",
    .language = "Java",
    .module = JAVA_MODULE,
    .trust_code_ns = NS_PER_S,
    .trust_interpreted_ns = 5 * NS_PER_S,
    .report_unknown = report_unknown,
};

static Runtime *hotspot_create(void)
{
    return machine_create(&hotspot);
}

typedef enum JvmNeed {
    NEEDS_DEEP_COPY = 1 << 0,
    NEEDS_FROZEN_FRAMES = 1 << 1,
} JvmNeed;

/* Both cost time with each sample, so a JVM gets them only once one of its stacks has been truncated for want of them.
 */
static void teach(const MachineVisit *visit, JvmNeed need)
{
    Host *host = visit->runtime->resolver->host;
    const SampleRecord *sample = visit->lookup->sample;
    bool has_other_reader = sample->runtime != RUNTIME_NONE && sample->runtime != RUNTIME_HOTSPOT;
    uint32_t needs = host && sample->program && !has_other_reader ? machine_note_needs(visit, need) : 0;
    if (!needs)
        return;
    HotSpotLayout own = {.has_deep_stacks = needs & NEEDS_DEEP_COPY};
    if (needs & NEEDS_FROZEN_FRAMES)
        own.continuations = ((const JvmLayout *)machine_facts(visit))->continuations;
    RuntimeLayout layout = {.runtime = RUNTIME_HOTSPOT, .id = 1};
    memcpy(layout.bytes, &own, sizeof own);
    host->teach_layout(host, runtime_key_of_process(sample), &layout);
    host->teach_layout(host, sample->program,
                       &(RuntimeLayout){.runtime = RUNTIME_HOTSPOT, .id = RUNTIME_LAYOUT_OF_EACH_PROCESS});
}

/* The caller of a frame that could not be left may lie past the copy. */
static void note_stuck(const MachineVisit *visit, const UnwindState *state)
{
    const SampleRecord *sample = visit->lookup->sample;
    uint64_t pages = (state->registers[ARCH_SP] - sample->stack_address) / SAMPLE_PAGE_SIZE;
    if (sample->page_count == SAMPLE_USUAL_PAGES && pages + 2 >= SAMPLE_USUAL_PAGES &&
        !(sample->flags & SAMPLE_DEEP_COPY))
        teach(visit, NEEDS_DEEP_COPY);
}

static GeneratedStep step_interpreted(const MachineVisit *visit, const GeneratedFrame *frame, Stack *stack)
{
    UnwindState caller = *frame->state;
    JvmPosition position;
    UnwindStep step = arch_jvm_step_interpreted(&caller, frame->read, frame->memory, &position);
    if (step != UNWIND_STEP_CALLER || position.method >> UNWIND_ADDRESS_BITS)
        return machine_give_up(visit, frame, stack);

    /* The running bytecode is in a register, which the interpreter also has other uses for. */
    uint64_t bytecode = frame->state->interrupted ? frame->state->registers[ARCH_JVM_BYTECODE] : position.bytecode;
    PlaceKey key = {(bytecode >> UNWIND_ADDRESS_BITS ? 0 : bytecode) | PLACE_IS_INTERPRETED, position.method};
    const MachinePlace *place = machine_look_up(visit, key);
    if (place)
        machine_push_place(place, stack);
    else if (!visit->lookup->must_retry)
        return machine_give_up(visit, frame, stack);
    *frame->state = caller;
    return GENERATED_STEPPED;
}

static GeneratedStep step_compiled(const MachineVisit *visit, const GeneratedFrame *frame, Stack *stack)
{
    PlaceKey key = {.address = frame->address | (frame->state->interrupted ? PLACE_IS_LEAF : 0)};
    const MachinePlace *place = machine_look_up(visit, key);
    if (!place)
        return machine_give_up(visit, frame, stack);
    machine_push_place(place, stack);
    UnwindRule rule = place->rule;
    if (place->stamp.object)
        rule.cfa_offset += arch_jvm_bytes_pushed_in_body(frame->state, rule);
    UnwindStep step = unwind_step(frame->state, rule, frame->read, frame->memory);
    frame->state->by_frame_pointer = false; /* a stub's frame pointer is at the top of its frame */
    return step == UNWIND_STEP_CALLER ? GENERATED_STEPPED : GENERATED_STUCK;
}

static GeneratedStep step_in_code(const MachineVisit *visit, const GeneratedFrame *frame, Stack *stack)
{
    const JvmLayout *layout = (const JvmLayout *)machine_facts(visit);
    if (!frame->state->interrupted && frame->address + 1 == layout->continuations.return_barrier) {
        if (!visit->lookup->sample->runtime_frames)
            teach(visit, NEEDS_FROZEN_FRAMES);
        return hotspot_step_frozen(visit, frame, stack);
    }
    if (frame->address >= layout->interpreter_start && frame->address < layout->interpreter_end)
        return step_interpreted(visit, frame, stack);
    if (jvm_heap_of(layout, frame->address))
        return step_compiled(visit, frame, stack);
    return GENERATED_UNKNOWN;
}

static GeneratedStep step(const MachineVisit *visit, const GeneratedFrame *frame, Stack *stack)
{
    GeneratedStep result = step_in_code(visit, frame, stack);
    if (result == GENERATED_STUCK)
        note_stuck(visit, frame->state);
    return result;
}

static bool is_library(const char *path)
{
    return string_after(path_base(path), "libjvm.so");
}

static void introduce(const MachineVisit *visit, const MakersFile *library)
{
    JvmLayout layout = {0};
    const uint32_t *offsets = runtime_facts_of(library->file)->symbols;
    for (size_t i = 0; i < HOTSPOT_SYMBOL_COUNT; i++)
        layout.symbols[i] = offsets[i] ? library->base + offsets[i] : 0;
    machine_introduce(visit, MACHINE_STARTING, &layout, sizeof layout);
}

static GeneratedStep hotspot_step(Runtime *runtime, Lookup *lookup, const GeneratedFrame *frame, Stack *stack)
{
    static const MachineStepper stepper = {{RUNTIME_HOTSPOT, is_library, .has_recogniser = true}, introduce, step};
    return machine_step(runtime, &stepper, lookup, frame, stack);
}

const RuntimeModule runtime_hotspot = {
    .create = hotspot_create,
    .free = machine_free,
    .step = hotspot_step,
    .unnamed_code = UNNAMED_JVM_CODE,
    .ask = machine_ask,
    .feed = machine_feed,
    .sweep = machine_sweep,
};
