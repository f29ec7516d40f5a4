#include "model/window/window_summary.h"

/* How the entries of one type and label set count. */
typedef struct SeriesUse {
    const ProfileType *type;
    SummaryKey key;
    bool counts;
} SeriesUse;

static SeriesUse use_of(const Window *window, const WindowKey *key, Summary *summary)
{
    Labels labels = window_labels(window, key->labels);
    SeriesUse use = {key->type, .counts = true};
    if (key->type == &profile_type_thread_time)
        use.key = summary_key(summary, MEASURE_RUN, labels_get(labels, LABEL_SERVICE));
    else
        use.counts = summary_key_of_samples(summary, key->type->name, labels, &use.key);
    return use;
}

static void add_entries(const Window *window, Summary *summary)
{
    AUTO(free) SeriesUse *last_uses = calloc(window->label_sets.count + 1, sizeof *last_uses);
    if (!last_uses) {
        summary->failed = true;
        return;
    }
    ARRAY_EACH(entry, &window->entries) {
        const WindowKey *key = &entry->key;
        if (key->type == &profile_type_thread_time && !string_equal(window_root_of(window, key->stack), MARKER_RUNNING))
            continue;
        SeriesUse *use = &last_uses[key->labels];
        if (use->type != key->type)
            *use = use_of(window, key, summary);
        if (use->counts)
            summary_add(summary, use->key, entry->value);
    }
}

static void add_points(const Window *window, Summary *summary)
{
    ARRAY_EACH(item, &window->points) {
        const Interner *counters = &window->counters;
        Counter counter =
            counter_unpack(interner_key(counters, item->counter), interner_key_size(counters, item->counter));
        SummaryKey key;
        if (summary_key_of_counter(summary, counter.name, counter.labels, &key))
            summary_add_point(summary, key, item->point);
    }
}

void window_summarise(const Window *window, Summary *summary)
{
    add_entries(window, summary);
    add_points(window, summary);
    ARRAY_EACH(row, &window->processes.rows)
        summary_add_process(summary, window_labels(window, row->key), row);
}
