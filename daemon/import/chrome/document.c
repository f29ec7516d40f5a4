/* The JSON is streamed. A table says what each value is by its key and by what it is in, and the rest is passed over.
 */
#include "import/chrome/document.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "import/json_stream.h"

#define MAX_TIME_US 2e15

typedef enum JsonContext {
    IN_NOTHING, /* of use */
    IN_FILE,
    IN_TOP,
    IN_EVENTS,
    IN_EVENT,
    IN_ID,
    IN_ARGUMENTS,
    IN_PROFILE,
    IN_NODES,
    IN_NODE,
    IN_CHILDREN,
    IN_SAMPLES,
    IN_SAMPLE,
    IN_DELTAS,
    IN_TIMES,
    IN_FRAMES,
    IN_CALL_FRAME,

    /* These are no containers. */
    AT_PHASE,
    AT_PID,
    AT_TID,
    AT_TIME,
    AT_DURATION,
    AT_NAME,
    AT_CATEGORY,
    AT_ID,
    AT_GLOBAL_ID,
    AT_ARGUMENT,
    AT_START,
    AT_END,
    AT_NODE_ID,
    AT_PARENT,
    AT_HITS,
    AT_BYTES,
    AT_FUNCTION,
    AT_URL,
    AT_LINE,
} JsonContext;

#define OF(place) (1u << IN_##place)
#define OF_PROFILES (OF(TOP) | OF(PROFILE))
#define OF_EVENTS (OF(EVENT) | OF(SAMPLE))
#define OF_FRAMES (OF(NODE) | OF(CALL_FRAME))

static const struct {
    const char *key;
    uint32_t containers;
    JsonContext place;
} keys[] = {
    {"ph", OF(EVENT), AT_PHASE},
    {"pid", OF_EVENTS, AT_PID},
    {"tid", OF_EVENTS, AT_TID},
    {"ts", OF_EVENTS, AT_TIME},
    {"dur", OF(EVENT), AT_DURATION},
    {"name", OF(EVENT), AT_NAME},
    {"cat", OF(EVENT), AT_CATEGORY},
    {"args", OF(EVENT), IN_ARGUMENTS},
    {"id", OF(EVENT), AT_GLOBAL_ID},
    {"id2", OF(EVENT), IN_ID},
    {"local", OF(ID), AT_ID},
    {"global", OF(ID), AT_GLOBAL_ID},
    {"sf", OF(SAMPLE), AT_ID},
    {"nodeId", OF(SAMPLE), AT_ID},
    {"data", OF(ARGUMENTS), IN_PROFILE},
    {"cpuProfile", OF(PROFILE), IN_PROFILE},
    {"profile", OF(TOP), IN_TOP},
    {"traceEvents", OF(TOP), IN_EVENTS},
    {"stackFrames", OF(TOP), IN_FRAMES},
    {"nodes", OF_PROFILES, IN_NODES},
    {"head", OF_PROFILES, IN_NODE},
    {"samples", OF_PROFILES, IN_SAMPLES},
    {"timeDeltas", OF_PROFILES, IN_DELTAS},
    {"timestamps", OF_PROFILES, IN_TIMES},
    {"startTime", OF_PROFILES, AT_START},
    {"endTime", OF_PROFILES, AT_END},
    {"id", OF(NODE), AT_NODE_ID},
    {"parent", OF(NODE), AT_PARENT},
    {"hitCount", OF(NODE), AT_HITS},
    {"selfSize", OF(NODE), AT_BYTES},
    {"children", OF(NODE), IN_CHILDREN},
    {"callFrame", OF(NODE), IN_CALL_FRAME},
    {"name", OF(NODE), AT_FUNCTION},
    {"functionName", OF_FRAMES, AT_FUNCTION},
    {"url", OF_FRAMES, AT_URL},
    {"lineNumber", OF_FRAMES, AT_LINE},
};

typedef struct ChromeLevel {
    JsonContext container, next; /* the second is what the value after the last key is */
    bool is_array;
    uint32_t node; /* 1 more than the place of the node that it is in, or 0 */
} ChromeLevel;

typedef struct ChromeParser {
    Document *document;
    JsonStream stream;
    ARRAY(ChromeLevel) levels;
    Buffer key; /* of an argument, or of a frame */
    ChromeEvent event;
    ChromeEvents values; /* the event's numeric arguments */
    V8Part inner, *part;
    uint64_t items;
    int failure;
} ChromeParser;

static void part_release(V8Part *part)
{
    array_release(&part->nodes);
    array_release(&part->children);
    array_release(&part->samples);
    array_release(&part->deltas_ns);
    array_release(&part->times_ns);
}

void document_release(Document *document)
{
    interner_release(&document->strings);
    array_release(&document->events);
    array_release(&document->samples);
    part_release(&document->top);
    ARRAY_EACH(part, &document->parts)
        part_release(part);
    array_release(&document->parts);
}

static void parsing_release(ChromeParser *parsing)
{
    array_release(&parsing->levels);
    buffer_release(&parsing->key);
    array_release(&parsing->values);
    part_release(&parsing->inner);
}

/* Whether the document has room for one more item, which is then counted. */
static bool count_item(ChromeParser *parsing)
{
    if (parsing->failure)
        return false;
    parsing->items++;
    if (parsing->items > DOCUMENT_MAX_ITEMS)
        parsing->failure = -E2BIG;
    return !parsing->failure;
}

/* Appends an item to one of the document's arrays, and yields the parser's failure, if any. */
#define KEEP(parsing, array, ...)                                                                                      \
    ({                                                                                                                 \
        if (count_item(parsing))                                                                                       \
            (parsing)->failure = ARRAY_PUSH(array, __VA_ARGS__);                                                       \
        (parsing)->failure;                                                                                            \
    })

static uint32_t keep_text(ChromeParser *parsing, Word text)
{
    uint32_t id = 0;
    if (interner_add(&parsing->document->strings, text.at, MINIMUM(text.size, LABEL_MAX_BYTES), &id) < 0)
        parsing->failure = -ENOMEM;
    return id;
}

static uint64_t id_of(ChromeParser *parsing, Word text)
{
    uint64_t number;
    Word whole = text;
    word_cut_end(&whole, ".0");
    return word_number(whole, &number) ? number : ID_IS_TEXT | keep_text(parsing, text);
}

/* NAN if it is none. Some programs write their numbers as strings. */
static double real_of(Word text)
{
    char copy[64] = "", *end;
    memcpy(copy, text.at, text.size < sizeof copy ? text.size : 0);
    double real = strtod(copy, &end);
    return *copy && !*end ? real : NAN;
}

/* From microseconds. A double would lose the nanoseconds of a time since the epoch. */
static int64_t time_of(Word text)
{
    uint64_t time_ns;
    if (!word_find(text, ",") && word_decimal(text, NS_PER_US, &time_ns) && (double)time_ns < MAX_TIME_US * NS_PER_US)
        return (int64_t)time_ns;
    double time_us = real_of(text);
    return fabs(time_us) < MAX_TIME_US ? llround(time_us * NS_PER_US) : NO_TIME;
}

static ChromeLevel *level_of(ChromeParser *parsing)
{
    parsing->stream.tokens++;
    return &parsing->levels.items[parsing->levels.count - 1];
}

static void take_argument(ChromeParser *parsing, Word text)
{
    ChromeEvent value = {.value = real_of(text)};
    bool is_name = string_equal(buffer_text(&parsing->key), "name");
    /* The phase may come later. */
    if (is_name && (!parsing->event.phase || parsing->event.phase == 'M'))
        parsing->event.argument = keep_text(parsing, text);
    else if (fabs(value.value) < 1e300 && (!parsing->event.phase || parsing->event.phase == 'C')) {
        value.argument = keep_text(parsing, word_in(&parsing->key));
        if (!parsing->failure)
            parsing->failure = ARRAY_PUSH(&parsing->values, value);
    }
}

static void take_of_event(ChromeParser *parsing, JsonContext place, Word text)
{
    ChromeEvent *event = &parsing->event;
    if (place == AT_PHASE)
        event->phase = (char)(text.size == 1 ? *text.at : '?');
    else if (place == AT_PID || place == AT_TID)
        *(place == AT_PID ? &event->pid : &event->tid) = id_of(parsing, text);
    else if (place == AT_TIME || place == AT_DURATION)
        *(place == AT_TIME ? &event->time_ns : &event->duration_ns) = time_of(text);
    else if (place == AT_NAME || place == AT_CATEGORY)
        *(place == AT_NAME ? &event->name : &event->category) = keep_text(parsing, text);
    else if (place == AT_ARGUMENT)
        take_argument(parsing, text);
    else {
        event->id = id_of(parsing, text);
        event->has_global_id = place == AT_GLOBAL_ID;
    }
}

static void take_bytes(ChromeParser *parsing, V8Node *node, Word text)
{
    parsing->document->is_heap_profile = true;
    double bytes = real_of(text);
    if (bytes >= 0 && bytes < (double)INT64_MAX)
        node->bytes = (uint64_t)llround(bytes);
    else
        parsing->failure = -EDOM;
}

static bool read_whole_number(Word text, uint64_t *ret)
{
    word_cut_end(&text, ".0");
    return word_number(text, ret);
}

static void take_of_node(ChromeParser *parsing, V8Node *node, JsonContext place, Word text)
{
    uint64_t line;
    if (place == AT_NODE_ID || place == AT_PARENT)
        *(place == AT_PARENT ? &node->parent : &node->id) = id_of(parsing, text);
    else if (place == AT_FUNCTION || place == AT_URL)
        *(place == AT_URL ? &node->url : &node->name) = keep_text(parsing, text);
    else if (place == AT_HITS)
        read_whole_number(text, &node->hits);
    else if (place == AT_BYTES)
        take_bytes(parsing, node, text);
    else if (read_whole_number(text, &line) && line < UINT32_MAX)
        node->line = (uint32_t)line + 1;
}

static int on_scalar(ChromeParser *parsing, Word text)
{
    const ChromeLevel *level = level_of(parsing);
    V8Part *part = parsing->part;
    JsonContext place = level->is_array ? level->container : level->next;
    if (place >= AT_NODE_ID)
        take_of_node(parsing, &part->nodes.items[level->node - 1], place, text);
    else if (place >= AT_START)
        *(place == AT_START ? &part->start_ns : &part->end_ns) = time_of(text);
    else if (place >= AT_PHASE)
        take_of_event(parsing, place, text);
    else if (level->is_array && place == IN_SAMPLES) {
        uint64_t id = id_of(parsing, text);
        KEEP(parsing, &part->samples, id);
    } else if (level->is_array && place == IN_CHILDREN) {
        V8Child child = {level->node - 1, id_of(parsing, text)};
        KEEP(parsing, &part->children, child);
    } else if (level->is_array && (place == IN_DELTAS || place == IN_TIMES) && !parsing->failure)
        parsing->failure = ARRAY_PUSH(place == IN_DELTAS ? &part->deltas_ns : &part->times_ns, time_of(text));
    return !parsing->failure;
}

static int on_number(void *context, const char *text, size_t size)
{
    return on_scalar(context, (Word){text, size});
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
    return on_scalar(context, (Word){(const char *)text, size});
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    ChromeParser *parsing = context;
    ChromeLevel *level = level_of(parsing);
    Word key = {(const char *)text, size};
    level->next = IN_NOTHING;
    if (level->container == IN_ARGUMENTS)
        level->next = AT_ARGUMENT;
    else if (level->container == IN_FRAMES)
        level->next = IN_NODE;
    if (level->next) {
        buffer_clear(&parsing->key);
        buffer_append(&parsing->key, text, MINIMUM(size, LABEL_MAX_BYTES));
    }
    for (size_t i = 0; level->container && i < COUNT_OF(keys); i++)
        if (keys[i].containers >> level->container & 1 && word_is(key, keys[i].key)) {
            level->next = keys[i].place;
            break;
        }
    return true;
}

static JsonContext container_within(const ChromeLevel *outer, bool is_array)
{
    static const JsonContext elements[AT_PHASE] = {
        [IN_EVENTS] = IN_EVENT, [IN_NODES] = IN_NODE, [IN_CHILDREN] = IN_NODE, [IN_SAMPLES] = IN_SAMPLE};
    const uint32_t arrays = OF(EVENTS) | OF(NODES) | OF(CHILDREN) | OF(SAMPLES) | OF(DELTAS) | OF(TIMES);
    if (outer->container == IN_FILE)
        return is_array ? IN_EVENTS : IN_TOP;
    JsonContext place = outer->is_array ? elements[outer->container] : outer->next;
    return place < AT_PHASE && (arrays >> place & 1) == is_array ? place : IN_NOTHING;
}

static int on_open(ChromeParser *parsing, bool is_array)
{
    const ChromeLevel *outer = level_of(parsing);
    ChromeLevel level = {container_within(outer, is_array), .is_array = is_array, .node = outer->node};
    if (level.container == IN_SAMPLE && parsing->part != &parsing->document->top)
        level.container = IN_NOTHING;
    parsing->document->is_trace |= level.container == IN_EVENTS;
    if (level.container == IN_EVENT || level.container == IN_SAMPLE) {
        parsing->event = (ChromeEvent){NO_TIME, NO_TIME, .id = NO_ID, .order = (uint32_t)parsing->items};
        parsing->values.count = 0;
    }
    if (level.container == IN_EVENT)
        *(parsing->part = &parsing->inner) = (V8Part){.start_ns = NO_TIME, .end_ns = NO_TIME};
    if (level.container == IN_NODE) {
        uint64_t id = outer->container == IN_FRAMES ? id_of(parsing, word_in(&parsing->key)) : NO_ID;
        KEEP(parsing, &parsing->part->nodes, (V8Node){id, NO_ID, .outer = outer->node});
        level.node = (uint32_t)parsing->part->nodes.count;
    }
    if (!parsing->failure)
        parsing->failure = parsing->levels.count > DOCUMENT_MAX_DEPTH ? -ELOOP : ARRAY_PUSH(&parsing->levels, level);
    return !parsing->failure;
}

static void end_event(ChromeParser *parsing)
{
    Document *document = parsing->document;
    parsing->inner.event = parsing->event;
    ChromeEvent event = parsing->event;
    parsing->part = &document->top;
    if ((event.phase == 'P' && event.id != NO_ID) || parsing->inner.nodes.count) {
        if (KEEP(parsing, &document->parts, parsing->inner) == 0)
            parsing->inner = (V8Part){0};
    } else if (!event.phase || !strchr("XBEbeSFCM", event.phase))
        document->other_events++;
    else if (event.time_ns == NO_TIME && event.phase != 'M')
        document->untimed_events++;
    else if (event.phase != 'C')
        KEEP(parsing, &document->events, event);
    else
        ARRAY_EACH(value, &parsing->values) {
            event.argument = value->argument;
            event.value = value->value;
            KEEP(parsing, &document->events, event);
        }
    part_release(&parsing->inner);
}

static int on_close(void *context)
{
    ChromeParser *parsing = context;
    JsonContext container = level_of(parsing)->container;
    parsing->levels.count--;
    parsing->stream.is_complete = parsing->levels.count == 1;
    if (container == IN_EVENT)
        end_event(parsing);
    else if (container == IN_SAMPLE)
        KEEP(parsing, &parsing->document->samples, parsing->event);
    return !parsing->failure;
}

static int on_object(void *context)
{
    return on_open(context, false);
}

static int on_array(void *context)
{
    return on_open(context, true);
}

/* Programs that print a comma after each event leave one before the end. */
static bool takes_last_comma(void *context)
{
    return level_of(context)->container == IN_EVENTS;
}

static int explain(const ChromeParser *parsing, uint64_t offset, Error *error)
{
    if (parsing->failure == -E2BIG)
        return error_set(error, -EBADMSG, "it has more than %d events and samples; record less", DOCUMENT_MAX_ITEMS);
    if (parsing->failure == -ELOOP)
        return error_set(error, -EBADMSG, "at byte %" PRIu64 ", it is nested more than %d deep", offset,
                         DOCUMENT_MAX_DEPTH);
    if (parsing->failure == -EDOM)
        return error_set(error, -EBADMSG, "the selfSize near byte %" PRIu64 " is no number of bytes", offset);
    return error_memory(error);
}

int document_read(Import *import, Document *document, Error *error)
{
    static const yajl_callbacks callbacks = {.yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_close,
                                             .yajl_start_array = on_array,
                                             .yajl_end_array = on_close};
    SCOPED(parsing_release)
    ChromeParser parsing = {document, .stream = {&callbacks, &parsing, takes_last_comma}, .part = &document->top};
    document->top = (V8Part){.start_ns = NO_TIME, .end_ns = NO_TIME};
    keep_text(&parsing, NO_WORD);
    if (parsing.failure || ARRAY_PUSH(&parsing.levels, (ChromeLevel){.container = IN_FILE}) < 0)
        return error_memory(error);

    uint64_t offset = 0;
    int r = json_stream_read(&parsing.stream, &import->input, &offset, error);
    if (r == -ECANCELED)
        return explain(&parsing, offset, error);
    /* The format lets an array of events stay open. */
    if (r == 0 && !parsing.stream.is_complete && parsing.levels.count > 1 &&
        !(parsing.levels.count == 2 && parsing.levels.items[1].is_array))
        import_note(import, "it is cut off at byte %" PRIu64 "; only what was whole before that is imported",
                    input_offset(&import->input));
    return r;
}
