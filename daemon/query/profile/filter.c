#include "query/profile/filter.h"

#include "model/profile/reshape.h"

enum {
    HAS_FOCUS = 1,
    HAS_IGNORED = 2,
};

/* A frame matches by its text as it is shown, or by its function's bare name. */
static int frame_matches(Pattern *pattern, const char *shown, const char *bare, Error *error)
{
    if (!pattern)
        return false;
    int r = pattern_matches(pattern, shown, error);
    if (r != 0 || string_equal(shown, bare))
        return r;
    return pattern_matches(pattern, bare, error);
}

static int mark_location(const StackFilter *filter, const Profile *profile, const ProfileLocation *location,
                         Error *error)
{
    SCOPED(buffer_release) Buffer text = {0};
    int marks = 0;
    for (uint32_t i = 0; i < location->line_count; i++) {
        const char *bare = profile_string(profile, profile_function(profile, location->lines[i].function)->name);
        profile_frame_text(profile, location, i, filter->flags->lines, &text);
        if (text.failed)
            return error_memory(error);

        int is_focus = frame_matches(filter->focus, buffer_text(&text), bare, error);
        if (is_focus < 0)
            return is_focus;
        int is_ignored = frame_matches(filter->ignore, buffer_text(&text), bare, error);
        if (is_ignored < 0)
            return is_ignored;
        marks |= is_focus * HAS_FOCUS | is_ignored * HAS_IGNORED;
    }
    return marks;
}

static int keep_matching(const StackFilter *filter, Profile *profile, Error *error)
{
    if (!filter->focus && !filter->ignore)
        return 0;
    AUTO(free) uint8_t *locations = calloc(profile->locations.count + 1, 1);
    AUTO(free) uint8_t *nodes = calloc(profile->stacks.nodes.count, 1);
    if (!locations || !nodes)
        return error_memory(error);

    for (uint32_t id = 0; id < profile->locations.count; id++) {
        int marks = mark_location(filter, profile, profile_location(profile, id), error);
        if (marks < 0)
            return marks;
        locations[id] = (uint8_t)marks;
    }
    nodes[0] = filter->focus ? 0 : HAS_FOCUS;
    for (uint32_t id = 1; id < profile->stacks.nodes.count; id++)
        nodes[id] = nodes[profile_node(profile, id)->parent] | locations[profile_node(profile, id)->step];

    size_t kept = 0;
    ARRAY_EACH(sample, &profile->samples)
        if (nodes[sample->stack] == HAS_FOCUS)
            profile->samples.items[kept++] = *sample;
    profile->samples.count = kept;
    return 0;
}

#define OFF_SITE UINT32_MAX

/* How many of the names a stack has matched after one more location. */
static uint32_t follow_site(const Profile *profile, const ProfileLocation *location, char *const *names, size_t count,
                            uint32_t matched, Buffer *text)
{
    for (uint32_t i = location->line_count; i-- > 0 && matched < count; matched++) {
        const char *bare = profile_string(profile, profile_function(profile, location->lines[i].function)->name);
        profile_frame_text(profile, location, i, false, text);
        if (!string_equal(names[matched], bare) && !string_equal(names[matched], buffer_text(text)))
            return OFF_SITE;
    }
    return matched;
}

static int keep_call_site(Profile *profile, char *const *names, size_t count)
{
    if (!count)
        return 0;
    SCOPED(buffer_release) Buffer text = {0};
    AUTO(free) uint32_t *matched = calloc(profile->stacks.nodes.count, sizeof *matched);
    if (!matched)
        return -ENOMEM;
    for (uint32_t id = 1; id < profile->stacks.nodes.count; id++) {
        const PathNode *node = profile_node(profile, id);
        matched[id] =
            follow_site(profile, profile_location(profile, node->step), names, count, matched[node->parent], &text);
    }
    size_t kept = 0;
    ARRAY_EACH(sample, &profile->samples)
        if (matched[sample->stack] == count)
            profile->samples.items[kept++] = *sample;
    profile->samples.count = kept;
    return text.failed ? -ENOMEM : 0;
}

bool flags_filter_stacks(const Profd__Query *flags)
{
    return *flags->focus || *flags->ignore || flags->n_call_site;
}

static int compile_flag(const char *flag, const char *text, Pattern **ret, Error *error)
{
    if (!*text)
        return 0;
    int r = pattern_compile(text, false, ret, error);
    if (r < 0)
        return error_set(error, r, "%s: %s", flag, error->message);
    return 0;
}

int stack_filter_compile(const Profd__Query *flags, StackFilter *filter, Error *error)
{
    if (*flags->frames && !string_equal(flags->frames, "all") && !string_equal(flags->frames, "app"))
        return error_set(error, -EINVAL, "--frames: '%.80s' is neither all nor app", flags->frames);
    if (*flags->sort && !string_equal(flags->sort, "self") && !string_equal(flags->sort, "total"))
        return error_set(error, -EINVAL, "--sort: '%.80s' is neither self nor total", flags->sort);
    filter->flags = flags;
    int r = compile_flag("--focus", flags->focus, &filter->focus, error);
    if (r < 0)
        return r;
    r = compile_flag("--hide", flags->hide, &filter->hide, error);
    if (r < 0)
        return r;
    return compile_flag("--ignore", flags->ignore, &filter->ignore, error);
}

void stack_filter_release(StackFilter *filter)
{
    pattern_free(filter->focus);
    pattern_free(filter->ignore);
    pattern_free(filter->hide);
}

int stack_filter_apply(const StackFilter *filter, Profile *profile, Error *error)
{
    size_t unfiltered = profile->samples.count;
    int r = keep_matching(filter, profile, error);
    if (r < 0)
        return r;
    if (keep_call_site(profile, filter->flags->call_site, filter->flags->n_call_site) < 0)
        return error_memory(error);

    if (profile->samples.count < unfiltered)
        profile->uses_all_stacks = false;
    return 0;
}

int stack_filter_hide(const StackFilter *filter, Profile *profile, Error *error)
{
    if (!filter->hide)
        return 0;
    SCOPED(buffer_release) Buffer text = {0};
    AUTO(free) LineSet *hidden = calloc(profile->locations.count + 1, sizeof *hidden);
    if (!hidden)
        return error_memory(error);
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        const ProfileLocation *location = profile_location(profile, id);
        for (uint32_t i = 0; i < location->line_count; i++) {
            const char *bare = profile_string(profile, profile_function(profile, location->lines[i].function)->name);
            profile_frame_text(profile, location, i, filter->flags->lines, &text);
            int r = text.failed ? error_memory(error) : frame_matches(filter->hide, buffer_text(&text), bare, error);
            if (r < 0)
                return r;
            hidden[id] |= (LineSet)r << i;
        }
    }
    return profile_hide_frames(profile, hidden) < 0 ? error_memory(error) : 0;
}

const char *stack_filter_why_none_pass(const StackFilter *filter)
{
    if (filter->focus || filter->ignore)
        return "no stack passes --focus and --ignore; they are matched against function names";
    return "no stack passes the query's filters";
}
