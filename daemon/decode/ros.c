#include "decode/ros.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/map.h"

/* A callback that throws, or a service that answers later, has no end. These keep such starts from piling up. */
#define MAX_OPEN_ON_A_THREAD 8
#define MAX_OPEN 4096

#define RECENT_BITS 6

typedef enum ObjectKind {
    OBJECT_NONE,
    OBJECT_NODE,
    OBJECT_RCL_SUBSCRIPTION,
    OBJECT_SUBSCRIPTION,
    OBJECT_TIMER,
    OBJECT_SERVICE,
    OBJECT_CALLBACK,
} ObjectKind;

typedef struct ObjectKey {
    uint64_t address, kind;
} ObjectKey;

/* Each belongs to an owner, up to the node. Owners are looked up late, since some are declared after what they own. */
typedef struct Object {
    ObjectKey key, owner;
    char *text; /* a node's full name, a topic, a service or a callback's symbol */
    int64_t period_ns;

    /* Of a callback. */
    uint32_t instance;
    uint64_t named_at; /* the process's count of declarations when the labels were made, or 0 */
    Buffer labels;
    Track track;
    ARRAY(RosCall) open; /* oldest first */
} Object;

struct RosProcess {
    Sink *sink;
    ProcessId id;
    Buffer labels;
    uint32_t instance; /* the one that its callbacks start from */
    Map objects;
    uint64_t declarations;
    Object *recent[1 << RECENT_BITS]; /* callbacks, by a hash of their address */
};

RosProcess *ros_process_new(Sink *sink, ProcessId id, Labels labels)
{
    RosProcess *process = malloc(sizeof *process);
    if (!process)
        return NULL;
    *process = (RosProcess){sink, id, .objects = MAP_KEYED_BY(ObjectKey), .declarations = 1};
    process->instance = MAXIMUM((uint32_t)strtoul(labels_get(labels, LABEL_INSTANCE), NULL, 10), 1);
    LABELS_EACH(name, labels)
        labels_add(&process->labels, string_equal(name, LABEL_INSTANCE) ? LABEL_PROCESS_INSTANCE : name,
                   label_value(name));
    if (!process->labels.failed)
        return process;
    ros_process_free(process);
    return NULL;
}

void ros_process_free(RosProcess *process)
{
    if (!process)
        return;
    MAP_EACH(Object, object, &process->objects) {
        free(object->text);
        buffer_release(&object->labels);
        array_release(&object->open);
        free(object);
    }
    map_release(&process->objects);
    buffer_release(&process->labels);
    free(process);
}

static void lose(RosProcess *process, Loss loss)
{
    process->sink->lose(process->sink, SOURCE_ROS2, loss, 1);
}

/* Finds or makes it. Failing that, the event is counted as lost. */
static __attribute__((noinline)) Object *object_at(RosProcess *process, ObjectKind kind, uint64_t address)
{
    ObjectKey key = {address, kind};
    Object *known = map_get(&process->objects, &key);
    if (known)
        return known;
    bool is_full = process->objects.count >= ROS_MAX_OBJECTS;
    AUTO(free) Object *object = is_full ? NULL : malloc(sizeof *object);
    if (object)
        *object = (Object){.key = key, .period_ns = -1, .instance = process->instance};
    if (object && map_put(&process->objects, object) == 0)
        return TAKE(object);
    lose(process, is_full ? LOSS_PAST_LIMIT : LOSS_NO_MEMORY);
    return NULL;
}

static const Object *owner_of(const RosProcess *process, const Object *object)
{
    return object ? map_get(&process->objects, &object->owner) : NULL;
}

static const char *text_of(const Object *object)
{
    return object && object->text ? object->text : "";
}

static const char *kind_of(const Object *callback)
{
    switch (callback->owner.kind) {
    case OBJECT_SUBSCRIPTION:
        return SPAN_KIND_SUBSCRIPTION;
    case OBJECT_TIMER:
        return SPAN_KIND_TIMER;
    case OBJECT_SERVICE:
        return SPAN_KIND_SERVICE;
    default:
        return SPAN_KIND_CALLBACK;
    }
}

static __attribute__((noinline)) void name_callback(const RosProcess *process, Object *callback)
{
    const Object *source = owner_of(process, callback);
    if (callback->owner.kind == OBJECT_SUBSCRIPTION)
        source = owner_of(process, source);
    char address[24], instance[16] = "", period[24] = "", timer[64] = "";
    snprintf(address, sizeof address, "0x%" PRIx64, callback->key.address);
    if (callback->instance > 1)
        snprintf(instance, sizeof instance, "%" PRIu32, callback->instance);
    if (source && source->period_ns >= 0 && source->key.kind == OBJECT_TIMER) {
        snprintf(period, sizeof period, "%" PRId64, source->period_ns);
        bool is_long = source->period_ns >= NS_PER_S;
        snprintf(timer, sizeof timer, "timer %g%s", (double)source->period_ns / (is_long ? NS_PER_S : NS_PER_MS),
                 is_long ? "s" : "ms");
    }
    const char *topic = text_of(source), *symbol = text_of(callback);

    const char *name = address;
    if (*topic)
        name = topic;
    else if (*timer)
        name = timer;
    else if (*symbol)
        name = symbol;

    Buffer *labels = &callback->labels;
    buffer_clear(labels);
    labels_add(labels, LABEL_SPAN_NAME, name);
    labels_add(labels, LABEL_SPAN_KIND, kind_of(callback));
    labels_add(labels, LABEL_SPAN_NODE, text_of(owner_of(process, source)));
    labels_add(labels, LABEL_SPAN_TOPIC, topic);
    labels_add(labels, LABEL_SPAN_PERIOD, period);
    labels_add(labels, LABEL_SPAN_SYMBOL, symbol);
    labels_add(labels, LABEL_SPAN_ADDRESS, address);
    labels_add(labels, LABEL_INSTANCE, instance);
    buffer_append(labels, process->labels.bytes, process->labels.size);
    callback->track = (Track){.type = &profile_type_callback, .labels = labels_in(labels), .process = process->id};
    callback->named_at = labels->failed ? 0 : process->declarations;
}

/* A call has the names of its start: by its end, or when it is given up, its owners' addresses may be those of others.
 */
static void name_if_stale(const RosProcess *process, Object *callback)
{
    if (callback->named_at != process->declarations)
        name_callback(process, callback);
}

static inline void deliver(RosProcess *process, Object *callback, const Span *span)
{
    if (callback->named_at)
        process->sink->add_span(process->sink, &callback->track, span);
    else
        lose(process, LOSS_NO_MEMORY);
}

static inline RosCall take_open(Object *callback, size_t index)
{
    RosCall *open = callback->open.items, taken = open[index];
    callback->open.count--;
    if (index < callback->open.count)
        memmove(open + index, open + index + 1, (callback->open.count - index) * sizeof *open);
    return taken;
}

static void abandon(RosProcess *process, Object *callback, size_t index)
{
    RosCall start = take_open(callback, index);
    deliver(process, callback, &(Span){start.time_ns, 0, start.tid, SPAN_NO_END, start.is_intra_process});
}

static void abandon_all(RosProcess *process, Object *callback)
{
    while (callback->open.count)
        abandon(process, callback, 0);
}

/* Nothing tells of an object's end, so one that is added again is another at the same address. */
static void add_callback(RosProcess *process, ObjectKind owner, const RosDeclaration *declaration)
{
    Object *callback = object_at(process, OBJECT_CALLBACK, declaration->numbers[1]);
    if (!callback)
        return;
    abandon_all(process, callback);
    if (callback->owner.kind || callback->named_at)
        free(TAKE(callback->text));
    callback->instance += callback->named_at != 0;
    callback->named_at = 0;
    callback->owner = (ObjectKey){declaration->numbers[0], owner};
}

/* What tracetools and LTTng write where they have no symbol. */
static bool is_placeholder(const char *symbol)
{
    return string_equal(symbol, "UNKNOWN") || string_after(symbol, "UNKNOWN_") || string_after(symbol, "DISABLED__") ||
           string_equal(symbol, "(null)");
}

static void set_text(RosProcess *process, Object *object, const char *text)
{
    free(EXCHANGE(object->text, strndup(text, LABEL_MAX_BYTES)));
    if (!object->text)
        lose(process, LOSS_NO_MEMORY);
}

static void name_node(RosProcess *process, Object *node, const char *name, const char *space)
{
    char full[LABEL_MAX_BYTES + 1];
    snprintf(full, sizeof full, "%s%s%s", space, *space && space[strlen(space) - 1] == '/' ? "" : "/", name);
    set_text(process, node, full);
}

static void declare_object(RosProcess *process, ObjectKind kind, const RosDeclaration *declaration)
{
    const uint64_t *numbers = declaration->numbers;
    const char *text = declaration->texts[0] ?: "";
    Object *object = object_at(process, kind, numbers[kind == OBJECT_SUBSCRIPTION]);
    if (!object)
        return;
    if (kind == OBJECT_NODE)
        name_node(process, object, text, declaration->texts[1] ?: "");
    else if (kind == OBJECT_CALLBACK)
        set_text(process, object, is_placeholder(text) ? "" : text);
    else if (kind == OBJECT_SUBSCRIPTION)
        object->owner = (ObjectKey){numbers[0], OBJECT_RCL_SUBSCRIPTION};
    else if (declaration->kind == ROS_TIMER_INIT) {
        object->owner = (ObjectKey){0};
        object->period_ns = (int64_t)numbers[1];
    } else {
        object->owner = (ObjectKey){numbers[1], OBJECT_NODE};
        if (kind != OBJECT_TIMER)
            set_text(process, object, text);
    }
}

void ros_declare(RosProcess *process, const RosDeclaration *declaration)
{
    static const struct {
        ObjectKind kind;
        bool adds_callback;
    } meanings[ROS_DECLARATION_KIND_COUNT] = {
        [ROS_NODE_INIT] = {OBJECT_NODE},
        [ROS_RCL_SUBSCRIPTION_INIT] = {OBJECT_RCL_SUBSCRIPTION},
        [ROS_RCLCPP_SUBSCRIPTION_INIT] = {OBJECT_SUBSCRIPTION},
        [ROS_SUBSCRIPTION_CALLBACK_ADDED] = {OBJECT_SUBSCRIPTION, true},
        [ROS_TIMER_INIT] = {OBJECT_TIMER},
        [ROS_TIMER_CALLBACK_ADDED] = {OBJECT_TIMER, true},
        [ROS_TIMER_LINK_NODE] = {OBJECT_TIMER},
        [ROS_SERVICE_INIT] = {OBJECT_SERVICE},
        [ROS_SERVICE_CALLBACK_ADDED] = {OBJECT_SERVICE, true},
        [ROS_CALLBACK_REGISTER] = {OBJECT_CALLBACK},
    };
    ObjectKind kind = meanings[declaration->kind].kind;
    if (meanings[declaration->kind].adds_callback)
        add_callback(process, kind, declaration);
    else
        declare_object(process, kind, declaration);
    process->declarations++;
}

static Object *callback_at(RosProcess *process, uint64_t address)
{
    Object **recent = &process->recent[address * 0x9e3779b97f4a7c15 >> (64 - RECENT_BITS)];
    if (!*recent || (*recent)->key.address != address)
        *recent = object_at(process, OBJECT_CALLBACK, address);
    return *recent;
}

void ros_callback_start(RosProcess *process, const RosCall *call)
{
    Object *callback = callback_at(process, call->callback);
    if (!callback)
        return;
    size_t own = 0, oldest = 0;
    for (size_t i = callback->open.count; i--;)
        if (callback->open.items[i].tid == call->tid) {
            own++;
            oldest = i;
        }
    if (own >= MAX_OPEN_ON_A_THREAD || callback->open.count >= MAX_OPEN)
        abandon(process, callback, oldest);
    name_if_stale(process, callback);
    /* By its members: a copy of the whole would wait for the caller's narrower stores. */
    if (ARRAY_PUSH(&callback->open, (RosCall){call->time_ns, 0, call->tid, call->is_intra_process}) < 0)
        lose(process, LOSS_NO_MEMORY);
}

void ros_callback_end(RosProcess *process, const RosCall *call)
{
    Object *callback = callback_at(process, call->callback);
    if (!callback)
        return;
    Span span = {.end_ns = call->time_ns, .tid = call->tid, .state = SPAN_NO_START};
    size_t after = callback->open.count;
    while (after && callback->open.items[after - 1].tid != call->tid)
        after--;
    if (after) {
        RosCall start = take_open(callback, after - 1);
        uint64_t duration_ns = (uint64_t)call->time_ns - (uint64_t)start.time_ns;
        if (duration_ns >= TRACK_MAX_NUMBER)
            return lose(process, LOSS_INVALID);
        span = (Span){call->time_ns, (int64_t)duration_ns, call->tid, SPAN_WHOLE, start.is_intra_process};
    } else
        name_if_stale(process, callback);
    deliver(process, callback, &span);
}

void ros_process_finish(RosProcess *process)
{
    MAP_EACH(Object, object, &process->objects)
        abandon_all(process, object);
}
