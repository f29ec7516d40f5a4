#include "import/ctf/tracees.h"

#include <inttypes.h>
#include <stdio.h>

#include "decode/heap.h"
#include "import/notes.h"

#define HEAP_BUDGET_BYTES (2 * GIB)

/* Nothing tells of a process's end. One that is silent for this long has no live bytes until it is heard again. */
#define SILENCE_NS (10 * NS_PER_S)

#define PROCNAME_BYTES 64

typedef struct Tracee {
    uint32_t pid, boot;
    uint64_t pid_ns;
    SourceSet sources; /* of the origins that tell of it */
    uint32_t instance;
    RosProcess *ros;
    Heap *heap;
    int64_t heard_ns; /* of the heap's last change; 0 unless it is active */
    struct Tracee *earlier_namesake;
} Tracee;

/* What a trace's events say of their process. `procname` stands in for a pid. */
typedef struct AliasKey {
    uint64_t pid_ns;
    uint32_t origin, pid, procname, padding;
} AliasKey;

typedef struct Alias {
    AliasKey key;
    Tracee *tracee;
} Alias;

typedef struct NamesakesKey {
    uint32_t host, pid, procname;
} NamesakesKey;

/* The processes that only the label `instance` tells apart. */
typedef struct Namesakes {
    NamesakesKey key;
    uint32_t count;
    Tracee *latest;
} Namesakes;

static void advance_heaps(void *context, int64_t end_ns)
{
    Tracees *tracees = context;
    size_t kept = 0;
    ARRAY_EACH(place, &tracees->active) {
        Tracee *tracee = *place;
        heap_advance(tracee->heap, end_ns);
        if (end_ns - tracee->heard_ns < SILENCE_NS)
            tracees->active.items[kept++] = tracee;
        else
            tracee->heard_ns = 0;
    }
    tracees->active.count = kept;
}

void tracees_init(Tracees *tracees, int fd, StringArray *notes)
{
    *tracees = (Tracees){.notes = notes,
                         .aliases = MAP_KEYED_BY(AliasKey),
                         .namesakes = MAP_KEYED_BY(NamesakesKey),
                         .heap_budget = HEAP_BUDGET_BYTES};
    trace_sink_init(&tracees->trace_sink, fd, advance_heaps, tracees);
}

void tracees_release(Tracees *tracees)
{
    ARRAY_EACH(tracee, &tracees->all) {
        ros_process_free((*tracee)->ros);
        heap_free((*tracee)->heap);
        free(*tracee);
    }
    MAP_EACH(Alias, alias, &tracees->aliases)
        free(alias);
    MAP_EACH(Namesakes, namesakes, &tracees->namesakes)
        free(namesakes);
    map_release(&tracees->aliases);
    map_release(&tracees->namesakes);
    array_release(&tracees->all);
    array_release(&tracees->active);
    interner_release(&tracees->names);
    trace_sink_release(&tracees->trace_sink);
}

/* From 1; 0 without memory. */
static uint32_t number_of(Tracees *tracees, const char *name)
{
    uint32_t id;
    return interner_add_string(&tracees->names, name, &id) < 0 ? 0 : id + 1;
}

int tracees_add_origin(Tracees *tracees, TraceOrigin *origin, const char *path)
{
    const TraceIdentity *identity = origin->identity;
    origin->number = number_of(tracees, *identity->uuid ? identity->uuid : path);
    origin->host = number_of(tracees, identity->host);
    origin->boot = number_of(tracees, identity->boot);
    tracees->trace_sink.sources |= origin->sources;
    return origin->number && origin->host && origin->boot ? 0 : -ENOMEM;
}

static const char *copy_text(const TraceEvent *event, Field field, char *copy, size_t capacity)
{
    FieldText text = FIELD_TEXT(&event->values, field);
    size_t length = text.size ? strnlen(text.bytes, MINIMUM(text.size, capacity - 1)) : 0;
    *(char *)mempcpy(copy, length ? text.bytes : "", length) = '\0';
    return copy;
}

/* LTTng's own threads, which are often the first to allocate, are named for their process with this ending. */
static void name_process(const TraceEvent *event, char name[PROCNAME_BYTES])
{
    const uint64_t *numbers = event->values.numbers;
    copy_text(event, FIELD_PROCNAME, name, PROCNAME_BYTES);
    if (!*name)
        stpcpy(name, event->origin->identity->procname);
    else if (numbers[FIELD_VTID] != numbers[FIELD_VPID] && string_ends_with(name, "-ust"))
        name[strlen(name) - strlen("-ust")] = '\0';
}

/* Callbacks and the heap each go by their own first event, since a process often allocates before it calls exec. */
static bool make_labels(const Tracee *tracee, const TraceEvent *event, Buffer *labels)
{
    char name[PROCNAME_BYTES], instance[16] = "";
    name_process(event, name);
    if (tracee->instance > 1)
        snprintf(instance, sizeof instance, "%" PRIu32, tracee->instance);
    labels_add(labels, LABEL_SERVICE, *name ? name : "unknown");
    labels_add(labels, "comm", name);
    labels_add(labels, LABEL_HOST, event->origin->identity->host);
    labels_add(labels, LABEL_INSTANCE, instance);
    return !labels->failed;
}

static Tracee *add_tracee(Tracees *tracees, const TraceEvent *event, const AliasKey *key, Namesakes *namesakes)
{
    AUTO(free) Tracee *tracee = malloc(sizeof *tracee);
    if (!tracee || ARRAY_PUSH(&tracees->all, tracee) < 0)
        return NULL;
    *tracee = (Tracee){key->pid, event->origin->boot, key->pid_ns, .instance = ++namesakes->count,
                       .earlier_namesake = namesakes->latest};
    return namesakes->latest = TAKE(tracee);
}

/*
 * Two traces with the same kind of events are of different processes, whatever the pids: they come from two containers,
 * or from a program before and after exec. Two with different kinds, such as names and calls, complete each other.
 */
static Tracee *choose_tracee(Tracees *tracees, const TraceEvent *event, const AliasKey *key)
{
    const TraceOrigin *origin = event->origin;
    NamesakesKey shared = {origin->host, key->pid, key->procname};
    Namesakes *namesakes = map_get(&tracees->namesakes, &shared);
    if (!namesakes) {
        AUTO(free) Namesakes *added = malloc(sizeof *added);
        if (!added || (*added = (Namesakes){.key = shared}, map_put(&tracees->namesakes, added)) < 0)
            return NULL;
        namesakes = TAKE(added);
    }
    Tracee *tracee = namesakes->latest;
    for (int tries = 64; tracee && (tracee->boot != origin->boot || tracee->pid_ns != key->pid_ns ||
                                    tracee->sources & origin->sources);)
        tracee = --tries ? tracee->earlier_namesake : NULL;
    tracee = tracee ?: add_tracee(tracees, event, key, namesakes);
    if (tracee)
        tracee->sources |= origin->sources;
    return tracee;
}

static bool is_of_heap(const TraceEvent *event)
{
    return event->meaning->action >= ACTION_ALLOCATE;
}

static void note_contexts(Tracees *tracees, const TraceEvent *event)
{
    bool has_vtid = event->contexts & FIELD_BIT(FIELD_VTID);
    if (!(event->contexts & FIELD_BIT(FIELD_VPID)) && !event->origin->identity->pid)
        notes_add(tracees->notes, "events have no vpid, so %s; record with: lttng add-context -u -t vpid",
                  is_of_heap(event) && has_vtid ? "each thread counts as a process with a heap of its own"
                                                : "processes are told apart by their names alone");
    if (!has_vtid && !is_of_heap(event))
        notes_add(tracees->notes, "events have no vtid, so calls of a callback that overlap may be paired wrongly; "
                                  "record with: lttng add-context -u -t vtid");
}

static Alias *find_alias(Tracees *tracees, const TraceEvent *event, const AliasKey *key)
{
    TraceSink *trace_sink = &tracees->trace_sink;
    Alias *known = map_get(&tracees->aliases, key);
    if (known)
        return known;
    if (tracees->aliases.count >= TRACEES_MAX) {
        trace_sink->sink.lose(&trace_sink->sink, is_of_heap(event) ? SOURCE_HEAP : SOURCE_ROS2, LOSS_PAST_LIMIT, 1);
        return NULL;
    }
    note_contexts(tracees, event);
    AUTO(free) Alias *alias = malloc(sizeof *alias);
    if (alias && (*alias = (Alias){*key, choose_tracee(tracees, event, key)}).tracee &&
        map_put(&tracees->aliases, alias) == 0)
        return TAKE(alias);
    trace_sink->failure = -ENOMEM;
    return NULL;
}

/* Without a vpid. A callback is declared on one thread and run on others, so only a heap can go by the thread. */
static uint32_t pid_of(const TraceEvent *event)
{
    const uint64_t *numbers = event->values.numbers;
    uint32_t pid = (uint32_t)numbers[FIELD_VPID] ?: event->origin->identity->pid;
    if (pid)
        return pid;
    return is_of_heap(event) ? (uint32_t)numbers[FIELD_VTID] : 0;
}

static __attribute__((noinline)) Tracee *look_up(Tracees *tracees, const TraceEvent *event, RecentTracee *recent)
{
    char name[PROCNAME_BYTES];
    AliasKey key = {event->values.numbers[FIELD_PID_NS], event->origin->number, .pid = pid_of(event)};
    if (!key.pid && tracees->aliases.count < TRACEES_MAX)
        key.procname = number_of(tracees, copy_text(event, FIELD_PROCNAME, name, sizeof name));
    const Alias *alias = find_alias(tracees, event, &key);
    if (alias && key.pid)
        *recent = (RecentTracee){key.pid_ns, key.origin, key.pid, alias->tracee};
    return alias ? alias->tracee : NULL;
}

static inline Tracee *tracee_of(Tracees *tracees, const TraceEvent *event)
{
    uint32_t pid = pid_of(event), origin = event->origin->number;
    RecentTracee *recent = &tracees->recent[(pid + origin) % TRACEES_RECENT];
    return recent->origin == origin && recent->pid == pid && recent->pid_ns == event->values.numbers[FIELD_PID_NS]
               ? recent->tracee
               : look_up(tracees, event, recent);
}

static __attribute__((noinline)) void declare(RosProcess *process, const TraceEvent *event)
{
    const TraceEventMeaning *meaning = event->meaning;
    RosDeclaration declaration = {.kind = meaning->declaration};
    char texts[COUNT_OF(declaration.texts)][LABEL_MAX_BYTES + 1];
    for (size_t i = 0; i < COUNT_OF(declaration.texts); i++) {
        declaration.numbers[i] = meaning->numbers[i] ? event->values.numbers[meaning->numbers[i]] : 0;
        declaration.texts[i] = meaning->texts[i] ? copy_text(event, meaning->texts[i], texts[i], sizeof *texts) : NULL;
    }
    ros_declare(process, &declaration);
}

static __attribute__((noinline)) bool add_ros(Tracees *tracees, Tracee *tracee, const TraceEvent *event)
{
    SCOPED(buffer_release) Buffer labels = {0};
    if (make_labels(tracee, event, &labels))
        tracee->ros = ros_process_new(&tracees->trace_sink.sink, (ProcessId){.pid = tracee->pid}, labels_in(&labels));
    return tracee->ros;
}

static void take_ros(Tracees *tracees, Tracee *tracee, const TraceEvent *event, int64_t time_ns)
{
    const uint64_t *numbers = event->values.numbers;
    TraceAction action = event->meaning->action;
    if (!tracee->ros && !add_ros(tracees, tracee, event))
        tracees->trace_sink.failure = -ENOMEM;
    else if (action == ACTION_START)
        ros_callback_start(tracee->ros, &(RosCall){time_ns, numbers[FIELD_CALLBACK], (uint32_t)numbers[FIELD_VTID],
                                                   numbers[FIELD_IS_INTRA_PROCESS] != 0});
    else if (action == ACTION_END)
        ros_callback_end(tracee->ros,
                         &(RosCall){time_ns, numbers[FIELD_CALLBACK], .tid = (uint32_t)numbers[FIELD_VTID]});
    else
        declare(tracee->ros, event);
}

static __attribute__((noinline)) bool activate_heap(Tracees *tracees, Tracee *tracee, const TraceEvent *event)
{
    SCOPED(buffer_release) Buffer labels = {0};
    if (!tracee->heap && make_labels(tracee, event, &labels))
        tracee->heap = heap_new(&(HeapOptions){
            &tracees->trace_sink.sink, {.pid = tracee->pid}, labels_in(&labels), .budget = &tracees->heap_budget});
    if (tracee->heap && ARRAY_PUSH(&tracees->active, tracee) == 0)
        return true;
    tracees->trace_sink.failure = -ENOMEM;
    return false;
}

static void take_heap(Tracees *tracees, Tracee *tracee, const TraceEvent *event, int64_t time_ns)
{
    const uint64_t *numbers = event->values.numbers;
    uint32_t tid = (uint32_t)numbers[FIELD_VTID];
    if (!tracee->heard_ns && !activate_heap(tracees, tracee, event))
        return;
    tracee->heard_ns = time_ns | 1;
    if (event->meaning->action == ACTION_RELEASE)
        return heap_release(tracee->heap, time_ns, tid, numbers[FIELD_PTR]);

    HeapCall call = {event->meaning->function, tid, time_ns, numbers[FIELD_SIZE], .address = numbers[FIELD_PTR]};
    if (call.function == HEAP_CALLOC && __builtin_mul_overflow(call.size, numbers[FIELD_NMEMB], &call.size))
        call.size = UINT64_MAX;
    else if (call.function == HEAP_REALLOC)
        call.old_address = numbers[FIELD_IN_PTR];
    else if (call.function == HEAP_POSIX_MEMALIGN)
        call.address = numbers[FIELD_RESULT] ? 0 : numbers[FIELD_OUT_PTR];
    heap_allocate(tracee->heap, &call);
}

void tracees_take(Tracees *tracees, const TraceEvent *event)
{
    int64_t time_ns = event->time_ns;
    if (time_ns < tracees->trace_sink.latest_ns) {
        time_ns = tracees->trace_sink.latest_ns;
        tracees->late_events++;
    }
    trace_sink_advance(&tracees->trace_sink, time_ns);
    Tracee *tracee = tracee_of(tracees, event);
    if (tracee && is_of_heap(event))
        take_heap(tracees, tracee, event, time_ns);
    else if (tracee)
        take_ros(tracees, tracee, event, time_ns);
}

void tracees_finish(Tracees *tracees)
{
    ARRAY_EACH(tracee, &tracees->all)
        if ((*tracee)->ros)
            ros_process_finish((*tracee)->ros);
}
