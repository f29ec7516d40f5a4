#include "query/reports/mean_waits.h"

#include "base/text.h"

void thread_waits_release(ThreadWaits *threads)
{
    interner_release(&threads->label_sets);
    array_release(&threads->all);
}

const char *thread_state_of(const Profile *profile, const TallyItem *sample)
{
    if (!sample->stack)
        return MARKER_RUNNING;
    const ProfileLocation *location = profile_location(profile, profile_node(profile, sample->stack)->step);
    return profile_string(profile, profile_file(profile, location->file)->path);
}

/* It lasts until the next call. */
static ThreadWait *thread_for(ThreadWaits *threads, Labels labels, Buffer *key)
{
    buffer_clear(key);
    LABELS_EACH(name, labels)
        if (!label_is_of_wakeups(name))
            labels_add(key, name, label_value(name));
    uint32_t id;
    if (key->failed || interner_add(&threads->label_sets, buffer_text(key), key->size, &id) < 0 ||
        ARRAY_EXTEND(&threads->all, id + 1) < 0)
        return NULL;
    return &threads->all.items[id];
}

int thread_waits_sum(ThreadWaits *threads, const Profile *wakeups, const Profile *times)
{
    SCOPED(buffer_release) Buffer key = {0};
    ARRAY_EACH(sample, &wakeups->samples) {
        ThreadWait *thread = thread_for(threads, profile_labels(wakeups, sample->labels), &key);
        if (!thread)
            return -ENOMEM;
        thread->wakeups += sample->value;
    }
    ARRAY_EACH(sample, &times->samples) {
        ThreadWait *thread = thread_for(threads, profile_labels(times, sample->labels), &key);
        if (!thread)
            return -ENOMEM;
        const char *state = thread_state_of(times, sample);
        thread->blocked_ns += string_equal(state, MARKER_BLOCKED) ? sample->value : 0;
        thread->runnable_ns += string_equal(state, MARKER_RUNNABLE) ? sample->value : 0;
    }
    return 0;
}

Labels thread_waits_labels(const ThreadWaits *threads, uint32_t id)
{
    return (Labels){interner_key(&threads->label_sets, id), interner_key_size(&threads->label_sets, id)};
}

static int by_group_and_mean(const void *left, const void *right)
{
    const ThreadWait *a = left, *b = right;
    return COMPARE(a->group, b->group)
               ?: COMPARE(share_of(a->blocked_ns, a->wakeups), share_of(b->blocked_ns, b->wakeups));
}

void thread_waits_keep_typical(ThreadWaits *threads)
{
    ARRAY_SORT(&threads->all, by_group_and_mean);
    ThreadWait *all = threads->all.items;
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < threads->all.count; first = end) {
        uint64_t wakeups = 0;
        for (; end < threads->all.count && all[end].group == all[first].group; end++)
            wakeups += all[end].wakeups;
        if (!wakeups)
            continue;
        size_t typical = first;
        for (uint64_t before = (wakeups - 1) / 2; before >= all[typical].wakeups; typical++)
            before -= all[typical].wakeups;
        all[kept++] = all[typical];
    }
    threads->all.count = kept;
}
