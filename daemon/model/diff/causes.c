#include "model/diff/causes.h"

#include <math.h>

/* What is left of a caller's change has to be this share of it. */
#define LEAST_UNEXPLAINED_SHARE 0.2

/* One of the frames at which a changed function counts. */
typedef struct ChangedFrame {
    uint32_t row, node;
    double depth; /* the mean of its row's frames */
} ChangedFrame;

typedef ARRAY(ChangedFrame) ChangedFrames;

/* For each node, the change of its rate with its callees. NULL without memory. */
static double *find_node_changes(const Comparison *comparison)
{
    const CallTree *tree = &comparison->tree;
    double *changes = calloc(tree->nodes.count, sizeof *changes);
    for (size_t i = 0; changes && i < comparison->profile->samples.count; i++) {
        const TallyItem *sample = &comparison->profile->samples.items[i];
        SideId side = comparison_side_of(comparison, sample);
        double rate = (double)sample->value / comparison_divisor(comparison, side);
        changes[tree->node_of.items[i]] += side == SIDE_BASE ? -rate : rate;
    }
    for (size_t node = tree->nodes.count; changes && node-- > 1;)
        changes[tree->nodes.items[node].parent] += changes[node];
    return changes;
}

/* For each of the tree's names. NULL without memory. */
static bool *find_application(const Comparison *comparison, bool with_lines)
{
    const Profile *profile = comparison->profile;
    SCOPED(buffer_release) Buffer text = {0};
    bool *is_own = calloc(comparison->tree.names.count + 1, sizeof *is_own);
    for (uint32_t id = 0, name; is_own && id < profile->locations.count; id++) {
        const ProfileLocation *location = profile_location(profile, id);
        for (uint32_t line = 0; line < location->line_count; line++) {
            if (profile_frame_owner(profile, location, line) != OWNED_BY_APPLICATION)
                continue;
            profile_frame_text(profile, location, line, with_lines, &text);
            if (interner_find(&comparison->tree.names, buffer_text(&text), text.size, &name))
                is_own[name] = true;
        }
    }
    return is_own;
}

static int deepest_first(const void *left, const void *right)
{
    const ChangedFrame *a = left, *b = right;
    return COMPARE(b->depth, a->depth) ?: COMPARE(a->row, b->row) ?: COMPARE(a->node, b->node);
}

static int list_frames(const Comparison *comparison, const bool *is_own, ChangedFrames *frames)
{
    const CallNode *nodes = comparison->tree.nodes.items;
    size_t row_count = comparison->with_callees.count;
    AUTO(free) double *depths = calloc(2 * row_count + 1, sizeof *depths);
    if (!depths)
        return -ENOMEM;
    double *weights = depths + row_count;
    for (uint32_t node = 1; node < comparison->tree.nodes.count; node++) {
        uint32_t row = comparison->row_of_node.items[node];
        if (!row-- || !is_own[nodes[node].name] || !change_is_real(&comparison->with_callees.items[row].change))
            continue;
        depths[row] += (double)nodes[node].depth * (double)nodes[node].total.value;
        weights[row] += (double)nodes[node].total.value;
        if (ARRAY_PUSH(frames, (ChangedFrame){row, node, 0}) < 0)
            return -ENOMEM;
    }
    ARRAY_EACH(frame, frames)
        frame->depth = depths[frame->row] / fmax(weights[frame->row], 1);
    ARRAY_SORT(frames, deepest_first);
    return 0;
}

int comparison_find_causes(Comparison *comparison, bool with_lines)
{
    AUTO(free) double *unexplained = find_node_changes(comparison);
    AUTO(free) bool *is_own = find_application(comparison, with_lines);
    SCOPED(array_release) ChangedFrames frames = {0};
    if (!unexplained || !is_own || list_frames(comparison, is_own, &frames) < 0)
        return -ENOMEM;

    for (size_t first = 0, end = 0; first < frames.count; first = end) {
        const ComparedRow *row = &comparison->with_callees.items[frames.items[first].row];
        double rest = 0, size = change_size(&row->change);
        for (; end < frames.count && frames.items[end].row == frames.items[first].row; end++)
            rest += unexplained[frames.items[end].node];
        if (rest / size < LEAST_UNEXPLAINED_SHARE || fabs(rest) <= row->change.error)
            continue;
        if (ARRAY_PUSH(&comparison->causes, *row) < 0)
            return -ENOMEM;

        for (size_t i = first; i < end; i++) {
            double explained = unexplained[frames.items[i].node];
            for (uint32_t node = frames.items[i].node; node; node = comparison->tree.nodes.items[node].parent)
                unexplained[node] -= explained;
        }
    }
    ARRAY_SORT(&comparison->causes, compared_rows_by_rank);
    return 0;
}
