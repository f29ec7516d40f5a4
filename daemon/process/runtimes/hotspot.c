/*
 * Walks and names the frames of HotSpot's code, which keeps no frame pointer, in a sample's copy of the stack. What is
 * at an address is read from the JVM when a sample first needs it, and checked again for later ones.
 */
#include <assert.h>
#include <inttypes.h>

#include "base/log.h"
#include "bpf/arch/jvm_frames.h"
#include "decode/runtimes/jvm_event.h"
#include "model/jvm_notes.h"
#include "process/runtimes/memory_inquiry.h"
#include "process/runtimes/runtime.h"

#define MAX_PLACES 200000
#define MAX_PLACE_FRAMES (10 * MAX_PLACES)
#define MAX_QUESTIONS 2048

/* Code that has just been running is not freed and replaced within this time; a class takes longer still. */
#define TRUST_CODE_NS NS_PER_S
#define TRUST_METHOD_NS (5 * NS_PER_S)
#define KEEP_PLACE_NS (30 * NS_PER_S)
#define UNREADABLE_PAUSE_NS (20 * NS_PER_MS)
#define FAILURE_PAUSE_NS NS_PER_S

typedef struct JvmCodeAddress {
    uint64_t key;
    JvmStamp stamp;
    UnwindRule rule;
    uint64_t read_ns; /* 0 until there is an answer */
    uint64_t round;   /* of the last question about it */
    uint32_t count;   /* 0 if no frame can be there */
    CodeFile **functions;
} JvmCodeAddress;

/*
 * STARTING -> READABLE
 *     |          |
 *     +-> OPAQUE <+
 *
 * STARTING: its layout is not known. It has not been asked yet, or has yet to make its interpreter.
 * OPAQUE: its structures are unknown, or profd may not read them. Its code is left to perf maps.
 */
typedef enum JvmState {
    JVM_STARTING,
    JVM_READABLE,
    JVM_OPAQUE,
} JvmState;

typedef struct JvmProgram {
    RuntimeProgram base;
    JvmState state;
    JvmRequest known;
    uint64_t paused_ns; /* samples up to this time ask nothing */
    uint64_t round;     /* the questions that are being gathered are of the next */
    bool is_listed;
    Map places;
    ARRAY(JvmQuestion) questions;
} JvmProgram;

typedef struct HotSpot {
    Runtime runtime;
    Map programs;
    ARRAY(JvmProgram *) asking;
    size_t place_count, frame_count;
} HotSpot;

static Runtime *hotspot_create(void)
{
    HotSpot *hotspot = calloc(1, sizeof *hotspot);
    if (!hotspot)
        return NULL;
    hotspot->programs = MAP_KEYED_BY(ProgramKey);
    return &hotspot->runtime;
}

static void place_clear(HotSpot *hotspot, JvmCodeAddress *place)
{
    assert(hotspot->frame_count >= place->count);
    hotspot->frame_count -= place->count;
    for (uint32_t i = 0; i < place->count; i++)
        place->functions[i]->references--;
    place->count = 0;
    free(TAKE(place->functions));
}

typedef struct PlaceExpiry {
    HotSpot *hotspot;
    uint64_t time_ns;
} PlaceExpiry;

static bool drop_if_read_before(void *object, void *context)
{
    const PlaceExpiry *expiry = context;
    JvmCodeAddress *place = object;
    if (place->read_ns >= expiry->time_ns)
        return false;
    place_clear(expiry->hotspot, place);
    free(place);
    return true;
}

static void drop_places(HotSpot *hotspot, JvmProgram *program, uint64_t time_ns)
{
    hotspot->place_count -= program->places.count;
    map_filter(&program->places, drop_if_read_before, &(PlaceExpiry){hotspot, time_ns});
    hotspot->place_count += program->places.count;
}

static void program_free(HotSpot *hotspot, JvmProgram *program)
{
    ARRAY_REMOVE(&hotspot->asking, program);
    drop_places(hotspot, program, UINT64_MAX);
    map_release(&program->places);
    array_release(&program->questions);
    free(program);
}

static void hotspot_free(Runtime *runtime)
{
    HotSpot *hotspot = CONTAINER_OF(runtime, HotSpot, runtime);
    MAP_EACH(JvmProgram, program, &hotspot->programs)
        program_free(hotspot, program);
    map_release(&hotspot->programs);
    array_release(&hotspot->asking);
    free(hotspot);
}

static bool sweep_program(void *object, void *context)
{
    HotSpot *hotspot = context;
    uint64_t now_ns = hotspot->runtime.resolver->now_ns;
    bool is_over = runtime_program_is_over(&hotspot->runtime, object);
    if (is_over)
        program_free(hotspot, object);
    else
        drop_places(hotspot, object, now_ns - MINIMUM(now_ns, KEEP_PLACE_NS));
    return is_over;
}

static void hotspot_sweep(Runtime *runtime)
{
    HotSpot *hotspot = CONTAINER_OF(runtime, HotSpot, runtime);
    map_filter(&hotspot->programs, sweep_program, hotspot);
}

static JvmProgram *program_for(HotSpot *hotspot, ProgramKey key)
{
    JvmProgram *program = runtime_program(&hotspot->runtime, &hotspot->programs, key, sizeof *program);
    if (program && !program->places.key_size)
        program->places = MAP_KEYED_BY(uint64_t);
    return program;
}

static JvmCodeAddress *place_for(HotSpot *hotspot, JvmProgram *program, uint64_t key)
{
    JvmCodeAddress *known = map_get(&program->places, &key);
    if (known || hotspot->place_count >= MAX_PLACES)
        return known;
    AUTO(free) JvmCodeAddress *place = calloc(1, sizeof *place);
    if (!place)
        return NULL;
    place->key = key;
    if (map_put(&program->places, place) < 0)
        return NULL;
    hotspot->place_count++;
    return TAKE(place);
}

/* Gives an empty place its functions. Returns whether there was room for all. */
static bool name_place(HotSpot *hotspot, const JvmProgram *program, const JvmPlace *found, JvmCodeAddress *place)
{
    if (!found->name_count)
        return true;
    place->functions = calloc(found->name_count, sizeof(CodeFile *));
    if (!place->functions)
        return false;

    Binaries *binaries = hotspot->runtime.resolver->binaries;
    for (const char *name = found->names; place->count < found->name_count; name += strlen(name) + 1) {
        if (hotspot->frame_count >= MAX_PLACE_FRAMES)
            return false;
        CodeFile *function = binaries_function(binaries, JAVA_MODULE, program->base.key.uid, name, "");
        if (!function)
            return false;
        hotspot->frame_count++;
        function->references++;
        place->functions[place->count++] = function;
    }
    return true;
}

static void take_place(HotSpot *hotspot, JvmProgram *program, const JvmPlace *found, uint64_t time_ns)
{
    JvmCodeAddress *place = place_for(hotspot, program, found->key);
    if (!place || (found->kind == JVM_PLACE_UNCHANGED && !place->read_ns))
        return;
    place->read_ns = time_ns;
    if (found->kind == JVM_PLACE_UNCHANGED)
        return;
    place_clear(hotspot, place);
    place->stamp = found->stamp;
    place->rule = found->rule;
    if (!name_place(hotspot, program, found, place)) {
        place->stamp = (JvmStamp){0}; /* so that it is read in full the next time */
        place_clear(hotspot, place);
    }
}

static void take_report(HotSpot *hotspot, JvmProgram *program, const JvmEvent *event)
{
    const JvmReport *report = &event->report;
    uint64_t time_ns = event->memory.answer.base.header.time_ns;
    program->known.layout = report->layout;
    program->paused_ns = report->finding == JVM_UNREADABLE ? time_ns + UNREADABLE_PAUSE_NS : 0;
    TAIL_EACH(JvmPlace, place, event, event + 1)
        take_place(hotspot, program, place, time_ns);

    if (report->finding == JVM_UNKNOWN) {
        program->state = JVM_OPAQUE;
        binaries_report(hotspot->runtime.resolver->binaries,
                        "a HotSpot %" PRIu32 " is running whose structures profd does not know, so its stacks end at "
                        "Java code; 11 to 25 are known, and others need " JVM_FLAGS,
                        report->layout.major);
    } else if (program->state == JVM_STARTING && report->layout.interpreter_start) {
        program->state = JVM_READABLE;
        log_debug("process %" PRIu32 " runs HotSpot %" PRIu32 ", whose frames can now be read", program->base.key.pid,
                  report->layout.major);
    }
}

static bool hotspot_feed(Runtime *runtime, const RuntimeRecord *record)
{
    HotSpot *hotspot = CONTAINER_OF(runtime, HotSpot, runtime);
    const MemoryAnswer *memory = (const void *)record;
    JvmProgram *program = program_for(hotspot, memory->answer.program);
    if (!program)
        return true;
    program->base.asked_ns = 0;

    switch (memory->finding) {
    case MEMORY_PARSED:
        take_report(hotspot, program, (const JvmEvent *)record);
        break;
    case MEMORY_FORBIDDEN:
        program->state = JVM_OPAQUE;
        binaries_report(runtime->resolver->binaries,
                        "profd may not read a JVM's memory, so its stacks end at Java code; grant CAP_SYS_PTRACE");
        break;
    case MEMORY_WORKER_FAILED:
        program->paused_ns = runtime->resolver->now_ns + FAILURE_PAUSE_NS;
        binaries_report(runtime->resolver->binaries,
                        "the worker that reads a JVM's memory has failed, so some stacks end at Java code; check the "
                        "limits on processes and memory, and restart profd after an upgrade");
        break;
    default:
        program->paused_ns = record->header.time_ns + UNREADABLE_PAUSE_NS;
    }
    return true;
}

static Inquiry *inquiry_for(const JvmProgram *program)
{
    SCOPED(buffer_release) Buffer request = {0};
    buffer_append(&request, &program->known, sizeof program->known);
    ARRAY_EACH(question, &program->questions)
        buffer_append(&request, question, sizeof *question);
    return memory_inquiry_new(RUNTIME_HOTSPOT, program->base.key, &request);
}

/* A question that cannot be put counts as answered, for the samples so far. */
static void hotspot_ask(Runtime *runtime)
{
    HotSpot *hotspot = CONTAINER_OF(runtime, HotSpot, runtime);
    for (size_t i = hotspot->asking.count; i-- > 0;) {
        JvmProgram *program = hotspot->asking.items[i];
        if (runtime_program_awaits(runtime, &program->base))
            continue;
        if (!runtime_program_ask(runtime, &program->base, inquiry_for(program)))
            program->paused_ns = runtime->resolver->now_ns + FAILURE_PAUSE_NS;
        program->questions.count = 0;
        program->round++;
        program->is_listed = false;
        hotspot->asking.items[i] = hotspot->asking.items[--hotspot->asking.count];
    }
}

/* One frame of one sample. */
typedef struct JvmFrameVisit {
    HotSpot *hotspot;
    JvmProgram *program;
    Lookup *lookup;
} JvmFrameVisit;

/* Has the sample wait for the program's next answer, if there will be one. */
static bool await_answer(const JvmFrameVisit *visit)
{
    JvmProgram *program = visit->program;
    if (visit->lookup->must_finish || visit->lookup->sample->header.time_ns <= program->paused_ns)
        return false;
    if (!program->is_listed && ARRAY_PUSH(&visit->hotspot->asking, program) < 0)
        return false;
    program->is_listed = true;
    visit->lookup->must_retry = true;
    return true;
}

/* Has the sample wait for an answer about this place, and gathers the question unless it has been put. */
static void ask_about(const JvmFrameVisit *visit, JvmCodeAddress *place)
{
    JvmProgram *program = visit->program;
    bool was_in_last_round = place->round && place->round == program->round;
    if (was_in_last_round && runtime_program_awaits(&visit->hotspot->runtime, &program->base)) {
        visit->lookup->must_retry = true;
        return;
    }
    if (!await_answer(visit))
        return;
    if (place->round == program->round + 1 || program->questions.count >= MAX_QUESTIONS)
        return;
    if (ARRAY_PUSH(&program->questions, (JvmQuestion){place->key, place->stamp}) == 0)
        place->round = program->round + 1;
}

/* One that is old serves to find the sample's other questions. NULL if there is none. */
static const JvmCodeAddress *look_up(const JvmFrameVisit *visit, uint64_t key)
{
    JvmCodeAddress *place = place_for(visit->hotspot, visit->program, key);
    if (!place)
        return NULL;
    uint64_t trust_ns = key & JVM_KEY_METHOD ? TRUST_METHOD_NS : TRUST_CODE_NS;
    if (!place->read_ns || visit->lookup->sample->header.time_ns > place->read_ns + trust_ns)
        ask_about(visit, place);
    return place->count ? place : NULL;
}

static void push_place(const JvmCodeAddress *place, Stack *stack)
{
    for (uint32_t i = 0; i < place->count; i++)
        stack_push(stack, place->functions[i], 0);
}

/* The stack ends here. Only a leaf is sure to be a frame at all. */
static GeneratedStep give_up(const JvmFrameVisit *visit, const GeneratedFrame *frame, Stack *stack)
{
    if (!frame->state || frame->state->interrupted)
        runtime_push_stand_in(&visit->hotspot->runtime, JAVA_MODULE, stack);
    return GENERATED_STUCK;
}

static GeneratedStep step_interpreted(const JvmFrameVisit *visit, const GeneratedFrame *frame, Stack *stack)
{
    UnwindState caller = *frame->state;
    __u64 method = 0;
    UnwindStep step = arch_jvm_step_interpreted(&caller, frame->read, frame->memory, &method);
    if (step != UNWIND_STEP_CALLER)
        return give_up(visit, frame, stack);

    const JvmCodeAddress *place = method >> UNWIND_ADDRESS_BITS ? NULL : look_up(visit, method | JVM_KEY_METHOD);
    if (place)
        push_place(place, stack);
    else if (!visit->lookup->must_retry)
        return give_up(visit, frame, stack);
    *frame->state = caller;
    return GENERATED_STEPPED;
}

static GeneratedStep step_compiled(const JvmFrameVisit *visit, const GeneratedFrame *frame, Stack *stack)
{
    const JvmCodeAddress *place = look_up(visit, frame->address | (frame->state->interrupted ? JVM_KEY_LEAF : 0));
    if (!place)
        return give_up(visit, frame, stack);
    push_place(place, stack);
    UnwindRule rule = place->rule;
    if (place->stamp.blob)
        rule.cfa_offset += arch_jvm_bytes_pushed_in_body(frame->state, rule);
    UnwindStep step = unwind_step(frame->state, rule, frame->read, frame->memory);
    frame->state->by_frame_pointer = false; /* a stub's frame pointer is at the top of its frame */
    return step == UNWIND_STEP_CALLER ? GENERATED_STEPPED : GENERATED_STUCK;
}

static bool is_library(const char *path)
{
    return string_after(path_base(path), "libjvm.so");
}

/* Tells whether a mapping is of a JVM, which is loaded before it makes any code. False if that has to wait. */
static bool recognise(HotSpot *hotspot, Lookup *lookup, Mapping *mapping)
{
    Mapping *library;
    if (!lookup_find_mapping(lookup, is_library, &library))
        return false;
    Code code = library ? lookup_code_of(lookup, library) : (Code){.state = CODE_UNMAPPED};
    if (code.state == CODE_WAITING)
        return false;
    if (!code.table || code.table->runtime->kind != RUNTIME_HOTSPOT) {
        if (!lookup->must_finish)
            mapping->ruled_out_makers |= RUNTIME_BIT(RUNTIME_HOTSPOT);
        return true;
    }

    assert(library);
    JvmProgram *program = program_for(hotspot, program_key_of(lookup->sample));
    for (size_t i = 0; program && i < HOTSPOT_SYMBOL_COUNT; i++)
        program->known.symbols[i] = library->start - library->offset + code.table->runtime->symbols[i];
    if (!lookup->must_finish) {
        mapping->maker = RUNTIME_HOTSPOT;
        mapping->lacks_frame_pointers = true;
    }
    return true;
}

/* The sample's JVM, if the mapping is known to be of one; otherwise NULL. */
static JvmProgram *owner_of(HotSpot *hotspot, const Lookup *lookup, const Mapping *mapping)
{
    if (mapping->maker != RUNTIME_HOTSPOT)
        return NULL;
    return program_for(hotspot, program_key_of(lookup->sample));
}

static GeneratedStep step_in_jvm(const JvmFrameVisit *visit, const GeneratedFrame *frame, Stack *stack)
{
    JvmProgram *program = visit->program;
    if (program->state == JVM_OPAQUE)
        return GENERATED_IF_NAMED;
    if (program->state == JVM_STARTING) {
        if (runtime_program_awaits(&visit->hotspot->runtime, &program->base))
            visit->lookup->must_retry = true;
        else
            await_answer(visit);
        return give_up(visit, frame, stack);
    }

    const JvmLayout *layout = &program->known.layout;
    if (!frame->state)
        return give_up(visit, frame, stack);
    if (frame->address >= layout->interpreter_start && frame->address < layout->interpreter_end)
        return step_interpreted(visit, frame, stack);
    if (jvm_heap_of(layout, frame->address))
        return step_compiled(visit, frame, stack);
    return GENERATED_UNKNOWN;
}

static GeneratedStep hotspot_step(Runtime *runtime, Lookup *lookup, const GeneratedFrame *frame, Stack *stack)
{
    HotSpot *hotspot = CONTAINER_OF(runtime, HotSpot, runtime);
    Mapping *mapping = address_space_find(lookup->space, frame->address);
    assert(mapping); /* only that can have shown the code to be generated */
    if (mapping->ruled_out_makers & RUNTIME_BIT(RUNTIME_HOTSPOT))
        return GENERATED_UNKNOWN;

    JvmProgram *program = owner_of(hotspot, lookup, mapping);
    if (!program || !program->known.symbols[HOTSPOT_FIELDS]) {
        if (!recognise(hotspot, lookup, mapping)) {
            lookup->must_retry = true;
            return GENERATED_STUCK;
        }
        program = owner_of(hotspot, lookup, mapping);
    }
    if (!program)
        return GENERATED_UNKNOWN;

    runtime->resolver->hurried_ns = runtime->resolver->now_ns;
    return step_in_jvm(&(JvmFrameVisit){hotspot, program, lookup}, frame, stack);
}

const RuntimeModule runtime_hotspot = {
    .create = hotspot_create,
    .free = hotspot_free,
    .step = hotspot_step,
    .unnamed_code = UNNAMED_JVM_CODE,
    .ask = hotspot_ask,
    .feed = hotspot_feed,
    .sweep = hotspot_sweep,
};
