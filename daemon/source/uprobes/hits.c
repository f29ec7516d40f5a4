#include "source/uprobes/hits.h"

#include <inttypes.h>
#include <stdio.h>

#include "decode/pairing.h"
#include "decode/ros.h"
#include "source/uprobes/live_blocks.h"

/* For the live blocks and the open calls of all programs. */
#define BUDGET_BYTES (512 * MIB)

/* A stack's `others` count only against each other. For objects they are in these fractions of one. */
#define OTHERS_PER_OBJECT 1024

typedef struct ProbedThread {
    uint32_t tid;
    Buffer labels;
} ProbedThread;

/* A process, for as long as it runs one program. Only the count of its heaps outlasts an exec. */
typedef struct ProbedProgram {
    uint32_t pid, heaps;
    ProcessId id;
    uint64_t exec_id;
    Buffer labels; /* with no thread; empty between programs */
    Map threads;
    Pairing *pairing;
    RosProcess *ros;
    Heap *heap;
    uint32_t callback_losses, release_losses; /* as of its last callback, and its heap's start */
} ProbedProgram;

typedef struct Hits {
    EventHandler handler;
    Labeler *labeler;
    Sink *sink;
    Subjects subjects;
    Map programs;
    size_t budget;
    uint32_t release_losses;
    bool is_over;
    Buffer labels;
    LiveBlocks live;
    Stack bare; /* of what has no stack */
} Hits;

static Hits *hits_of(EventHandler *handler)
{
    return CONTAINER_OF(handler, Hits, handler);
}

static void hits_init(EventHandler *handler)
{
    Hits *hits = hits_of(handler);
    hits->labeler = handler->context->labeler;
    hits->sink = handler->context->sink;
    hits->programs = MAP_KEYED_BY(uint32_t);
    hits->budget = BUDGET_BYTES;
    live_blocks_init(&hits->live, handler->context->binaries, hits->sink);
    handler->stacks = &hits->live.stacks;
}

static void thread_free(ProbedThread *thread)
{
    if (thread)
        buffer_release(&thread->labels);
    free(thread);
}

static void program_clear(ProbedProgram *program)
{
    MAP_EACH(ProbedThread, thread, &program->threads)
        thread_free(thread);
    map_release(&program->threads);
    program->threads = MAP_KEYED_BY(uint32_t);
    pairing_free(TAKE(program->pairing));
    ros_process_free(TAKE(program->ros));
    heap_free(TAKE(program->heap));
    buffer_release(&program->labels);
}

static void hits_release(EventHandler *handler)
{
    Hits *hits = hits_of(handler);
    MAP_EACH(ProbedProgram, program, &hits->programs) {
        program_clear(program);
        free(program);
    }
    map_release(&hits->programs);
    ARRAY_EACH(subject, &hits->subjects)
        buffer_release(subject);
    array_release(&hits->subjects);
    if (hits->bare.count)
        hits->bare.frames->file->references--;
    buffer_release(&hits->labels);
    live_blocks_release(&hits->live);
}

static void name_subject(Hits *hits, const SubjectEvent *event)
{
    if (event->subject == hits->subjects.count && ARRAY_EXTEND(&hits->subjects, event->subject + 1) == 0)
        buffer_append(&hits->subjects.items[event->subject], event->labels, event->label_bytes);
}

/* They last until the next call. */
static Labels labels_with(Hits *hits, Labels labels, const char *name, const char *value)
{
    buffer_clear(&hits->labels);
    buffer_append(&hits->labels, labels.bytes, labels.size);
    labels_add(&hits->labels, name, value);
    return labels_in(&hits->labels);
}

static Labels heap_labels(Hits *hits, const ProbedProgram *program)
{
    char instance[16] = "";
    if (program->heaps > 1)
        snprintf(instance, sizeof instance, "%" PRIu32, program->heaps);
    return labels_with(hits, labels_in(&program->labels), LABEL_INSTANCE, instance);
}

static void program_end(Hits *hits, ProbedProgram *program, uint64_t time_ns)
{
    if (program->pairing)
        pairing_abandon(program->pairing, 0);
    if (program->ros)
        ros_process_finish(program->ros);
    if (program->heap) {
        heap_advance(program->heap, (int64_t)time_ns);
        Sample sample = {.time_ns = time_ns, .process = program->id, .labels = heap_labels(hits, program)};
        live_blocks_settle(&hits->live, program->heap, &sample, program->release_losses != hits->release_losses);
    }
    program_clear(program);
}

static ProbedProgram *program_for(Hits *hits, const SampleRecord *record)
{
    ProbedProgram *program = map_get(&hits->programs, &record->pid);
    if (!program) {
        AUTO(free) ProbedProgram *added = malloc(sizeof *added);
        if (added)
            *added = (ProbedProgram){record->pid, .threads = MAP_KEYED_BY(uint32_t)};
        if (!added || map_put(&hits->programs, added) < 0)
            return NULL;
        program = TAKE(added);
    }
    /* The end of the one before may have been lost. */
    if (program->id.start_ns != record->process_start_ns || program->exec_id != record->exec_id)
        program_end(hits, program, record->header.time_ns);
    if (program->id.start_ns != record->process_start_ns)
        program->heaps = 0;
    program->id = (ProcessId){record->process_start_ns, record->pid};
    program->exec_id = record->exec_id;
    return program;
}

static void introduce(Hits *hits, const SampleRecord *record)
{
    Labels labels;
    ProbedProgram *program = program_for(hits, record);
    AUTO(free) ProbedThread *thread = malloc(sizeof *thread);
    if (!program || !thread || labeler_label(hits->labeler, record, &labels) < 0)
        return;
    *thread = (ProbedThread){.tid = record->tid};
    thread_free(map_remove(&program->threads, &thread->tid));
    if (map_put(&program->threads, thread) < 0)
        return;
    buffer_append(&TAKE(thread)->labels, labels.bytes, labels.size);
    if (program->labels.size)
        return;
    LABELS_EACH(name, labels)
        if (!string_equal(name, "thread"))
            buffer_append(&program->labels, name, (size_t)(label_value(label_value(name)) - name));
}

static HitDraw draw_of(const SampleRecord *record, uint64_t *ret_others)
{
    HitDraw draw;
    const SampleDetail *detail = sample_detail(record);
    memcpy(&draw, detail->raw, sizeof draw);
    draw.size = draw.size ?: 1;
    *ret_others = detail->weight - MINIMUM(draw.size, detail->weight);
    return draw;
}

static SampleNeed announce_sample(EventHandler *handler, const SampleRecord *record)
{
    Hits *hits = hits_of(handler);
    if (record->purpose == SAMPLE_OF_CALLER) {
        if (!hits->is_over)
            introduce(hits, record);
        return SAMPLE_NEEDS_PROCESS;
    }
    if (record->purpose == SAMPLE_OF_ALLOCATION) {
        uint64_t others;
        draw_of(record, &others);
        live_blocks_expect(&hits->live, record, others);
    }
    return SAMPLE_NEEDS_STACK;
}

/* The function's name is a label, so that each function's total is exact. */
static void add_call(Hits *hits, Sample *sample, uint32_t subject)
{
    Labels own = subject < hits->subjects.count ? labels_in(&hits->subjects.items[subject]) : (Labels){0};
    sample->labels = labels_with(hits, sample->labels, LABEL_SPAN_NAME, labels_get(own, LABEL_SPAN_NAME));
    sample->type = &profile_type_calls;
    sample->value = 1;
    hits->sink->add(hits->sink, sample);
}

static void add_allocation(Hits *hits, Sample *sample, uint64_t bytes)
{
    sample->type = &profile_type_alloc_space;
    sample->value = bytes;
    if (bytes)
        hits->sink->add(hits->sink, sample);
    sample->type = &profile_type_alloc_objects;
    sample->value = 1;
    sample->others = sample->others * OTHERS_PER_OBJECT / (bytes ?: 1);
    hits->sink->add(hits->sink, sample);
}

static void take_stack(EventHandler *handler, const SampleRecord *record, const Stack *stack)
{
    Hits *hits = hits_of(handler);
    Sample sample = {
        .time_ns = record->header.time_ns, .process = {record->process_start_ns, record->pid}, .stack = stack};
    HitDraw draw = draw_of(record, &sample.others);
    bool is_call = record->purpose == SAMPLE_OF_CALL;
    if (!is_call)
        stack_table_fill_frames(&hits->live.stacks, record->stack_id, stack);
    if (labeler_label(hits->labeler, record, &sample.labels) < 0)
        hits->sink->lose(hits->sink, is_call ? SOURCE_SPANS : SOURCE_HEAP, LOSS_NO_MEMORY, 1);
    else if (is_call)
        add_call(hits, &sample, sample_detail(record)->event);
    else
        add_allocation(hits, &sample, draw.bytes);
}

/* Counts a call or an allocation that has no stack. */
static int add_remainder(Hits *hits, const ProbedProgram *program, const ProbedThread *thread, const HitRecord *hit)
{
    if (!hits->bare.count) {
        Binary *marker = binaries_named(hits->live.binaries, FILE_MARKER, MARKER_NOT_SAMPLED);
        if (!marker)
            return -ENOMEM;
        marker->file.references++;
        stack_push(&hits->bare, &marker->file, FRAME_NO_OFFSET);
    }
    Sample sample = {.time_ns = hit->header.time_ns,
                     .is_remainder = true,
                     .process = program->id,
                     .labels = labels_in(&thread->labels),
                     .stack = &hits->bare};
    if (hit->kind == HIT_CALL)
        add_call(hits, &sample, hit->subject);
    else
        add_allocation(hits, &sample, hit->values[0]);
    return 0;
}

static int feed_spans(Hits *hits, ProbedProgram *program, const HitRecord *hit)
{
    PairingOptions options = {hits->sink, program->id, labels_in(&program->labels), &hits->subjects, &hits->budget};
    if (!program->pairing && !(program->pairing = pairing_new(&options)))
        return -ENOMEM;
    pairing_feed(program->pairing, hit);
    return 0;
}

static int feed_heap(Hits *hits, ProbedProgram *program, const HitRecord *hit)
{
    if (!program->heap) {
        program->heaps++;
        program->release_losses = hit->losses;
        HeapOptions options = {hits->sink,    program->id,       heap_labels(hits, program),
                               &hits->budget, live_blocks_untag, &hits->live};
        if (!(program->heap = heap_new(&options)))
            return -ENOMEM;
    }
    int64_t time_ns = (int64_t)hit->header.time_ns;
    /* Only new may throw, and has then failed. */
    if (hit->flags & HIT_IS_ABANDONED && hit->subject != HEAP_NEW)
        hits->sink->lose(hits->sink, SOURCE_HEAP, LOSS_UNSEEN, 1);
    else if (hit->kind == HIT_RELEASE)
        heap_release(program->heap, time_ns, hit->tid, hit->values[0]);
    else if (hit->kind == HIT_ALLOCATED)
        heap_allocate(program->heap, &(HeapCall){hit->subject, hit->tid, time_ns, hit->values[0], hit->values[1],
                                                 hit->values[2], live_blocks_tag(&hits->live, hit)});
    return 0;
}

static int feed_ros(Hits *hits, ProbedProgram *program, const HitRecord *hit)
{
    if (!program->ros && !(program->ros = ros_process_new(hits->sink, program->id, labels_in(&program->labels))))
        return -ENOMEM;
    /* A start from before a loss may not be that of the next end. */
    if ((int32_t)(hit->losses - program->callback_losses) > 0) {
        program->callback_losses = hit->losses;
        ros_process_finish(program->ros);
    }
    const DeclarationRecord *record = (const void *)hit;
    /* Only the low byte of a bool's register counts. */
    RosCall call = {(int64_t)hit->header.time_ns, hit->values[0], hit->tid, (uint8_t)hit->values[1]};
    if (hit->kind == HIT_DECLARATION)
        ros_declare(program->ros,
                    &(RosDeclaration){hit->subject, {hit->values[0], hit->values[1]}, {record->first, record->second}});
    else if (hit->kind == HIT_CALLBACK_START)
        ros_callback_start(program->ros, &call);
    else
        ros_callback_end(program->ros, &call);
    return 0;
}

static void feed_end(Hits *hits, ProbedProgram *program, const HitRecord *hit)
{
    if (hit->kind == HIT_ALL_END) {
        hits->is_over = true;
        MAP_EACH(ProbedProgram, each, &hits->programs)
            program_end(hits, each, hit->header.time_ns);
    } else if (program && hit->kind == HIT_THREAD_END) {
        thread_free(map_remove(&program->threads, &hit->tid));
        if (program->pairing)
            pairing_abandon(program->pairing, hit->tid);
    } else if (program) {
        program_end(hits, program, hit->header.time_ns);
        if (!hit->values[0])
            free(map_remove(&hits->programs, &hit->pid));
    }
}

static void feed_hit(Hits *hits, const HitRecord *hit)
{
    static int (*const feeds[FAMILY_COUNT])(Hits *, ProbedProgram *, const HitRecord *) = {
        [FAMILY_SPANS] = feed_spans, [FAMILY_HEAP] = feed_heap, [FAMILY_ROS] = feed_ros};
    if (hits->is_over)
        return;
    HitFamily family = hit_family(hit->kind);
    ProbedProgram *program = map_get(&hits->programs, &hit->pid);
    if (family == FAMILY_HEAP || hit->kind >= HIT_THREAD_END)
        hits->release_losses = hit->losses;
    if (hit->kind >= HIT_THREAD_END)
        return feed_end(hits, program, hit);

    const ProbedThread *thread = program ? map_get(&program->threads, &hit->tid) : NULL;
    bool is_remainder = !hit->stack_id && (hit->kind == HIT_CALL || (hit->kind == HIT_ALLOCATED && hit->values[1]));
    if (!thread || feeds[family](hits, program, hit) < 0 ||
        (is_remainder && add_remainder(hits, program, thread, hit) < 0))
        hits->sink->lose(hits->sink, source_of_family(family), LOSS_NO_MEMORY, 1);
}

static void take_event(EventHandler *handler, const Event *event)
{
    if (event->kind == EVENT_SUBJECT)
        name_subject(hits_of(handler), (const SubjectEvent *)event);
    else
        feed_hit(hits_of(handler), (const HitRecord *)event);
}

static void advance(EventHandler *handler, uint64_t time_ns)
{
    Hits *hits = hits_of(handler);
    MAP_EACH(ProbedProgram, program, &hits->programs)
        if (program->heap)
            heap_advance(program->heap, (int64_t)time_ns);
    stack_table_sweep(&hits->live.stacks, time_ns);
}

const EventHandlerKind hit_handler = {
    .size = sizeof(Hits),
    .event_kinds = {EVENT_HIT, EVENT_SUBJECT},
    .purposes = PURPOSE_BIT(SAMPLE_OF_CALLER) | PURPOSE_BIT(SAMPLE_OF_CALL) | PURPOSE_BIT(SAMPLE_OF_ALLOCATION),
    .init = hits_init,
    .release = hits_release,
    .take_event = take_event,
    .announce_sample = announce_sample,
    .take_stack = take_stack,
    .advance = advance,
};
