#include "query/explain/culprit.h"

#include "base/clock.h"
#include "model/wait_cause.h"
#include "query/profile/query.h"

/* One stack of a wait says much, since only the waits with the episode's reason are looked at. */
#define LEAST_SAMPLES 3
#define LEAST_SAMPLES_OF_WAIT 1

/* A function is named if its own cost has this share of the rise, or else the deepest that has the second with callees.
 */
#define LEAST_OWN_SHARE 0.34
#define LEAST_TOTAL_SHARE 0.6

/* Code that is not the application's is named only if the application has less than this share. */
#define LEAST_APPLICATION_SHARE 0.15

#define LEAST_CAUSE_SHARE 0.3

typedef struct FunctionRise {
    double own, total;           /* the second with its callees */
    double own_then, total_then; /* during the rise, with nothing taken off */
    double depth_sum;
    uint64_t samples;    /* during the rise, with its callees */
    size_t last_counted; /* the sample, so that a recursive function counts once */
    bool is_of_application;
} FunctionRise;

typedef struct CauseRise {
    double rise;
    uint64_t largest;
    Buffer words; /* of its largest sample */
} CauseRise;

/* All sums are those of the time of the rise, less what was usual before it. */
typedef struct Rises {
    Interner function_names, cause_keys;
    ARRAY(FunctionRise) functions;
    ARRAY(CauseRise) causes;
    double total, of_application;
    size_t sample_count;
    bool are_waits;
    IdArray path;
    Buffer text;
} Rises;

static void rises_release(Rises *rises)
{
    ARRAY_EACH(cause, &rises->causes)
        buffer_release(&cause->words);
    interner_release(&rises->function_names);
    interner_release(&rises->cause_keys);
    array_release(&rises->functions);
    array_release(&rises->causes);
    array_release(&rises->path);
    buffer_release(&rises->text);
}

void culprit_release(Culprit *culprit)
{
    buffer_release(&culprit->function);
    buffer_release(&culprit->cause);
}

static bool is_marker(const Profile *profile, const ProfileLocation *location)
{
    return profile_file(profile, location->file)->kind == FILE_MARKER;
}

static const ProfileLocation *leaf_of(const Profile *profile, uint32_t stack)
{
    return profile_location(profile, profile_node(profile, stack)->step);
}

static bool has_stack(const Profile *profile, const TallyItem *sample)
{
    return sample->stack && !profile_is_marker(profile, profile_node(profile, sample->stack)->step, MARKER_NOT_SAMPLED);
}

/* Replaces the path with the sample's functions, innermost first. */
static int find_path(Rises *rises, const Profile *profile, uint32_t stack)
{
    rises->path.count = 0;
    for (; stack; stack = profile_node(profile, stack)->parent) {
        const ProfileLocation *location = leaf_of(profile, stack);
        for (uint32_t line = 0, id; line < location->line_count && !is_marker(profile, location); line++) {
            profile_frame_text(profile, location, line, false, &rises->text);
            if (rises->text.failed || interner_add_string(&rises->function_names, buffer_text(&rises->text), &id) < 0 ||
                ARRAY_EXTEND(&rises->functions, (size_t)id + 1) < 0 || ARRAY_PUSH(&rises->path, id) < 0)
                return -ENOMEM;
            rises->functions.items[id].is_of_application =
                profile_frame_owner(profile, location, line) == OWNED_BY_APPLICATION;
        }
    }
    return 0;
}

/* `value` is negative for the time before. */
static int add_stack(Rises *rises, const Profile *profile, const TallyItem *sample, double value)
{
    if (find_path(rises, profile, sample->stack) < 0)
        return -ENOMEM;
    rises->sample_count++;
    for (size_t i = 0; i < rises->path.count; i++) {
        FunctionRise *function = &rises->functions.items[rises->path.items[i]];
        if (i == 0) {
            function->own += value;
            function->own_then += MAXIMUM(value, 0);
            rises->of_application += function->is_of_application ? value : 0;
        }
        if (EXCHANGE(function->last_counted, rises->sample_count) == rises->sample_count)
            continue;
        function->total += value;
        if (value > 0) {
            function->samples += sample->samples;
            function->depth_sum += value * (double)(rises->path.count - i);
            function->total_then += value;
        }
    }
    return 0;
}

static int add_cause(Rises *rises, Labels labels, uint64_t stored, double value)
{
    const char *key = wait_cause_key(labels);
    uint32_t id;
    if (!*key)
        return 0;
    if (interner_add_string(&rises->cause_keys, key, &id) < 0 || ARRAY_EXTEND(&rises->causes, (size_t)id + 1) < 0)
        return -ENOMEM;
    CauseRise *cause = &rises->causes.items[id];
    cause->rise += value;

    /* One that names its blocker says more. */
    uint64_t size = *labels_get(labels, LABEL_BLOCKER) ? stored + 1 : 1;
    if (value <= 0 || size <= cause->largest)
        return 0;
    cause->largest = size;
    buffer_clear(&cause->words);
    wait_cause_describe(&cause->words, labels);
    return cause->words.failed ? -ENOMEM : 0;
}

/* The stacks that were sampled divide all of a side's value. */
static int add_profile(Rises *rises, const Profile *profile, double weight)
{
    double total = (double)profile_total(profile), sampled = 0;
    ARRAY_EACH(sample, &profile->samples)
        sampled += has_stack(profile, sample) ? (double)sample->value : 0;
    rises->total += weight * total;

    ARRAY_EACH(sample, &profile->samples) {
        if (!sample->value || !has_stack(profile, sample))
            continue;
        double value = weight * (double)sample->value * total / sampled;
        if (add_stack(rises, profile, sample, value) < 0)
            return -ENOMEM;
        if (rises->are_waits && add_cause(rises, profile_labels(profile, sample->labels), sample->value, value) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int read_profile(const CulpritRequest *request, TimeRange range, PreopenedStore *store, Profile **ret,
                        Error *error)
{
    Profd__Query flags = PROFD__QUERY__INIT;
    flags.frames = "app";
    Query query = {.selection = {request->selector, range.start_ns, range.end_ns, request->now_ns},
                   .flags = &flags,
                   .type = request->type,
                   .keeps_all_labels = request->type->source == SOURCE_OFFCPU};
    return query_run(&query, store, ret, error);
}

static double depth_of(const FunctionRise *function)
{
    return function->depth_sum / function->total_then;
}

/* NULL if none stands out. */
static const FunctionRise *choose_function(const Rises *rises, bool *ret_with_callees)
{
    uint64_t least_samples = rises->are_waits ? LEAST_SAMPLES_OF_WAIT : LEAST_SAMPLES;
    bool wants_application = rises->of_application >= LEAST_APPLICATION_SHARE * rises->total;
    double total = wants_application ? rises->of_application : rises->total;
    const FunctionRise *largest = NULL, *deepest = NULL;
    ARRAY_EACH(function, &rises->functions) {
        if (function->samples < least_samples || (wants_application && !function->is_of_application))
            continue;
        if (function->own >= LEAST_OWN_SHARE * total && (!largest || function->own > largest->own))
            largest = function;
        if (function->total >= LEAST_TOTAL_SHARE * total && (!deepest || depth_of(function) > depth_of(deepest)))
            deepest = function;
    }
    *ret_with_callees = !largest;
    return largest ?: deepest;
}

static void conclude(const Rises *rises, double seconds, Culprit *culprit)
{
    if (rises->total <= 0)
        return;
    bool with_callees;
    const FunctionRise *function = choose_function(rises, &with_callees);
    if (function) {
        double rise = with_callees ? function->total : function->own;
        double then = with_callees ? function->total_then : function->own_then;
        culprit->function_rate = then / seconds;
        culprit->function_usual = (then - rise) / seconds;
        uint32_t id = (uint32_t)(function - rises->functions.items);
        buffer_printf(&culprit->function, "%s", (const char *)interner_key(&rises->function_names, id));
        culprit->function_share = MINIMUM(rise / rises->total, 1);
    }

    const CauseRise *largest = NULL;
    ARRAY_EACH(cause, &rises->causes)
        if (cause->rise >= LEAST_CAUSE_SHARE * rises->total && (!largest || cause->rise > largest->rise))
            largest = cause;
    if (largest) {
        buffer_printf(&culprit->cause, "%s", buffer_text(&largest->words));
        culprit->cause_share = MINIMUM(largest->rise / rises->total, 1);
    }
}

int culprit_find(const CulpritRequest *request, PreopenedStore *store, Culprit *culprit, Error *error)
{
    SCOPED(rises_release) Rises rises = {.are_waits = request->type->source == SOURCE_OFFCPU};
    AUTO(profile_free) Profile *during = NULL;
    AUTO(profile_free) Profile *before = NULL;
    int r = read_profile(request, request->during, store, &during, error);
    if (r < 0 || !during->samples.count)
        return r;
    if (add_profile(&rises, during, 1) < 0)
        return error_memory(error);

    if (request->before.start_ns < request->before.end_ns) {
        r = read_profile(request, request->before, store, &before, error);
        if (r < 0)
            return r;
        if (add_profile(&rises, before, -share_of((uint64_t)during->collected_ns, (uint64_t)before->collected_ns)) < 0)
            return error_memory(error);
    }
    conclude(&rises, (double)MAXIMUM(during->collected_ns, 1) / NS_PER_S, culprit);
    return culprit->function.failed || culprit->cause.failed ? error_memory(error) : 0;
}
