/*
 * The JSON is streamed. Each value has a role, which follows from the role of what it is in, and from its key:
 *
 *   shared.frames[]     name, file, line
 *   profiles[]          name, unit, endValue
 *     samples[][]       a frame's index, the outermost first     } of a sampled profile
 *     weights[]                                                  }
 *     events[]          type O or C, at, frame                     of an evented one
 */
#include "import/speedscope/document.h"

#include <inttypes.h>
#include <math.h>

#include "import/json_stream.h"

#define MAX_DEPTH 10000

typedef enum Role {
    ROLE_NONE,
    ROLE_FILE,

    /* Objects. */
    ROLE_TOP,
    ROLE_SHARED,
    ROLE_FRAME,
    ROLE_PROFILE,
    ROLE_EVENT,

    /* Arrays. */
    ROLE_FRAMES,
    ROLE_PROFILES,
    ROLE_SAMPLES,
    ROLE_STACK,
    ROLE_WEIGHTS,
    ROLE_EVENTS,

    /* Strings and numbers. */
    ROLE_FRAME_NAME,
    ROLE_FRAME_FILE,
    ROLE_FRAME_LINE,
    ROLE_PROFILE_NAME,
    ROLE_PROFILE_UNIT,
    ROLE_PROFILE_END,
    ROLE_STACK_FRAME,
    ROLE_WEIGHT,
    ROLE_EVENT_TYPE,
    ROLE_EVENT_TIME,
    ROLE_EVENT_FRAME,
} Role;

static const struct {
    Role container;
    const char *key; /* NULL for the elements of an array */
    Role role;
} roles[] = {
    {ROLE_TOP, "shared", ROLE_SHARED},
    {ROLE_TOP, "profiles", ROLE_PROFILES},
    {ROLE_SHARED, "frames", ROLE_FRAMES},
    {ROLE_FRAMES, NULL, ROLE_FRAME},
    {ROLE_FRAME, "name", ROLE_FRAME_NAME},
    {ROLE_FRAME, "file", ROLE_FRAME_FILE},
    {ROLE_FRAME, "line", ROLE_FRAME_LINE},
    {ROLE_PROFILES, NULL, ROLE_PROFILE},
    {ROLE_PROFILE, "name", ROLE_PROFILE_NAME},
    {ROLE_PROFILE, "unit", ROLE_PROFILE_UNIT},
    {ROLE_PROFILE, "endValue", ROLE_PROFILE_END},
    {ROLE_PROFILE, "samples", ROLE_SAMPLES},
    {ROLE_PROFILE, "weights", ROLE_WEIGHTS},
    {ROLE_PROFILE, "events", ROLE_EVENTS},
    {ROLE_SAMPLES, NULL, ROLE_STACK},
    {ROLE_STACK, NULL, ROLE_STACK_FRAME},
    {ROLE_WEIGHTS, NULL, ROLE_WEIGHT},
    {ROLE_EVENTS, NULL, ROLE_EVENT},
    {ROLE_EVENT, "type", ROLE_EVENT_TYPE},
    {ROLE_EVENT, "at", ROLE_EVENT_TIME},
    {ROLE_EVENT, "frame", ROLE_EVENT_FRAME},
};

typedef struct SpeedscopeLevel {
    Role container, next;
} SpeedscopeLevel;

typedef struct FrameEvent {
    char type;
    long double time; /* NAN until it is given */
    bool has_frame;
    uint32_t frame;
} FrameEvent;

/* Of the profile that is being read. */
typedef struct OpenProfile {
    SpeedscopeProfile profile;
    size_t stack_count, weight_count;
    uint32_t stack;                  /* the sample at hand, or the frames that are open */
    long double last_time, end_time; /* NAN until they are given */
} OpenProfile;

typedef struct SpeedscopeParser {
    JsonStream stream;
    SpeedscopeDocument *document;
    ARRAY(SpeedscopeLevel) levels;
    SpeedscopeFrame frame;
    FrameEvent event;
    OpenProfile open;
    Error *error;
    int failure;
} SpeedscopeParser;

/* Each function that returns a bool tells yajl whether to go on. */
#define REFUSE(parsing, ...) ((parsing)->failure = error_set((parsing)->error, -EBADMSG, __VA_ARGS__), false)

void speedscope_document_release(SpeedscopeDocument *document)
{
    interner_release(&document->strings);
    interner_release(&document->nodes);
    array_release(&document->frames);
    array_release(&document->samples);
    array_release(&document->profiles);
}

static void parsing_release(SpeedscopeParser *parsing)
{
    array_release(&parsing->levels);
}

static bool has_memory(SpeedscopeParser *parsing, int result)
{
    if (result < 0)
        parsing->failure = error_memory(parsing->error);
    return result >= 0;
}

static bool keep_text(SpeedscopeParser *parsing, Word text, uint32_t *ret)
{
    return has_memory(parsing, interner_add(&parsing->document->strings, text.at, text.size, ret));
}

static bool read_real(SpeedscopeParser *parsing, Word text, long double *ret)
{
    char copy[128] = "";
    if (text.size < sizeof copy)
        memcpy(copy, text.at, text.size);
    char *end;
    *ret = strtold(copy, &end);
    if (!*copy || *end || !isfinite(*ret))
        return REFUSE(parsing, "'%.*s' is no number", WORD_SHOWN(text));
    return true;
}

static bool read_index(SpeedscopeParser *parsing, Word text, uint32_t *ret)
{
    uint64_t index;
    word_cut_end(&text, ".0");
    if (!word_number(text, &index) || index >= UINT32_MAX)
        return REFUSE(parsing, "'%.*s' is no index of a frame", WORD_SHOWN(text));
    *ret = (uint32_t)index;
    return true;
}

static bool enter_frame(SpeedscopeParser *parsing, uint32_t frame)
{
    SpeedscopeNode node = {parsing->open.stack, frame};
    uint32_t id;
    if (!has_memory(parsing, interner_add(&parsing->document->nodes, &node, sizeof node, &id)))
        return false;
    parsing->open.stack = id + 1;
    return true;
}

/* The stack of a sample and its weight come in two arrays, and either may be the first. NULL after a failure. */
static SpeedscopeSample *sample_at(SpeedscopeParser *parsing, size_t index)
{
    SpeedscopeDocument *document = parsing->document;
    index += parsing->open.profile.first_sample;
    if (index >= SPEEDSCOPE_MAX_SAMPLES) {
        (void)REFUSE(parsing, "it has more than %d samples and events; record less", SPEEDSCOPE_MAX_SAMPLES);
        return NULL;
    }
    if (!has_memory(parsing, ARRAY_EXTEND(&document->samples, index + 1)))
        return NULL;
    return &document->samples.items[index];
}

static bool add_stack(SpeedscopeParser *parsing)
{
    SpeedscopeSample *sample = sample_at(parsing, parsing->open.stack_count++);
    if (sample)
        sample->stack = parsing->open.stack;
    return sample;
}

static bool add_weight(SpeedscopeParser *parsing, long double weight)
{
    if (weight < 0)
        return REFUSE(parsing, "a weight is negative, or an event comes before the one before it");
    SpeedscopeSample *sample = sample_at(parsing, parsing->open.weight_count++);
    if (sample)
        sample->weight = weight;
    return sample;
}

/* The time since the last event belongs to the frames that were open. */
static bool pass_time(SpeedscopeParser *parsing, long double time)
{
    long double passed = time - parsing->open.last_time;
    parsing->open.last_time = time;
    if (!parsing->open.stack || passed == 0)
        return true;
    return add_stack(parsing) && add_weight(parsing, passed);
}

static bool end_event(SpeedscopeParser *parsing)
{
    const FrameEvent *event = &parsing->event;
    if ((event->type != 'O' && event->type != 'C') || isnan(event->time) || !event->has_frame)
        return REFUSE(parsing, "an event lacks its type, its time or its frame");
    parsing->open.profile.is_evented = true;
    if (!pass_time(parsing, event->time))
        return false;
    if (event->type == 'O')
        return enter_frame(parsing, event->frame);

    uint32_t stack = parsing->open.stack;
    if (!stack || speedscope_node(parsing->document, stack)->frame != event->frame)
        return REFUSE(parsing, "an event closes frame %" PRIu32 ", which is not the innermost open one", event->frame);
    parsing->open.stack = speedscope_node(parsing->document, stack)->parent;
    return true;
}

static bool end_profile(SpeedscopeParser *parsing)
{
    OpenProfile *open = &parsing->open;
    if (open->profile.is_evented && open->end_time > open->last_time && !pass_time(parsing, open->end_time))
        return false;
    if (open->stack_count != open->weight_count)
        return REFUSE(parsing, "a profile has %zu samples and %zu weights", open->stack_count, open->weight_count);
    open->profile.end_sample = parsing->document->samples.count;
    return has_memory(parsing, ARRAY_PUSH(&parsing->document->profiles, open->profile));
}

static Role role_within(Role container, const Word *key)
{
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (roles[i].container != container || !roles[i].key != !key)
            continue;
        if (!key || word_is(*key, roles[i].key))
            return roles[i].role;
    }
    return ROLE_NONE;
}

static SpeedscopeLevel *take_token(SpeedscopeParser *parsing)
{
    parsing->stream.tokens++;
    return &parsing->levels.items[parsing->levels.count - 1];
}

/* Leaving out an element of an array would pair the later ones with the wrong weights or frames. */
static bool take_misfit(SpeedscopeParser *parsing, const SpeedscopeLevel *level)
{
    if (level->container >= ROLE_FRAMES)
        return REFUSE(parsing, "an array has a value of the wrong kind");
    return true;
}

static bool take_scalar(SpeedscopeParser *parsing, Word text)
{
    const SpeedscopeLevel *level = take_token(parsing);
    uint64_t line;
    uint32_t frame;
    long double weight;
    switch (level->next) {
    case ROLE_FRAME_NAME:
        return keep_text(parsing, text, &parsing->frame.name);
    case ROLE_FRAME_FILE:
        return keep_text(parsing, text, &parsing->frame.file);
    case ROLE_FRAME_LINE:
        if (word_number(text, &line) && line <= UINT32_MAX)
            parsing->frame.line = (uint32_t)line;
        return true;
    case ROLE_PROFILE_NAME:
        return keep_text(parsing, text, &parsing->open.profile.name);
    case ROLE_PROFILE_UNIT:
        return keep_text(parsing, text, &parsing->open.profile.unit);
    case ROLE_PROFILE_END:
        return read_real(parsing, text, &parsing->open.end_time);
    case ROLE_STACK_FRAME:
        return read_index(parsing, text, &frame) && enter_frame(parsing, frame);
    case ROLE_WEIGHT:
        return read_real(parsing, text, &weight) && add_weight(parsing, weight);
    case ROLE_EVENT_TYPE:
        if (text.size == 1)
            parsing->event.type = *text.at;
        return true;
    case ROLE_EVENT_TIME:
        return read_real(parsing, text, &parsing->event.time);
    case ROLE_EVENT_FRAME:
        parsing->event.has_frame = true;
        return read_index(parsing, text, &parsing->event.frame);
    default:
        return take_misfit(parsing, level);
    }
}

static int on_number(void *context, const char *text, size_t size)
{
    return take_scalar(context, (Word){text, size});
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
    return take_scalar(context, (Word){(const char *)text, size});
}

static int on_null(void *context)
{
    return take_misfit(context, take_token(context));
}

static int on_boolean(void *context, UNUSED int value)
{
    return on_null(context);
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    SpeedscopeLevel *level = take_token(context);
    level->next = role_within(level->container, &(Word){(const char *)text, size});
    return true;
}

/* `first` and `last` are the roles that a container of its kind can have. */
static bool open_container(SpeedscopeParser *parsing, Role first, Role last)
{
    const SpeedscopeLevel *outer = take_token(parsing);
    Role role = outer->next;
    if (role < first || role > last) {
        if (!take_misfit(parsing, outer))
            return false;
        role = ROLE_NONE;
    }

    if (role == ROLE_FRAME)
        parsing->frame = (SpeedscopeFrame){0};
    else if (role == ROLE_PROFILE)
        parsing->open =
            (OpenProfile){.profile.first_sample = parsing->document->samples.count, .last_time = NAN, .end_time = NAN};
    else if (role == ROLE_STACK)
        parsing->open.stack = 0;
    else if (role == ROLE_EVENT)
        parsing->event = (FrameEvent){.time = NAN};

    if (parsing->levels.count > MAX_DEPTH)
        return REFUSE(parsing, "it is nested more than %d deep", MAX_DEPTH);
    return has_memory(parsing, ARRAY_PUSH(&parsing->levels, (SpeedscopeLevel){role, role_within(role, NULL)}));
}

static int on_object(void *context)
{
    return open_container(context, ROLE_TOP, ROLE_EVENT);
}

static int on_array(void *context)
{
    return open_container(context, ROLE_FRAMES, ROLE_EVENTS);
}

static bool end_stack(SpeedscopeParser *parsing)
{
    bool goes_on = add_stack(parsing);
    parsing->open.stack = 0;
    return goes_on;
}

static int on_close(void *context)
{
    SpeedscopeParser *parsing = context;
    Role role = take_token(parsing)->container;
    parsing->levels.count--;
    parsing->stream.is_complete = parsing->levels.count == 1;
    switch (role) {
    case ROLE_FRAME:
        return has_memory(parsing, ARRAY_PUSH(&parsing->document->frames, parsing->frame));
    case ROLE_PROFILE:
        return end_profile(parsing);
    case ROLE_STACK:
        return end_stack(parsing);
    case ROLE_EVENT:
        return end_event(parsing);
    default:
        return true;
    }
}

int speedscope_document_read(Input *input, SpeedscopeDocument *document, Error *error)
{
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_close,
                                             .yajl_start_array = on_array,
                                             .yajl_end_array = on_close};
    SCOPED(parsing_release)
    SpeedscopeParser parsing = {.stream = {&callbacks, &parsing}, .document = document, .error = error};
    document->nodes = INTERNER_OF(SpeedscopeNode);
    if (!keep_text(&parsing, NO_WORD, &(uint32_t){0}) ||
        ARRAY_PUSH(&parsing.levels, (SpeedscopeLevel){ROLE_FILE, ROLE_TOP}) < 0)
        return error_memory(error);

    uint64_t offset = 0;
    int r = json_stream_read(&parsing.stream, input, &offset, error);
    if (r == -ECANCELED)
        return error_set(error, parsing.failure, "near byte %" PRIu64 ", %s", offset, error->message);
    if (r < 0)
        return r;
    if (!parsing.stream.is_complete)
        return error_set(error, -EBADMSG,
                         "it is cut off at byte %" PRIu64 ", and a file of speedscope is of use only whole",
                         input_offset(input));
    return 0;
}
