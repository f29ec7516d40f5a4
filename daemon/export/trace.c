/*
 * Each thread has a track of its states, one of its samples, and as many of its spans as it takes for them to nest.
 * Each CPU has one of the threads that ran on it. A viewer keeps the order of events that have the same time, so a
 * slice is written before what lies in it.
 */
#include "export/trace.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/saturate.h"
#include "export/json_members.h"
#include "model/tracks/track_sums.h"

/* Made-up ids, above any that the kernel gives. */
#define SAMPLES_TID_OFFSET (1u << 22)
#define FIRST_LANE_TID 0x40000000u
#define CPUS_PID 0x7f000000u
#define COUNTERS_PID 0x7e000000u
#define UNKNOWN_PID 0x7d000000u

typedef struct TraceTrack {
    uint32_t pid, tid;
} TraceTrack;

/* A track of spans. */
typedef struct ThreadLane {
    uint32_t tid;
    ARRAY(int64_t) open_ends_ns; /* outermost first */
} ThreadLane;

typedef struct TraceThread {
    TraceTrack track;
    uint32_t labels; /* its last */
    bool has_events, has_samples;
    ARRAY(ThreadLane) lanes;
    IdArray open_frames; /* of its samples' track, outermost first */
    int64_t sampled_ns;  /* where they have come to */
} TraceThread;

typedef struct TraceWriter {
    const Timeline *timeline;
    const Profile *profile;
    JsonWriter *json;
    int64_t origin_ns;
    size_t flows;
    uint32_t lane_count;
    Interner thread_ids, process_ids, cpus, frame_names;
    ARRAY(TraceThread) threads;
    IdArray thread_of_tid, frames;
    Interner tids;
    Buffer text, stack_text;
    bool failed;
} TraceWriter;

static void writer_release(TraceWriter *writer)
{
    ARRAY_EACH(thread, &writer->threads) {
        array_release(&thread->open_frames);
        ARRAY_EACH(lane, &thread->lanes)
            array_release(&lane->open_ends_ns);
        array_release(&thread->lanes);
    }
    Interner *tables[] = {&writer->thread_ids, &writer->process_ids, &writer->cpus, &writer->frame_names,
                          &writer->tids};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        interner_release(tables[i]);
    array_release(&writer->threads);
    array_release(&writer->thread_of_tid);
    array_release(&writer->frames);
    buffer_release(&writer->text);
    buffer_release(&writer->stack_text);
}

static void put_microseconds(JsonWriter *json, const char *key, int64_t ns)
{
    json_start_value(json, key);
    fprintf(json->out, "%" PRId64 ".%03d", ns / NS_PER_US, (int)(ns % NS_PER_US));
}

/* The event's object is left open. */
static void begin_event(TraceWriter *writer, char phase, const char *name, TraceTrack track, int64_t time_ns)
{
    JsonWriter *json = writer->json;
    json_begin_object(json, NULL, &json_compact);
    json_put_text(json, "ph", (char[]){phase, '\0'});
    json_put_text(json, "name", name);
    json_put_unsigned(json, "pid", track.pid);
    json_put_unsigned(json, "tid", track.tid);
    if (phase != 'M')
        put_microseconds(json, "ts", time_ns - writer->origin_ns);
}

static void begin_arguments(TraceWriter *writer)
{
    json_begin_object(writer->json, "args", &json_compact);
}

static void end_arguments_and_event(TraceWriter *writer)
{
    json_end(writer->json);
    json_end(writer->json);
}

/* A mark on a thread's track. This and the next leave their arguments open. */
static void begin_instant(TraceWriter *writer, const char *name, const char *category, TraceTrack track,
                          int64_t time_ns)
{
    begin_event(writer, 'i', name, track, time_ns);
    json_put_text(writer->json, "s", "t");
    json_put_text(writer->json, "cat", category);
    begin_arguments(writer);
}

static void begin_slice(TraceWriter *writer, const char *name, const char *category, TraceTrack track, int64_t start_ns,
                        int64_t duration_ns)
{
    begin_event(writer, 'X', name, track, start_ns);
    put_microseconds(writer->json, "dur", duration_ns);
    json_put_text(writer->json, "cat", category);
    begin_arguments(writer);
}

static void write_name(TraceWriter *writer, const char *what, TraceTrack track, const char *name)
{
    begin_event(writer, 'M', what, track, 0);
    begin_arguments(writer);
    json_put_text(writer->json, "name", name);
    end_arguments_and_event(writer);
}

static const char *label_of(const TraceWriter *writer, uint32_t labels, const char *name)
{
    return labels_get(profile_labels(writer->profile, labels), name);
}

/* A tid may come back in another process. NULL without memory. */
static TraceThread *thread_of(TraceWriter *writer, uint32_t labels, uint32_t tid, bool is_event)
{
    uint32_t pid = (uint32_t)strtoul(label_of(writer, labels, LABEL_PID), NULL, 10), id, tid_id;
    TraceTrack track = {pid ?: UNKNOWN_PID, tid};
    if (interner_add(&writer->thread_ids, &track, sizeof track, &id) < 0 ||
        ARRAY_EXTEND(&writer->threads, id + 1) < 0 || interner_add(&writer->tids, &tid, sizeof tid, &tid_id) < 0 ||
        ARRAY_EXTEND(&writer->thread_of_tid, tid_id + 1) < 0)
        return NULL;
    writer->thread_of_tid.items[tid_id] = id;
    TraceThread *thread = &writer->threads.items[id];
    thread->track = track;
    thread->labels = thread->has_events && !is_event ? thread->labels : labels;
    thread->has_events |= is_event;
    return thread;
}

static TraceTrack track_of_cpu(TraceWriter *writer, uint32_t cpu)
{
    TraceTrack track = {CPUS_PID, CPUS_PID + 1 + cpu % SAMPLES_TID_OFFSET};
    uint32_t id;
    if (interner_add(&writer->cpus, &cpu, sizeof cpu, &id) > 0) {
        char name[32];
        snprintf(name, sizeof name, "CPU %" PRIu32, cpu);
        if (id == 0)
            write_name(writer, "process_name", (TraceTrack){CPUS_PID, CPUS_PID}, "CPUs");
        write_name(writer, "thread_name", track, name);
    }
    return track;
}

/* Fills the writer's frames with the numbers of a stack's names, innermost first. */
static void read_frames(TraceWriter *writer, uint32_t stack)
{
    const Profile *profile = writer->profile;
    writer->frames.count = 0;
    for (uint32_t node = stack, id; node; node = profile_node(profile, node)->parent) {
        const ProfileLocation *location = profile_location(profile, profile_node(profile, node)->step);
        for (uint32_t i = 0; i < location->line_count && !writer->failed; i++) {
            profile_frame_text(profile, location, i, false, &writer->text);
            writer->failed |= interner_add_string(&writer->frame_names, buffer_text(&writer->text), &id) < 0 ||
                              ARRAY_PUSH(&writer->frames, id) < 0;
        }
    }
}

/* Ends a slice's arguments with its stack if it has one. */
static void end_slice(TraceWriter *writer, uint32_t stack)
{
    read_frames(writer, stack);
    buffer_clear(&writer->stack_text);
    for (size_t i = writer->frames.count; i-- > 0;)
        buffer_printf(&writer->stack_text, "%s%s",
                      (const char *)interner_key(&writer->frame_names, writer->frames.items[i]), i ? ";" : "");
    if (writer->frames.count)
        json_put_text(writer->json, "stack", buffer_text(&writer->stack_text));
    end_arguments_and_event(writer);
}

static void write_state(TraceWriter *writer, const char *name, const TraceThread *thread, const ThreadEvent *event)
{
    begin_slice(writer, name, "state", thread->track, event->start_ns, event->duration_ns);
    json_put_unsigned(writer->json, "tid", event->tid);
}

static void write_running(TraceWriter *writer, const TraceThread *thread, const ThreadEvent *event)
{
    write_state(writer, "Running", thread, event);
    json_put_unsigned(writer->json, "cpu", event->cpu);
    end_arguments_and_event(writer);

    TraceTrack cpu = track_of_cpu(writer, event->cpu);
    begin_slice(writer, label_of(writer, event->series, "thread"), "cpu", cpu, event->start_ns, event->duration_ns);
    json_put_unsigned(writer->json, "pid", thread->track.pid);
    json_put_unsigned(writer->json, "tid", event->tid);
    end_arguments_and_event(writer);
}

/* As further arguments. The names end with NULL. */
static void write_labels(TraceWriter *writer, uint32_t labels, const char *const *names)
{
    for (; *names; names++)
        json_put_text(writer->json, *names, label_of(writer, labels, *names));
}

static void write_cause(TraceWriter *writer, const ThreadEvent *event)
{
    write_labels(writer, event->series, (const char *const[]){LABEL_CAUSE, LABEL_WAKER, LABEL_IDLE, NULL});
}

/* One end of the latest arrow. */
static void write_flow(TraceWriter *writer, char phase, TraceTrack track, int64_t time_ns)
{
    begin_event(writer, phase, "wakeup", track, time_ns);
    json_put_text(writer->json, "cat", "wakeup");
    json_put_unsigned(writer->json, "id", writer->flows);
    json_end(writer->json);
}

/* The arrow starts on the waker's track, or else on its CPU's, and ends at the next slice of the woken thread. */
static void write_woken(TraceWriter *writer, const TraceThread *thread, const ThreadEvent *event)
{
    write_state(writer, "Runnable", thread, event);
    write_cause(writer, event);
    end_arguments_and_event(writer);

    uint32_t id;
    bool has_track = event->value && interner_find(&writer->tids, &event->value, sizeof event->value, &id);
    TraceTrack from =
        has_track ? writer->threads.items[writer->thread_of_tid.items[id]].track : track_of_cpu(writer, event->cpu);
    buffer_clear(&writer->text);
    buffer_printf(&writer->text, "wakes %s", label_of(writer, event->series, "thread"));
    begin_slice(writer, buffer_text(&writer->text), "wakeup", from, event->start_ns, 0);
    json_put_unsigned(writer->json, "woken_tid", event->tid);
    write_cause(writer, event);
    end_slice(writer, event->stack);

    writer->flows++;
    write_flow(writer, 's', from, event->start_ns);
    write_flow(writer, 'f', thread->track, event->start_ns + event->duration_ns);
}

static TraceTrack samples_track(const TraceThread *thread)
{
    return (TraceTrack){thread->track.pid, thread->track.tid + SAMPLES_TID_OFFSET};
}

static void close_frames(TraceWriter *writer, TraceThread *thread, size_t kept)
{
    IdArray *open = &thread->open_frames;
    while (open->count > kept) {
        uint32_t frame = open->items[--open->count];
        begin_event(writer, 'E', interner_key(&writer->frame_names, frame), samples_track(thread), thread->sampled_ns);
        json_end(writer->json);
    }
}

/* Samples that follow each other share the slices of their common callers, which makes a flame chart. */
static void write_sample(TraceWriter *writer, TraceThread *thread, const ThreadEvent *event)
{
    IdArray *open = &thread->open_frames, *frames = &writer->frames;
    read_frames(writer, event->stack);
    bool follows = open->count && event->start_ns <= saturated_sum(thread->sampled_ns, event->duration_ns / 2);
    size_t common = 0;
    while (follows && common < open->count && common < frames->count &&
           open->items[common] == frames->items[frames->count - 1 - common])
        common++;
    close_frames(writer, thread, common);
    for (size_t i = frames->count - common; i-- > 0;) {
        writer->failed |= ARRAY_PUSH(open, frames->items[i]) < 0;
        begin_event(writer, 'B', interner_key(&writer->frame_names, frames->items[i]), samples_track(thread),
                    follows ? thread->sampled_ns : event->start_ns);
        json_put_text(writer->json, "cat", "sample");
        json_end(writer->json);
    }
    thread->has_samples = true;
    thread->sampled_ns = MAXIMUM(thread->sampled_ns, event->start_ns + event->duration_ns);
    begin_instant(writer, "sample", "sample", thread->track, thread->sampled_ns);
    json_put_unsigned(writer->json, "cpu", event->cpu);
    end_arguments_and_event(writer);
}

static void write_event(TraceWriter *writer, const ThreadEvent *event)
{
    TraceThread *thread = thread_of(writer, event->series, event->tid, true);
    if (!thread)
        writer->failed = true;
    else if (event->kind == THREAD_RUNNING)
        write_running(writer, thread, event);
    else if (event->kind == THREAD_WOKEN)
        write_woken(writer, thread, event);
    else if (event->kind == THREAD_SAMPLED)
        write_sample(writer, thread, event);
    else {
        write_state(writer, event->kind == THREAD_BLOCKED ? "Blocked" : "Runnable", thread, event);
        end_slice(writer, event->stack);
    }
}

/* The first in which a span lies wholly inside whatever is still open. A thread without states lends its own track. */
static ThreadLane *lane_for(TraceWriter *writer, TraceThread *thread, const Span *span)
{
    ARRAY_EACH(lane, &thread->lanes) {
        __auto_type ends = &lane->open_ends_ns;
        while (ends->count && ends->items[ends->count - 1] <= span_start_ns(span))
            ends->count--;
        if (!ends->count || span->end_ns <= ends->items[ends->count - 1])
            return lane;
    }
    bool is_own = !thread->has_events && !thread->lanes.count;
    ThreadLane lane = {.tid = is_own ? thread->track.tid : FIRST_LANE_TID + writer->lane_count++};
    return ARRAY_PUSH(&thread->lanes, lane) < 0 ? NULL : &thread->lanes.items[thread->lanes.count - 1];
}

static void write_span(TraceWriter *writer, const TimelineSpan *found)
{
    const Span *span = &found->span;
    TraceThread *thread = thread_of(writer, found->labels, span->tid, false);
    ThreadLane *lane = thread ? lane_for(writer, thread, span) : NULL;
    if (!lane || ARRAY_PUSH(&lane->open_ends_ns, span->end_ns) < 0) {
        writer->failed = true;
        return;
    }
    TraceTrack track = {thread->track.pid, lane->tid};
    const char *name = label_of(writer, found->labels, LABEL_SPAN_NAME);
    if (span_is_whole(span))
        begin_slice(writer, name, "span", track, span_start_ns(span), span->duration_ns);
    else {
        begin_instant(writer, name, "span", track, span->end_ns);
        json_put_text(writer->json, "missing", span->state == SPAN_NO_END ? "end" : "start");
    }
    json_put_unsigned(writer->json, "tid", span->tid);
    write_labels(writer, found->labels, (const char *const[]){LABEL_SPAN_KIND, LABEL_SPAN_NODE, NULL});
    end_arguments_and_event(writer);
}

static void name_lanes(TraceWriter *writer, const TraceThread *thread, const char *name)
{
    for (size_t i = !thread->has_events; i < thread->lanes.count; i++) {
        buffer_clear(&writer->text);
        buffer_printf(&writer->text, "%s (%" PRIu32 ") spans", name, thread->track.tid);
        if (i)
            buffer_printf(&writer->text, " %zu", i + 1);
        write_name(writer, "thread_name", (TraceTrack){thread->track.pid, thread->lanes.items[i].tid},
                   buffer_text(&writer->text));
    }
}

/* With the names that they had in the end. */
static void finish_threads(TraceWriter *writer)
{
    uint32_t id;
    ARRAY_EACH(thread, &writer->threads) {
        TraceTrack track = thread->track;
        close_frames(writer, thread, 0);
        if (interner_add(&writer->process_ids, &track.pid, sizeof track.pid, &id) > 0 || track.tid == track.pid)
            write_name(writer, "process_name", (TraceTrack){track.pid, track.pid},
                       track.pid == UNKNOWN_PID ? "unknown" : label_of(writer, thread->labels, "comm"));
        const char *name = label_of(writer, thread->labels, "thread");
        name = *name ? name : label_of(writer, thread->labels, "comm");
        write_name(writer, "thread_name", track, name);
        name_lanes(writer, thread, name);
        buffer_clear(&writer->text);
        buffer_printf(&writer->text, "%s (%" PRIu32 ") samples", name, track.tid);
        if (thread->has_samples)
            write_name(writer, "thread_name", samples_track(thread), buffer_text(&writer->text));
    }
}

static void write_counters(TraceWriter *writer)
{
    const CounterSet *set = &writer->timeline->counters;
    TraceTrack track = {COUNTERS_PID, COUNTERS_PID};
    if (set->points.count)
        write_name(writer, "process_name", track, "Counters");
    ARRAY_EACH(found, &set->points) {
        Counter counter = counter_set_at(set, found->counter);
        buffer_clear(&writer->text);
        buffer_printf(&writer->text, "%s", counter.name);
        LABELS_EACH(name, counter.labels)
            buffer_printf(&writer->text, " %s=%s", name, label_value(name));
        begin_event(writer, 'C', buffer_text(&writer->text), track, found->point.start_ns);
        begin_arguments(writer);
        json_put_real(writer->json, counter.unit, found->point.value, 9);
        end_arguments_and_event(writer);
    }
}

/* Times count from the earliest, since viewers keep them as doubles. */
int export_trace(const Timeline *timeline, FILE *out)
{
    JsonWriter json = {.out = out};
    SCOPED(writer_release)
    TraceWriter writer = {timeline,
                          timeline->profile,
                          &json,
                          timeline->events.count ? timeline->events.items[0].start_ns : INT64_MAX,
                          .thread_ids = INTERNER_OF(TraceTrack),
                          .process_ids = INTERNER_OF(uint32_t),
                          .cpus = INTERNER_OF(uint32_t),
                          .tids = INTERNER_OF(uint32_t)};
    if (timeline->spans.count)
        writer.origin_ns = MINIMUM(writer.origin_ns, span_start_ns(&timeline->spans.items[0].span));
    ARRAY_EACH(found, &timeline->counters.points)
        writer.origin_ns = MINIMUM(writer.origin_ns, found->point.start_ns);
    writer.origin_ns = writer.origin_ns == INT64_MAX ? 0 : writer.origin_ns;

    json_begin_object(&json, NULL, &json_compact);
    json_begin_array(&json, "traceEvents", &json_bare_lines);
    ARRAY_EACH(event, &timeline->events)
        write_event(&writer, event);
    ARRAY_EACH(span, &timeline->spans)
        write_span(&writer, span);
    finish_threads(&writer);
    write_counters(&writer);
    json_break_line(&json);
    json_end(&json);

    json_break_line(&json);
    json_put_text(&json, "displayTimeUnit", "ns");
    json_break_line(&json);
    json_begin_object(&json, "metadata", &json_lines);
    json_put_text(&json, "start", date_format_rfc3339(writer.origin_ns).text);
    json_put_signed(&json, "start_ns", writer.origin_ns);
    json_put_missing(&json, &timeline->profile->quality);
    json_end(&json);
    json_finish(&json);
    return writer.failed || writer.text.failed || writer.stack_text.failed ? -ENOMEM : 0;
}
