/* Walks and names the frames of CoreCLR's code, jitted or compiled ahead of time, in a sample's copy of the stack. */
#include "model/dotnet_layout.h"
#include "model/runtime_notes.h"
#include "process/runtimes/machine.h"

/* Only dynamic methods and assemblies that can be unloaded ever give their addresses up, after two collections. */
static const VirtualMachine dotnet = {
    .kind = RUNTIME_DOTNET,
    .name = "a .NET runtime",
    .language = "managed",
    .module = DOTNET_MODULE,
    .trust_code_ns = 2 * NS_PER_S,
};

static Runtime *dotnet_create(void)
{
    return machine_create(&dotnet);
}

/* Jitted code is anonymous, or lies in a memfd that is mapped twice. */
static bool is_assembly(const Mapping *mapping)
{
    return mapping->inode.inode && !string_after(mapping->path, "/memfd:");
}

/* Most methods keep a frame pointer, so a walk that waits follows it to find its other questions in the same round. */
static GeneratedStep step(const MachineVisit *visit, const GeneratedFrame *frame, Stack *stack)
{
    const Mapping *mapping = address_space_find(visit->lookup->space, frame->address);
    PlaceKey key = {frame->address | (frame->state->interrupted ? PLACE_IS_LEAF : 0),
                    is_assembly(mapping) ? mapping->start : 0};
    const MachinePlace *place = machine_look_up(visit, key);
    if (place)
        machine_push_place(place, stack);
    else if (!visit->lookup->must_retry || visit->lookup->must_finish)
        return machine_give_up(visit, frame, stack);

    UnwindStep step =
        unwind_step(frame->state, place ? place->rule : unwind_rule_frame_pointer(), frame->read, frame->memory);
    frame->state->by_frame_pointer = false; /* a method's is at the top of its frame */
    return step == UNWIND_STEP_CALLER ? GENERATED_STEPPED : GENERATED_STUCK;
}

static bool is_library(const char *path)
{
    return string_after(path_base(path), "libcoreclr.so");
}

static void introduce(const MachineVisit *visit, const MakersFile *library)
{
    const RuntimeLayout *layout = &runtime_facts_of(library->file)->layout;
    if (!layout->id)
        runtime_report_unknown(visit->runtime, library->file, ".NET", "8 and 10 on x86-64");
    machine_introduce(visit, layout->id ? MACHINE_READABLE : MACHINE_OPAQUE, layout->bytes, sizeof(DotnetLayout));
}

static GeneratedStep dotnet_step(Runtime *runtime, Lookup *lookup, const GeneratedFrame *frame, Stack *stack)
{
    static const MachineStepper stepper = {{RUNTIME_DOTNET, is_library, .has_recogniser = true}, introduce, step};
    return machine_step(runtime, &stepper, lookup, frame, stack);
}

const RuntimeModule runtime_dotnet = {
    .create = dotnet_create,
    .free = machine_free,
    .step = dotnet_step,
    .unnamed_code = UNNAMED_DOTNET_CODE,
    .ask = machine_ask,
    .feed = machine_feed,
    .sweep = machine_sweep,
};
