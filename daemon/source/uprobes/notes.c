#include "source/uprobes/notes.h"

#include "base/clock.h"

#define NOTE(notes, ...)                                                                                               \
    do {                                                                                                               \
        Error text_;                                                                                                   \
        error_format(&text_, 0, __VA_ARGS__);                                                                          \
        strings_push(notes, text_.message);                                                                            \
    } while (0)

void note_on_cost(const Plan *plan, UprobeCost cost, TrapCost traps, StringArray *notes)
{
    uint64_t all_ns =
        cost.spent_ns + (cost.hits - cost.stepped_hits) * traps.emulated_ns + cost.stepped_hits * traps.stepped_ns;
    if (cost.hits)
        NOTE(notes, "%zu probes were hit %llu times, which cost the programs %s %s, or %s a hit%s",
             plan->placements.count, cost.hits, traps.stepped_ns ? "about" : "more than",
             duration_format((int64_t)all_ns).text, duration_format((int64_t)(all_ns / cost.hits)).text,
             plan->has_family[FAMILY_SPANS] || plan->has_family[FAMILY_ROS]
                 ? "; a span is too long by about one hit, and by those within it"
                 : "");
    else
        NOTE(notes, "none of the %zu probes was hit, so they cost nothing", plan->placements.count);
}

static void note_on_functions(const Plan *plan, const UprobeTotals *totals, StringArray *notes)
{
    for (uint32_t i = 0; i < plan->subjects.count; i++) {
        Labels labels = plan_subject(plan, i);
        const char *name = labels_get(labels, LABEL_SPAN_NAME), *file = labels_get(labels, LABEL_SPAN_FILE);
        if (string_equal(labels_get(labels, LABEL_SPAN_KIND), SPAN_KIND_FUNCTION) && !totals->is_called[i])
            NOTE(notes, "%.200s was never called; it may be inlined, or the program uses another file than %.200s",
                 name, file);
        if (totals->has_jumped_away[i])
            NOTE(notes,
                 "%.200s ended some calls by jumping to a function in another file or behind a pointer; their "
                 "spans leave that one out",
                 name);
    }
}

void note_on_hits(const Plan *plan, const UprobeTotals *totals, StringArray *notes)
{
    note_on_functions(plan, totals, notes);
    if (plan->has_family[FAMILY_HEAP] && !totals->has_hit[HIT_ALLOCATE])
        strings_push(notes, "no allocation was seen; name the allocator's file with --probe FILE. Go and other "
                            "runtimes that manage their own memory call none");
    if (plan->has_family[FAMILY_HEAP] && (totals->pairing_losses[PAIRS_OF_BLOCKS] || totals->blackouts))
        strings_push(notes, "releases may have been missed, so live bytes can be too high; inuse_space has such "
                            "heaps under " MARKER_MAYBE_FREED);
    if (plan->has_family[FAMILY_ROS] && !totals->has_hit[HIT_CALLBACK_START])
        strings_push(notes, "no ROS 2 callback ran; only those of rclcpp are seen. If the nodes use another "
                            "libtracetools.so, name it with --probe FILE");
    else if (plan->has_family[FAMILY_ROS] && !totals->has_hit[HIT_DECLARATION])
        strings_push(notes, "callbacks have no names, since nodes tell those only as they start; start the "
                            "recording before them");
    if (totals->late_tasks || totals->blackouts)
        NOTE(notes,
             "%llu times a process ran for a moment without probes, as it entered the scope, ran a setuid program "
             "or outlived a very brief child; its calls of that moment are missing",
             totals->late_tasks + totals->blackouts);
}
