#include "query/query.h"

#include <inttypes.h>

#include "base/clock.h"
#include "model/sink.h"
#include "query/filter.h"
#include "query/merge.h"
#include "store/layout.h"

/* Less than this between two windows is the time that a restart or a request takes, and no gap. */
#define GAP_LEAST_NS (100 * NS_PER_MS)

static int set_groups(const Query *query, Profile *profile, Error *error)
{
    if (query->group_by_count > QUERY_MAX_GROUP_LABELS)
        return error_set(error, -EINVAL, "--by takes at most %d labels", QUERY_MAX_GROUP_LABELS);
    for (size_t i = 0; i < query->group_by_count; i++) {
        const char *name = query->group_by[i];
        if (!*name || name[label_name_length(name)])
            return error_set(error, -EINVAL, "--by: '%.80s' is not a label name; profctl list labels shows them", name);
        bool is_repeated = false;
        ARRAY_EACH(known, &profile->group_by)
            is_repeated |= string_equal(*known, name);
        if (!is_repeated && strings_push(&profile->group_by, name) < 0)
            return error_memory(error);
    }
    return 0;
}

static int compile_option(const char *flag, const char *text, Pattern **ret, Error *error)
{
    int r = *text ? pattern_compile(text, false, ret, error) : 0;
    return r < 0 ? error_set(error, r, "%s: %s", flag, error->message) : 0;
}

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const TimeRange *)left)->start_ns, ((const TimeRange *)right)->start_ns);
}

static int add_gap(Quality *quality, int64_t start_ns, int64_t end_ns)
{
    return end_ns - start_ns >= GAP_LEAST_NS ? ARRAY_PUSH(&quality->gaps, (TimeRange){start_ns, end_ns}) : 0;
}

/* Windows count whole, so the range is that of the windows read. A recording has no gaps: it lasted as long as it did.
 */
static int describe_time(Merge *merge, const Selection *selection, int64_t now_ns)
{
    Profile *profile = merge->profile;
    TimeRange asked = {selection->range.start_ns, MINIMUM(selection->range.end_ns, now_ns)};
    asked.end_ns = MAXIMUM(asked.start_ns, asked.end_ns);
    profile->range = merge->covered.count          ? merge->covered.items[0]
                     : selection->reads_recordings ? (TimeRange){0}
                                                   : asked;
    ARRAY_EACH(range, &merge->covered) {
        profile->range.start_ns = MINIMUM(profile->range.start_ns, range->start_ns);
        profile->range.end_ns = MAXIMUM(profile->range.end_ns, range->end_ns);
    }

    ARRAY_SORT(&merge->history, by_start);
    int64_t reached_ns =
        selection->reads_recordings && merge->history.count ? merge->history.items[0].start_ns : asked.start_ns;
    ARRAY_EACH(range, &merge->history) {
        if (add_gap(&profile->quality, reached_ns, range->start_ns) < 0)
            return -ENOMEM;
        reached_ns = MAXIMUM(reached_ns, range->end_ns);
    }
    return selection->reads_recordings ? 0 : add_gap(&profile->quality, reached_ns, asked.end_ns);
}

static int note_unknown_label(const Merge *merge, const char *name)
{
    uint32_t id;
    if (!merge->labels_seen.count || label_is_built_in(name) ||
        interner_find(&merge->labels_seen, name, strlen(name), &id))
        return 0;
    return quality_add_note(&merge->profile->quality, "no sample here has a label '%s'; profctl list labels shows them",
                            name);
}

static const char *why_empty(const Merge *merge, const Selection *selection, SealedStore *store, size_t unfiltered)
{
    if (unfiltered)
        return "no stack passes --focus and --ignore; they are matched against function names";
    if (merge->profile->quality.notes.count && !merge->covered.count)
        return "there are none in what could be read";
    if (merge->types_seen.count)
        return "no sample matches the selector; profctl list values LABEL shows what there is";
    if (merge->covered.count)
        return "nothing that profd watches used the CPU in this range";
    if (selects_recordings(&selection->selector))
        return "no recording matches in this range; profctl list recordings shows them";
    for (size_t i = 0; i < sealed_count(store) && !selection->reads_recordings; i++)
        if (string_after(path_base(sealed_path(store, i)), RECORDING_PREFIX))
            return "the history has nothing in this range; widen it with --since, or read a recording with "
                   "'{recording=\"NAME\"}'";
    return selection->range.start_ns ? "the store has nothing in this range; widen it with --since"
                                     : "the store has nothing";
}

static int add_hints(const Merge *merge, const Selection *selection, SealedStore *store, size_t unfiltered)
{
    Profile *profile = merge->profile;
    const char *reason = profile->samples.count ? NULL : why_empty(merge, selection, store, unfiltered);
    int r = 0;
    ARRAY_EACH(matcher, &selection->selector.matchers)
        r |= note_unknown_label(merge, matcher->label);
    ARRAY_EACH(name, &profile->group_by)
        r |= note_unknown_label(merge, *name);
    if (merge->is_widened)
        r |= quality_add_note(&profile->quality, "only hourly sums are left of this time, so the answer covers more "
                                                 "than was asked for; a larger max-size keeps the detail longer");
    if (profile->quality.skipped)
        r |= quality_add_note(&profile->quality,
                              "profd was over its CPU budget in this range, and skipped %" PRIu64
                              " samples at random; the others count for them",
                              profile->quality.skipped);
    if (reason)
        r |= quality_add_note(&profile->quality, "no samples: %s", reason);
    return r;
}

int query_run(const Query *query, SealedStore *store, Profile **ret, Error *error)
{
    SCOPED(selection_release) Selection selection = {0};
    AUTO(pattern_free) Pattern *focus = NULL;
    AUTO(pattern_free) Pattern *ignore = NULL;
    AUTO(profile_free) Profile *profile = profile_new();
    if (!profile)
        return error_memory(error);
    int r = selection_make(&query->selection, store, false, &selection, error);
    if (r < 0 || (r = set_groups(query, profile, error)) < 0 ||
        (r = compile_option("--focus", query->focus, &focus, error)) < 0 ||
        (r = compile_option("--ignore", query->ignore, &ignore, error)) < 0)
        return r;

    SCOPED(merge_release)
    Merge merge = {.profile = profile,
                   .selector = &selection.selector,
                   .type = selection.selector.type ?: profile_type_cpu.name,
                   .range = selection.range,
                   .detail = query->detail,
                   .keeps_all_labels = query->keeps_all_labels};
    if (profile_add_string(profile, merge.type, &profile->type) < 0 ||
        profile_add_string(profile, profile_type_cpu.unit, &profile->unit) < 0)
        return error_memory(error);
    r = selection_each_segment(&selection, store, merge_segment, &merge, &profile->quality, error);
    if (r < 0 || merge_finish(&merge) < 0)
        return r < 0 ? r : error_memory(error);

    uint32_t id;
    if (!string_equal(merge.type, profile_type_cpu.name) &&
        !interner_find(&merge.types_seen, merge.type, strlen(merge.type), &id))
        return error_set(
            error, -EINVAL,
            "there is no profile type '%.80s' (see profctl list types); to select a program, write '{comm=\"%.80s\"}'",
            merge.type, merge.type);

    size_t unfiltered = profile->samples.count;
    r = filter_profile(profile, focus, ignore, query->with_lines, error);
    if (r < 0)
        return r;
    if (profile_measure(profile) < 0 || describe_time(&merge, &selection, query->selection.now_ns) < 0 ||
        add_hints(&merge, &selection, store, unfiltered) < 0)
        return error_memory(error);
    *ret = TAKE(profile);
    return 0;
}
