/*
 * Walks and names the frames of HotSpot's code, which keeps no frame pointer, in a sample's copy of the stack. What is
 * at an address is read from the JVM when a sample first needs it, and checked again for later ones.
 */
#include <inttypes.h>

#include "process/runtimes/jvm_places.h"
#include "process/runtimes/runtime.h"

#include ARCH_JVM_HEADER

#define MODULE "[java]"
#define MAX_PLACES 200000
#define MAX_PLACE_FRAMES (10 * MAX_PLACES)
#define MAX_QUESTIONS 2048

/* Code that has just been running is not freed and replaced within this time; a class takes longer still. */
#define TRUST_CODE_NS NS_PER_S
#define TRUST_METHOD_NS (5 * NS_PER_S)
#define KEEP_PLACE_NS (30 * NS_PER_S)
#define UNREADABLE_PAUSE_NS (20 * NS_PER_MS)

typedef struct JvmCodeAddress {
    uint64_t key;
    JvmStamp stamp;
    UnwindRule rule;
    uint64_t read_ns; /* 0 until there is an answer */
    uint64_t round;   /* of the last question about it */
    uint32_t count;   /* 0 if no frame can be there */
    CodeFile **functions;
} JvmCodeAddress;

typedef struct JvmProgram {
    RuntimeProgram base;
    JvmEvent last;
    uint64_t symbols[RUNTIME_MAX_SYMBOLS];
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
    if (hotspot)
        hotspot->programs = MAP_KEYED_BY(ProgramKey);
    return hotspot ? &hotspot->runtime : NULL;
}

static void place_clear(HotSpot *hotspot, JvmCodeAddress *place)
{
    hotspot->frame_count -= place->count;
    while (place->count)
        place->functions[--place->count]->references--;
    free(TAKE(place->functions));
}

typedef struct Dropping {
    HotSpot *hotspot;
    uint64_t time_ns;
} Dropping;

static bool drop_if_read_before(void *object, void *context)
{
    const Dropping *dropping = context;
    JvmCodeAddress *place = object;
    if (place->read_ns >= dropping->time_ns)
        return false;
    place_clear(dropping->hotspot, place);
    free(place);
    return true;
}

static void drop_places(HotSpot *hotspot, JvmProgram *program, uint64_t time_ns)
{
    hotspot->place_count -= program->places.count;
    map_filter(&program->places, drop_if_read_before, &(Dropping){hotspot, time_ns});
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
    if (program && !program->places.key_size) {
        program->places = MAP_KEYED_BY(uint64_t);
        program->last.program = key;
    }
    return program;
}

static JvmCodeAddress *place_for(HotSpot *hotspot, JvmProgram *program, uint64_t key)
{
    JvmCodeAddress *known = map_get(&program->places, &key);
    AUTO(free) JvmCodeAddress *place = !known && hotspot->place_count < MAX_PLACES ? calloc(1, sizeof *place) : NULL;
    if (!place)
        return known;
    place->key = key;
    if (map_put(&program->places, place) < 0)
        return NULL;
    hotspot->place_count++;
    return TAKE(place);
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
    place->functions = found->name_count ? calloc(found->name_count, sizeof(CodeFile *)) : NULL;
    for (const char *name = found->names; place->functions && place->count < found->name_count;
         name += strlen(name) + 1) {
        CodeFile *function =
            hotspot->frame_count < MAX_PLACE_FRAMES
                ? binaries_function(hotspot->runtime.resolver->binaries, MODULE, program->base.key.uid, name, "")
                : NULL;
        if (!function) {
            /* So that it is read in full the next time. */
            place->stamp = (JvmStamp){0};
            return place_clear(hotspot, place);
        }
        hotspot->frame_count++;
        function->references++;
        place->functions[place->count++] = function;
    }
}

static void hotspot_feed(Runtime *runtime, const Event *header)
{
    HotSpot *hotspot = CONTAINER_OF(runtime, HotSpot, runtime);
    const JvmEvent *event = (const void *)header;
    JvmProgram *program = header->kind == EVENT_JVM ? program_for(hotspot, event->program) : NULL;
    if (!program)
        return;
    program->base.asked_ns = 0;
    program->last = *event;
    program->paused_ns = event->finding == JVM_READ         ? 0
                         : event->finding == JVM_UNREADABLE ? header->time_ns + UNREADABLE_PAUSE_NS
                                                            : UINT64_MAX;
    TAIL_EACH(JvmPlace, place, event, event + 1)
        take_place(hotspot, program, place, header->time_ns);
    if (event->finding == JVM_UNKNOWN)
        binaries_report(runtime->resolver->binaries,
                        "a HotSpot %" PRIu32 " is running whose structures profd does not know, so its stacks end at "
                        "Java code; 11 to 25 are known, and others need " JVM_FLAGS,
                        event->layout.major);
    else if (event->finding == JVM_FORBIDDEN)
        binaries_report(runtime->resolver->binaries,
                        "profd may not read a JVM's memory, so its stacks end at Java code; grant CAP_SYS_PTRACE");
}

/* A question that cannot be put counts as answered, for the samples so far. */
static void hotspot_ask(Runtime *runtime)
{
    HotSpot *hotspot = CONTAINER_OF(runtime, HotSpot, runtime);
    for (size_t i = hotspot->asking.count; i-- > 0;) {
        JvmProgram *program = hotspot->asking.items[i];
        if (runtime_program_awaits(runtime, &program->base))
            continue;
        if (!runtime_program_ask(
                runtime, &program->base,
                jvm_places_new(&program->last, program->symbols, program->questions.items, program->questions.count)))
            program->paused_ns = runtime->resolver->now_ns + TRUST_CODE_NS;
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
    program->is_listed = program->is_listed || ARRAY_PUSH(&visit->hotspot->asking, program) == 0;
    visit->lookup->must_retry |= program->is_listed;
    return program->is_listed;
}

/* One that is old serves to find the sample's other questions. NULL if there is none. */
static const JvmCodeAddress *look_up(const JvmFrameVisit *visit, uint64_t key)
{
    JvmProgram *program = visit->program;
    JvmCodeAddress *place = place_for(visit->hotspot, program, key);
    uint64_t trust_ns = key & JVM_KEY_METHOD ? TRUST_METHOD_NS : TRUST_CODE_NS;
    if (!place || (place->read_ns && visit->lookup->sample->header.time_ns <= place->read_ns + trust_ns))
        return place && place->count ? place : NULL;

    bool is_under_way =
        place->round == program->round && runtime_program_awaits(&visit->hotspot->runtime, &program->base);
    if (is_under_way && place->round)
        visit->lookup->must_retry = true;
    else if (await_answer(visit) && place->round != program->round + 1 && program->questions.count < MAX_QUESTIONS &&
             ARRAY_PUSH(&program->questions, (JvmQuestion){key, place->stamp}) == 0)
        place->round = program->round + 1;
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
    Binary *unnamed = binaries_named(visit->hotspot->runtime.resolver->binaries, FILE_USER, MODULE);
    if (unnamed && (!frame->state || frame->state->interrupted))
        stack_push(stack, &unnamed->file, FRAME_NO_OFFSET);
    return GENERATED_STUCK;
}

static GeneratedStep step_interpreted(const JvmFrameVisit *visit, const GeneratedFrame *frame, Stack *stack)
{
    UnwindState caller = *frame->state;
    __u64 method = 0;
    UnwindStep step = arch_jvm_step_interpreted(&caller, frame->read, frame->memory, &method);
    const JvmCodeAddress *place =
        step == UNWIND_STEP_CALLER && !(method >> UNWIND_ADDRESS_BITS) ? look_up(visit, method | JVM_KEY_METHOD) : NULL;
    if (place)
        push_place(place, stack);
    else if (step != UNWIND_STEP_CALLER || !visit->lookup->must_retry)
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
    bool is_jvm = code.table && code.table->runtime->kind == RUNTIME_HOTSPOT;
    JvmProgram *program = is_jvm ? program_for(hotspot, program_key_of(lookup->sample)) : NULL;
    for (size_t i = 0; program && i < RUNTIME_MAX_SYMBOLS; i++)
        program->symbols[i] = library->start - library->offset + code.table->runtime->symbols[i];
    if (!lookup->must_finish)
        mapping->maker = is_jvm ? MAKER_HOTSPOT : MAKER_OTHER;
    return true;
}

static GeneratedStep hotspot_step(Runtime *runtime, Lookup *lookup, const GeneratedFrame *frame, Stack *stack)
{
    HotSpot *hotspot = CONTAINER_OF(runtime, HotSpot, runtime);
    Mapping *mapping = address_space_find(lookup->space, frame->address);
    ProgramKey key = program_key_of(lookup->sample);
    if (mapping->maker == MAKER_OTHER)
        return GENERATED_UNKNOWN;
    JvmProgram *program = mapping->maker == MAKER_HOTSPOT ? program_for(hotspot, key) : NULL;
    if ((!program || !*program->symbols) && !recognise(hotspot, lookup, mapping)) {
        lookup->must_retry = true;
        return GENERATED_STUCK;
    }
    if (!program && !(program = mapping->maker == MAKER_HOTSPOT ? program_for(hotspot, key) : NULL))
        return GENERATED_UNKNOWN;

    JvmFrameVisit visit = {hotspot, program, lookup};
    const JvmLayout *layout = &program->last.layout;
    runtime->resolver->hurried_ns = runtime->resolver->now_ns;
    if (program->paused_ns == UINT64_MAX)
        return GENERATED_IF_NAMED;
    if (!layout->interpreter_start && runtime_program_awaits(runtime, &program->base))
        lookup->must_retry = true;
    else if (!layout->interpreter_start)
        await_answer(&visit);
    if (!layout->interpreter_start || !frame->state)
        return give_up(&visit, frame, stack);
    if (frame->address >= layout->interpreter_start && frame->address < layout->interpreter_end)
        return step_interpreted(&visit, frame, stack);
    return jvm_heap_of(layout, frame->address) ? step_compiled(&visit, frame, stack) : GENERATED_UNKNOWN;
}

const RuntimeModule runtime_hotspot = {.create = hotspot_create,
                                       .free = hotspot_free,
                                       .step = hotspot_step,
                                       .ask = hotspot_ask,
                                       .feed = hotspot_feed,
                                       .sweep = hotspot_sweep};
