#include "query/profile/filter.h"

enum {
    HAS_FOCUS = 1,
    HAS_IGNORED = 2,
};

/* A frame matches by its text as it is shown, or by its function's bare name. */
static int frame_matches(Pattern *pattern, const char *shown, const char *bare, Error *error)
{
    int r = pattern ? pattern_matches(pattern, shown, error) : 0;
    return r == 0 && pattern && !string_equal(shown, bare) ? pattern_matches(pattern, bare, error) : r;
}

static int mark_location(const Profile *profile, const ProfileLocation *location, Pattern *focus, Pattern *ignore,
                         bool with_lines, Error *error)
{
    SCOPED(buffer_release) Buffer text = {0};
    int marks = 0;
    for (uint32_t i = 0; i < location->line_count; i++) {
        const char *bare = profile_string(profile, profile_function(profile, location->lines[i].function)->name);
        profile_frame_text(profile, location, i, with_lines, &text);
        int is_focus = frame_matches(focus, buffer_text(&text), bare, error);
        int is_ignored = is_focus < 0 ? is_focus : frame_matches(ignore, buffer_text(&text), bare, error);
        if (is_ignored < 0 || text.failed)
            return text.failed ? error_memory(error) : is_ignored;
        marks |= is_focus * HAS_FOCUS | is_ignored * HAS_IGNORED;
    }
    return marks;
}

int filter_profile(Profile *profile, Pattern *focus, Pattern *ignore, bool with_lines, Error *error)
{
    if (!focus && !ignore)
        return 0;
    AUTO(free) uint8_t *locations = calloc(profile->locations.count + 1, 1);
    AUTO(free) uint8_t *nodes = calloc(profile->stacks.nodes.count, 1);
    if (!locations || !nodes)
        return error_memory(error);

    for (uint32_t id = 0; id < profile->locations.count; id++) {
        int marks = mark_location(profile, profile_location(profile, id), focus, ignore, with_lines, error);
        if (marks < 0)
            return marks;
        locations[id] = (uint8_t)marks;
    }
    nodes[0] = focus ? 0 : HAS_FOCUS;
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

int filter_call_site(Profile *profile, char *const *names, size_t count)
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
