#include "model/profile/prune.h"

#include "model/profile/named_paths.h"

/* A location goes as a whole, so functions that others were inlined into may go with them. */
static uint32_t drop_frames(const Profile *profile, uint32_t stack, uint32_t count)
{
    for (uint32_t dropped = 0; stack && dropped < count; stack = profile_node(profile, stack)->parent)
        dropped += profile_location(profile, profile_node(profile, stack)->step)->line_count;
    return stack;
}

static uint32_t count_light_frames(const NamedPaths *paths, uint32_t node, uint64_t least)
{
    uint32_t count = 0;
    for (; node && paths->totals.items[node].value < least; node = paths->nodes.items[node].parent)
        count++;
    return count;
}

static int sum_equal_stacks(Profile *profile)
{
    SCOPED(tally_release) Tally tally = {0};
    if (tally_reserve(&tally, profile->stacks.nodes.count) < 0 || tally_add_all(&tally, &profile->samples) < 0)
        return -ENOMEM;
    return tally_take(&tally, &profile->samples);
}

int profile_prune(Profile *profile, size_t most_nodes, const char *rest)
{
    SCOPED(interner_release) Interner names = {0};
    SCOPED(array_release) CallGroups groups = {0};
    SCOPED(named_paths_release) NamedPaths paths = {0};
    if (interner_add_string(&names, "", &(uint32_t){0}) < 0 ||
        named_paths_find(profile, false, &names, &groups, &paths) < 0)
        return -ENOMEM;

    size_t most_with_root = most_nodes + 1;
    if (paths.nodes.count <= most_with_root)
        return 0;

    uint64_t least;
    uint32_t file, location;
    if (named_paths_least_total(&paths, most_with_root, &least) < 0 ||
        profile_add_file(profile, rest, "", FILE_MARKER, &file) < 0 ||
        profile_add_unnamed(profile, file, FRAME_NO_OFFSET, 0, &location) < 0)
        return -ENOMEM;

    for (size_t i = 0; i < profile->samples.count; i++) {
        uint32_t *stack = &profile->samples.items[i].stack;
        uint32_t light = count_light_frames(&paths, paths.ends.items[i], least);
        if (light && path_table_add(&profile->stacks, drop_frames(profile, *stack, light), location, stack) < 0)
            return -ENOMEM;
    }
    profile->uses_all_stacks = false;
    return sum_equal_stacks(profile);
}
