/*
 * Names the JavaScript frames in a stack that has been unwound by its frame pointers. BPF has noted their functions
 * (bpf/v8.h). The innermost of those is the frame with the sample's anchor, and each further one is the next frame that
 * has its address.
 */
#include "decode/runtimes/v8_heap.h"
#include "model/runtime_notes.h"
#include "process/runtimes/machine.h"

typedef struct V8 {
    ReaderTeacher teacher;
    Stack merged;
} V8;

static const VirtualMachine description = {
    .kind = RUNTIME_V8,
    .name = "a Node",
    .language = "JavaScript",
    .module = JAVASCRIPT_MODULE,
    .over_quota = "[javascript: too many names]",
    .has_namesakes = true,
    .extension_bytes = sizeof(V8),
    .trust_code_ns = NS_PER_S,
    .trust_interpreted_ns = 5 * NS_PER_S,
};

/* One sample's way through its native frames. */
typedef struct V8Merge {
    MachineVisit visit;
    const Stack *stack;
    const V8Frame *next, *end; /* in the tail */
    Stack *merged;
} V8Merge;

typedef enum V8CodeKind {
    CODE_OF_COMPILER, /* C++, and any library */
    CODE_BUILT_IN,    /* the interpreter, and V8's other assembly, which has no unwind data of its own */
    CODE_JITTED,
} V8CodeKind;

static V8CodeKind kind_of(const Lookup *lookup, Frame frame, uint64_t address)
{
    if (runtime_facts_of(frame.file)->kind == RUNTIME_V8) {
        UnwindRule rule = unwind_table_find(CONTAINER_OF(frame.file, Binary, file)->table, frame.offset);
        return rule.is_derived || rule.kind == UNWIND_FRAME_POINTER ? CODE_BUILT_IN : CODE_OF_COMPILER;
    }
    const Mapping *mapping = address_space_find(lookup->space, address);
    return mapping && mapping->is_generated ? CODE_JITTED : CODE_OF_COMPILER;
}

/* The tail's entry for a native frame, or NULL. */
static const V8Frame *take_entry(V8Merge *merge, size_t index)
{
    const CodeResolver *walk = &merge->visit.lookup->code;
    if (merge->next == merge->end || index < walk->anchor_frame)
        return NULL;
    if (index > walk->anchor_frame && merge->next->address != (uint32_t)(walk->addresses[index] + 1))
        return NULL;
    return merge->next++;
}

/* A function that V8 has built in keeps its native name. */
static bool is_built_in(const MachinePlace *place)
{
    return place->count == 1 && place->stamp.identity == 0;
}

static void merge_frame(V8Merge *merge, size_t index)
{
    const Lookup *lookup = merge->visit.lookup;
    Frame native = merge->stack->frames[index];
    uint64_t address = lookup->code.addresses[index];
    const V8Frame *entry = take_entry(merge, index);
    V8CodeKind kind = kind_of(lookup, native, address);
    if (kind == CODE_OF_COMPILER || (kind == CODE_BUILT_IN && !entry))
        return stack_push(merge->merged, native.file, native.offset);

    PlaceKey key = {address, entry ? entry->function : 0};
    if (kind == CODE_BUILT_IN)
        key.address = entry->bytecode_offset | PLACE_IS_INTERPRETED;
    const MachinePlace *place = machine_look_up(&merge->visit, key);
    if (place && !(kind == CODE_BUILT_IN && is_built_in(place)))
        machine_push_place(place, merge->merged);
    else if (!place && entry)
        runtime_push_stand_in(merge->visit.runtime, JAVASCRIPT_MODULE, merge->merged);
    else
        stack_push(merge->merged, native.file, native.offset);
}

static void introduce(const MachineVisit *visit, const Stack *stack, size_t index)
{
    const RuntimeFacts *found = runtime_facts_of(stack->frames[index].file);
    uint64_t base = visit->lookup->code.addresses[index] - stack->frames[index].offset;
    V8Facts facts = {.bytecode_sizes = base + found->symbols[0]};
    memcpy(&facts.layout, found->layout.bytes, sizeof facts.layout);
    machine_introduce(visit, MACHINE_READABLE, &facts, sizeof facts);
}

static UnwindOutcome v8_finish(Runtime *runtime, Lookup *lookup, Stack *stack, size_t first, UnwindOutcome outcome)
{
    V8 *v8 = machine_extension(runtime);
    const SampleRecord *sample = lookup->sample;
    size_t outermost = runtime_find_frame(RUNTIME_V8, stack, first);
    if (outermost == stack->count || (sample->runtime != RUNTIME_NONE && sample->runtime != RUNTIME_V8))
        return outcome;
    const CodeFile *file = stack->frames[outermost].file;
    bool has_tail = runtime_check_layout(runtime, &v8->teacher, sample, file) && sample->runtime_frames;
    if (!runtime_facts_of(file)->layout.id || (!has_tail && lookup->first_generated_frame == SIZE_MAX))
        return outcome;

    const V8Frame *tail = (const V8Frame *)sample_runtime_frames(sample);
    V8Merge merge = {
        .stack = stack, .next = tail, .end = tail + (has_tail ? sample->runtime_frames / 2 : 0), .merged = &v8->merged};
    if (!machine_visit(runtime, lookup, &merge.visit))
        return outcome;
    if (machine_state(&merge.visit) == MACHINE_NEW)
        introduce(&merge.visit, stack, outermost);
    if (machine_state(&merge.visit) != MACHINE_READABLE)
        return outcome;

    v8->merged.count = 0;
    for (size_t i = first; i < stack->count; i++)
        merge_frame(&merge, i);
    if (lookup->must_retry && !lookup->must_finish)
        return UNWOUND_WAITING;
    return stack_replace_outer(stack, first, &v8->merged) ? outcome : UNWOUND_TOO_DEEP;
}

static Runtime *v8_create(void)
{
    Runtime *runtime = machine_create(&description);
    V8 *v8 = runtime ? machine_extension(runtime) : NULL;
    if (v8)
        v8->teacher = (ReaderTeacher){.name = "V8", .known_versions = "those of Node 20, 22 and 24"};
    return runtime;
}

const RuntimeModule runtime_v8 = {
    .create = v8_create,
    .free = machine_free,
    .finish = v8_finish,
    .ask = machine_ask,
    .feed = machine_feed,
    .sweep = machine_sweep,
};
