#include "process/runtimes/machine.h"

#include <assert.h>
#include <inttypes.h>

#include "decode/namesakes.h"
#include "process/runtimes/memory_inquiry.h"

#define MAX_PLACES 200000
#define MAX_PLACE_FRAMES (10 * MAX_PLACES)
#define MAX_NAMESAKE_BYTES (16 * MIB)
#define MAX_QUESTIONS 2048

#define KEEP_PLACE_NS (30 * NS_PER_S)
#define UNREADABLE_PAUSE_NS (20 * NS_PER_MS)
#define FAILURE_PAUSE_NS NS_PER_S

struct MachineProgram {
    RuntimeProgram base;
    MachineState state;
    MachineFacts facts;
    NamePayer payer;
    uint64_t paused_ns;  /* samples up to this time ask nothing */
    uint64_t round;      /* the questions that are being gathered are of the next */
    uint64_t renamed_ns; /* a place that was read before this may have a name that has since got a namesake */
    bool is_listed;
    Map places;
    ARRAY(PlaceQuestion) questions;
    uint32_t needs; /* see machine_note_needs */
    uint64_t taught_ns;
    FunctionNamesakes namesakes;
};

struct Machine {
    Runtime runtime;
    const VirtualMachine *description;
    Map programs;
    ARRAY(MachineProgram *) asking;
    size_t place_count, frame_count, namesake_bytes;
    Buffer name;
    max_align_t extension[];
};

Runtime *machine_create(const VirtualMachine *description)
{
    Machine *machine = calloc(1, sizeof *machine + description->extension_bytes);
    if (!machine)
        return NULL;
    machine->description = description;
    machine->programs = MAP_KEYED_BY(ProgramKey);
    return &machine->runtime;
}

void *machine_extension(Runtime *runtime)
{
    return CONTAINER_OF(runtime, Machine, runtime)->extension;
}

static void place_clear(Machine *machine, MachinePlace *place)
{
    assert(machine->frame_count >= place->count);
    machine->frame_count -= place->count;
    for (uint32_t i = 0; i < place->count; i++)
        place->frames[i].file->references--;
    place->count = 0;
    free(TAKE(place->frames));
}

typedef struct PlaceExpiry {
    Machine *machine;
    uint64_t time_ns;
} PlaceExpiry;

static bool drop_if_read_before(void *object, void *context)
{
    const PlaceExpiry *expiry = context;
    MachinePlace *place = object;
    if (place->read_ns >= expiry->time_ns)
        return false;
    place_clear(expiry->machine, place);
    free(place);
    return true;
}

static void drop_places(Machine *machine, MachineProgram *program, uint64_t time_ns)
{
    machine->place_count -= program->places.count;
    map_filter(&program->places, drop_if_read_before, &(PlaceExpiry){machine, time_ns});
    machine->place_count += program->places.count;
}

static void program_free(Machine *machine, MachineProgram *program)
{
    ARRAY_REMOVE(&machine->asking, program);
    drop_places(machine, program, UINT64_MAX);
    map_release(&program->places);
    array_release(&program->questions);
    machine->namesake_bytes -= namesakes_memory(&program->namesakes);
    namesakes_release(&program->namesakes);
    free(program);
}

void machine_free(Runtime *runtime)
{
    Machine *machine = CONTAINER_OF(runtime, Machine, runtime);
    MAP_EACH(MachineProgram, program, &machine->programs)
        program_free(machine, program);
    map_release(&machine->programs);
    array_release(&machine->asking);
    buffer_release(&machine->name);
    free(machine);
}

static bool sweep_program(void *object, void *context)
{
    Machine *machine = context;
    uint64_t now_ns = machine->runtime.resolver->now_ns;
    bool is_over = runtime_program_is_over(&machine->runtime, object);
    if (is_over)
        program_free(machine, object);
    else
        drop_places(machine, object, now_ns - MINIMUM(now_ns, KEEP_PLACE_NS));
    return is_over;
}

void machine_sweep(Runtime *runtime)
{
    Machine *machine = CONTAINER_OF(runtime, Machine, runtime);
    map_filter(&machine->programs, sweep_program, machine);
}

static MachineProgram *program_for(Machine *machine, ProgramKey key)
{
    MachineProgram *program = runtime_program(&machine->runtime, &machine->programs, key, sizeof *program);
    if (program && !program->places.key_size)
        program->places = MAP_KEYED_BY(PlaceKey);
    return program;
}

static MachinePlace *place_for(Machine *machine, MachineProgram *program, PlaceKey key)
{
    MachinePlace *known = map_get(&program->places, &key);
    if (known || machine->place_count >= MAX_PLACES)
        return known;
    AUTO(free) MachinePlace *place = calloc(1, sizeof *place);
    if (!place)
        return NULL;
    place->key = key;
    if (map_put(&program->places, place) < 0)
        return NULL;
    machine->place_count++;
    return TAKE(place);
}

static FunctionPlace function_of(const PlaceFrame *frame)
{
    return (FunctionPlace){frame->name, frame->source, frame->first_line};
}

/* It lasts until the next call. */
static const char *shown_name(Machine *machine, const MachineProgram *program, const PlaceFrame *frame)
{
    if (!machine->description->has_namesakes)
        return frame->name;
    FunctionPlace function = function_of(frame);
    buffer_clear(&machine->name);
    namesakes_qualify(&program->namesakes, &function, &machine->name);
    return machine->name.failed ? frame->name : buffer_text(&machine->name);
}

static void note_namesakes(Machine *machine, MachineProgram *program, const PlaceAnswer *found, uint64_t time_ns)
{
    Cursor frames = place_frames(found);
    for (size_t i = 0; i < found->frame_count && machine->namesake_bytes < MAX_NAMESAKE_BYTES; i++) {
        PlaceFrame frame = place_frame_read(&frames);
        FunctionPlace function = function_of(&frame);
        size_t length = strlen(shown_name(machine, program, &frame));
        machine->namesake_bytes -= namesakes_memory(&program->namesakes);
        namesakes_add(&program->namesakes, &function);
        machine->namesake_bytes += namesakes_memory(&program->namesakes);
        if (strlen(shown_name(machine, program, &frame)) != length)
            program->renamed_ns = time_ns;
    }
}

/* Its file is NULL if there is no room for it. */
static Frame make_frame(Machine *machine, const MachineProgram *program, const PlaceFrame *frame)
{
    const VirtualMachine *description = machine->description;
    Binaries *binaries = machine->runtime.resolver->binaries;
    RuntimeFunction function = {description->module, shown_name(machine, program, frame), frame->source,
                                frame->first_line, *frame->source ? NAME_FROM_FILE : NAME_GENERATED};
    if (!description->over_quota)
        return (Frame){binaries_function(binaries, function.module, program->payer.uid, function.name, function.source),
                       frame->line};

    CodeFile *file = NULL;
    if (runtime_function_file(&machine->runtime, &program->payer, &function, &file) != -EDQUOT)
        return (Frame){file, frame->line};
    Binary *stand_in = binaries_named(binaries, FILE_USER, description->over_quota);
    return (Frame){stand_in ? &stand_in->file : NULL, FRAME_NO_OFFSET};
}

/* Gives an empty place its frames. Returns whether there was room for all. */
static bool name_place(Machine *machine, const MachineProgram *program, const PlaceAnswer *found, MachinePlace *place)
{
    if (!found->frame_count)
        return true;
    place->frames = calloc(found->frame_count, sizeof *place->frames);
    if (!place->frames)
        return false;

    Cursor frames = place_frames(found);
    while (place->count < found->frame_count) {
        PlaceFrame described = place_frame_read(&frames);
        Frame frame = machine->frame_count < MAX_PLACE_FRAMES ? make_frame(machine, program, &described) : (Frame){0};
        if (!frame.file)
            return false;
        machine->frame_count++;
        frame.file->references++;
        place->frames[place->count++] = frame;
    }
    return true;
}

static void take_place(Machine *machine, MachineProgram *program, const PlaceAnswer *found, uint64_t time_ns)
{
    MachinePlace *place = place_for(machine, program, found->key);
    if (!place || (found->kind == PLACE_UNCHANGED && !place->read_ns))
        return;
    if (found->kind == PLACE_UNCHANGED) {
        place->stamp = place->read_ns < program->renamed_ns ? (PlaceStamp){0} : place->stamp;
        place->read_ns = time_ns;
        return;
    }
    place_clear(machine, place);
    place->read_ns = time_ns;
    place->stamp = found->stamp;
    place->rule = found->rule;
    if (!name_place(machine, program, found, place)) {
        place->stamp = (PlaceStamp){0}; /* so that it is read in full the next time */
        place_clear(machine, place);
    }
}

static void take_report(Machine *machine, MachineProgram *program, const PlaceEvent *event)
{
    const VirtualMachine *description = machine->description;
    const PlaceReport *report = &event->report;
    uint64_t time_ns = event->memory.answer.base.header.time_ns;
    program->paused_ns = report->finding == MACHINE_UNREADABLE ? time_ns + UNREADABLE_PAUSE_NS : 0;
    if (description->has_namesakes)
        TAIL_EACH(PlaceAnswer, place, event, event + 1)
            note_namesakes(machine, program, place, time_ns);
    TAIL_EACH(PlaceAnswer, place, event, event + 1)
        take_place(machine, program, place, time_ns);

    if (report->finding == MACHINE_UNKNOWN) {
        program->state = MACHINE_OPAQUE;
        if (description->report_unknown)
            description->report_unknown(machine->runtime.resolver->binaries, &report->facts);
    } else if (program->state == MACHINE_READABLE && report->has_facts) {
        program->facts = report->facts;
    } else if (program->state == MACHINE_STARTING && report->has_facts) {
        program->state = MACHINE_READABLE;
        program->facts = report->facts;
        log_debug("process %" PRIu32 " runs %s, whose frames can now be read", program->base.key.pid,
                  description->name);
    }
}

bool machine_feed(Runtime *runtime, const RuntimeRecord *record)
{
    Machine *machine = CONTAINER_OF(runtime, Machine, runtime);
    const VirtualMachine *description = machine->description;
    const MemoryAnswer *memory = (const void *)record;
    MachineProgram *program = program_for(machine, memory->answer.program);
    if (!program)
        return true;
    program->base.asked_ns = 0;

    switch (memory->finding) {
    case MEMORY_PARSED:
        take_report(machine, program, (const PlaceEvent *)record);
        break;
    case MEMORY_FORBIDDEN:
        program->state = MACHINE_OPAQUE;
        binaries_report(runtime->resolver->binaries,
                        "profd may not read %s's memory, so its stacks lack the names of %s code; grant CAP_SYS_PTRACE",
                        description->name, description->language);
        break;
    case MEMORY_WORKER_FAILED:
        program->paused_ns = runtime->resolver->now_ns + FAILURE_PAUSE_NS;
        binaries_report(runtime->resolver->binaries,
                        "the worker that reads %s's memory has failed, so some stacks lack the names of %s code; check "
                        "the limits on processes and memory, and restart profd after an upgrade",
                        description->name, description->language);
        break;
    default:
        program->paused_ns = record->header.time_ns + UNREADABLE_PAUSE_NS;
    }
    return true;
}

static Inquiry *inquiry_for(RuntimeKind kind, const MachineProgram *program)
{
    SCOPED(buffer_release) Buffer request = {0};
    buffer_append(&request, &program->facts, sizeof program->facts);
    ARRAY_EACH(question, &program->questions)
        buffer_append(&request, question, sizeof *question);
    return memory_inquiry_new(kind, program->base.key, &request);
}

/* A question that cannot be put counts as answered, for the samples so far. */
void machine_ask(Runtime *runtime)
{
    Machine *machine = CONTAINER_OF(runtime, Machine, runtime);
    for (size_t i = machine->asking.count; i-- > 0;) {
        MachineProgram *program = machine->asking.items[i];
        if (runtime_program_awaits(runtime, &program->base))
            continue;
        if (!runtime_program_ask(runtime, &program->base, inquiry_for(machine->description->kind, program)))
            program->paused_ns = runtime->resolver->now_ns + FAILURE_PAUSE_NS;
        program->questions.count = 0;
        program->round++;
        program->is_listed = false;
        machine->asking.items[i] = machine->asking.items[--machine->asking.count];
    }
}

static Machine *machine_of(const MachineVisit *visit)
{
    return CONTAINER_OF(visit->runtime, Machine, runtime);
}

bool machine_visit(Runtime *runtime, Lookup *lookup, MachineVisit *ret)
{
    *ret = (MachineVisit){.runtime = runtime, .lookup = lookup};
    ret->program = program_for(machine_of(ret), program_key_of(lookup->sample));
    runtime->resolver->hurried_ns = runtime->resolver->now_ns;
    return ret->program;
}

uint32_t machine_note_needs(const MachineVisit *visit, uint32_t needs)
{
    MachineProgram *program = visit->program;
    bool is_due = needs & ~program->needs || visit->lookup->sample->header.time_ns > program->taught_ns + NS_PER_S;
    if (!is_due)
        return 0;
    program->needs |= needs;
    program->taught_ns = visit->runtime->resolver->now_ns;
    return program->needs;
}

MachineState machine_state(const MachineVisit *visit)
{
    return visit->program->state;
}

const MachineFacts *machine_facts(const MachineVisit *visit)
{
    return &visit->program->facts;
}

void machine_introduce(const MachineVisit *visit, MachineState state, const void *facts, size_t size)
{
    MachineProgram *program = visit->program;
    assert(program->state == MACHINE_NEW && state != MACHINE_NEW && size <= sizeof program->facts);
    program->state = state;
    program->payer = name_payer_of(visit->lookup->sample);
    memcpy(&program->facts, facts, size);
}

/* Has the sample wait for the program's next answer, if there will be one. */
static bool await_answer(const MachineVisit *visit)
{
    MachineProgram *program = visit->program;
    if (visit->lookup->must_finish || visit->lookup->sample->header.time_ns <= program->paused_ns)
        return false;
    if (!program->is_listed && ARRAY_PUSH(&machine_of(visit)->asking, program) < 0)
        return false;
    program->is_listed = true;
    visit->lookup->must_retry = true;
    return true;
}

/* Has the sample wait for an answer about this place, and gathers the question unless it has been put. */
static void ask_about(const MachineVisit *visit, MachinePlace *place)
{
    MachineProgram *program = visit->program;
    bool was_in_last_round = place->round && place->round == program->round;
    if (was_in_last_round && runtime_program_awaits(visit->runtime, &program->base)) {
        visit->lookup->must_retry = true;
        return;
    }
    if (!await_answer(visit))
        return;
    if (place->round == program->round + 1 || program->questions.count >= MAX_QUESTIONS)
        return;
    PlaceStamp stamp = place->read_ns < program->renamed_ns ? (PlaceStamp){0} : place->stamp;
    if (ARRAY_PUSH(&program->questions, (PlaceQuestion){place->key, stamp}) == 0)
        place->round = program->round + 1;
}

static void await_facts(const MachineVisit *visit)
{
    assert(visit->program->state == MACHINE_STARTING);
    if (runtime_program_awaits(visit->runtime, &visit->program->base))
        visit->lookup->must_retry = true;
    else
        await_answer(visit);
}

const MachinePlace *machine_look_up(const MachineVisit *visit, PlaceKey key)
{
    const VirtualMachine *description = machine_of(visit)->description;
    MachinePlace *place = place_for(machine_of(visit), visit->program, key);
    if (!place)
        return NULL;
    uint64_t trust_ns =
        key.address & PLACE_IS_INTERPRETED ? description->trust_interpreted_ns : description->trust_code_ns;
    if (!place->read_ns || visit->lookup->sample->header.time_ns > place->read_ns + trust_ns ||
        place->read_ns < visit->program->renamed_ns)
        ask_about(visit, place);
    return place->count ? place : NULL;
}

GeneratedStep machine_give_up(const MachineVisit *visit, const GeneratedFrame *frame, Stack *stack)
{
    if (!frame->state || frame->state->interrupted)
        runtime_push_stand_in(visit->runtime, machine_of(visit)->description->module, stack);
    return GENERATED_STUCK;
}

GeneratedStep machine_step(Runtime *runtime, const MachineStepper *stepper, Lookup *lookup, const GeneratedFrame *frame,
                           Stack *stack)
{
    MachineVisit visit;
    MakerVerdict verdict = code_maker_check(&stepper->maker, lookup, frame->address);
    if (verdict == MAKER_IS_THIS && !machine_visit(runtime, lookup, &visit))
        return GENERATED_UNKNOWN;
    if (verdict == MAKER_IS_THIS && visit.program->state == MACHINE_NEW) {
        MakersFile file;
        verdict = code_maker_find_file(&stepper->maker, lookup, &file);
        if (verdict == MAKER_IS_THIS)
            stepper->introduce(&visit, &file);
    }
    if (verdict != MAKER_IS_THIS)
        return verdict == MAKER_IS_AWAITED ? GENERATED_STUCK : GENERATED_UNKNOWN;

    if (visit.program->state == MACHINE_OPAQUE)
        return GENERATED_IF_NAMED;
    if (visit.program->state == MACHINE_STARTING)
        await_facts(&visit);
    if (visit.program->state == MACHINE_STARTING || !frame->state)
        return machine_give_up(&visit, frame, stack);
    return stepper->step(&visit, frame, stack);
}
