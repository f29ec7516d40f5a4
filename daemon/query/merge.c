#include "query/merge.h"

#include "store/copier.h"
#include "store/stack_tree.h"

#define NOT_SELECTED UINT32_MAX

/* Chunks are held back up to this size and then summed series by series, since one series' stacks fit into the cache.
 */
#define HELD_MOST_BYTES (4 * MIB)

typedef struct HeldChunk {
    StoredChunk chunk; /* whose entries are at these places in the held bytes */
    size_t start, size;
} HeldChunk;

/* One segment's sums, by its own stacks. */
typedef struct Sums {
    Merge *merge;
    Database *database;
    IdArray labels_of; /* for each series: its label set in the profile + 1, NOT_SELECTED, or 0 until it is met */
    StoredSeries series;
    Buffer kept_labels;
    uint32_t stack_count;
    ARRAY(HeldChunk) held;
    Buffer held_bytes;
    TallyItems items; /* read, and not yet summed */
    bool is_summing;
    Quality losses;
} Sums;

static void sums_release(Sums *sums)
{
    array_release(&sums->labels_of);
    buffer_release(&sums->series.labels);
    buffer_release(&sums->kept_labels);
    array_release(&sums->held);
    buffer_release(&sums->held_bytes);
    array_release(&sums->items);
    quality_release(&sums->losses);
}

void merge_release(Merge *merge)
{
    tally_release(&merge->in_segment);
    tally_release(&merge->in_profile);
    array_release(&merge->covered);
    array_release(&merge->history);
    interner_release(&merge->labels_seen);
    interner_release(&merge->types_seen);
}

static int meet_series(Sums *sums, uint32_t id, Error *error)
{
    Merge *merge = sums->merge;
    Profile *profile = merge->profile;
    reader_series(sums->database, id, &sums->series);
    Labels labels = labels_in(&sums->series.labels);
    uint32_t index;
    sums->labels_of.items[id] = NOT_SELECTED;
    if (sums->database->failure)
        return 0;

    if (interner_add_string(&merge->types_seen, sums->series.type, &index) < 0)
        return error_memory(error);
    LABELS_EACH(name, labels)
        if (interner_add_string(&merge->labels_seen, name, &index) < 0)
            return error_memory(error);
    int r = string_equal(sums->series.type, merge->type) ? selector_matches(merge->selector, labels, NULL, error) : 0;
    if (r <= 0)
        return r;

    buffer_clear(&sums->kept_labels);
    ARRAY_EACH(name, &profile->group_by)
        labels_add(&sums->kept_labels, *name, labels_get(labels, *name));
    if (!merge->keeps_all_labels)
        labels = labels_in(&sums->kept_labels);
    if (sums->kept_labels.failed || interner_add(&profile->label_sets, labels.bytes, labels.size, &index) < 0 ||
        profile_add_string(profile, sums->series.unit, &profile->unit) < 0)
        return error_memory(error);
    sums->labels_of.items[id] = index + 1;
    return 0;
}

/* A short range has far fewer entries than its segment has stacks, and then a table of all those would only cost. */
static int sum_if_many(Sums *sums)
{
    Tally *tally = &sums->merge->in_segment;
    sums->is_summing |= sums->items.count > sums->stack_count / 4;
    if (!sums->is_summing)
        return 0;
    int r = tally_reserve(tally, sums->stack_count) ?: tally_add_all(tally, &sums->items);
    sums->items.count = 0;
    return r;
}

static int by_series(const void *left, const void *right)
{
    return COMPARE(((const HeldChunk *)left)->chunk.series, ((const HeldChunk *)right)->chunk.series);
}

static int sum_held(Sums *sums)
{
    ARRAY_SORT(&sums->held, by_series);
    ARRAY_EACH(held, &sums->held) {
        held->chunk.entries = cursor_over(buffer_text(&sums->held_bytes) + held->start, held->size);
        reader_entries(sums->database, &held->chunk, sums->stack_count, sums->labels_of.items[held->chunk.series] - 1,
                       &sums->items);
        if (sum_if_many(sums) < 0)
            return -ENOMEM;
    }
    sums->held.count = 0;
    buffer_clear(&sums->held_bytes);
    return 0;
}

static int hold(Sums *sums, const StoredChunk *chunk)
{
    HeldChunk held = {*chunk, sums->held_bytes.size, (size_t)(chunk->entries.end - chunk->entries.at)};
    buffer_append(&sums->held_bytes, chunk->entries.at, held.size);
    if (sums->held_bytes.failed || ARRAY_PUSH(&sums->held, held) < 0)
        return -ENOMEM;
    return sums->held_bytes.size + sums->held.count * sizeof held < HELD_MOST_BYTES ? 0 : sum_held(sums);
}

static int add_window(Sums *sums, const StoredWindow *window, Error *error)
{
    reader_losses(sums->database, window, &sums->losses);
    sqlite3_stmt *chunks = reader_chunks(sums->database, window);
    for (StoredChunk chunk; reader_next_chunk(sums->database, chunks, &chunk);) {
        if (chunk.series >= sums->labels_of.count) {
            database_damaged(sums->database);
            break;
        }
        int r = sums->labels_of.items[chunk.series] ? 0 : meet_series(sums, chunk.series, error);
        if (r < 0)
            return r;
        if (sums->labels_of.items[chunk.series] != NOT_SELECTED && hold(sums, &chunk) < 0)
            return error_memory(error);
    }
    return 0;
}

/* All the stacks are copied before any sample is added, so that a damaged segment adds none. */
static int commit_samples(Sums *sums)
{
    Merge *merge = sums->merge;
    if (sum_held(sums) < 0 || (sums->is_summing && tally_take(&merge->in_segment, &sums->items) < 0))
        return -ENOMEM;
    copier_copy(sums->database, &sums->items, merge->detail, merge->profile);
    if (sums->database->failure)
        return 0;
    return tally_reserve(&merge->in_profile, merge->profile->stacks.nodes.count)
               ?: tally_add_all(&merge->in_profile, &sums->items);
}

static int commit_windows(Sums *sums, const SelectedSegment *segment)
{
    Merge *merge = sums->merge;
    Quality *quality = &merge->profile->quality;
    ARRAY_EACH(lost, &sums->losses.lost)
        if (quality_add_lost(quality, lost->reason, lost->samples) < 0)
            return -ENOMEM;
    ARRAY_EACH(window, &segment->windows) {
        merge->profile->period_ns = window->period_ns;
        quality->skipped += window->skipped;
        merge->is_widened |= window->is_thinned && (window->range.start_ns < merge->range.start_ns ||
                                                    window->range.end_ns > merge->range.end_ns);
        if (ARRAY_PUSH(&merge->covered, window->range) < 0 ||
            (!window->recording && ARRAY_PUSH(&merge->history, window->range) < 0))
            return -ENOMEM;
    }
    ARRAY_EACH(recording, &segment->recordings)
        if (!recording->is_finished &&
            quality_add_note(quality, "the recording %s is still running, or was cut short", recording->name) < 0)
            return -ENOMEM;
    return 0;
}

int merge_segment(void *context, const SelectedSegment *segment, Error *error)
{
    SCOPED(sums_release)
    Sums sums = {.merge = context, .database = segment->database, .stack_count = stack_tree_count(segment->database)};
    if (ARRAY_EXTEND(&sums.labels_of, reader_series_count(segment->database)) < 0)
        return error_memory(error);
    ARRAY_EACH(window, &segment->windows) {
        int r = add_window(&sums, window, error);
        if (r < 0)
            return r;
    }
    if (commit_samples(&sums) < 0 || (!segment->database->failure && commit_windows(&sums, segment) < 0))
        return error_memory(error);
    return 0;
}

int merge_finish(Merge *merge)
{
    tally_release(&merge->in_segment);
    int r = tally_take(&merge->in_profile, &merge->profile->samples);
    tally_release(&merge->in_profile);
    return r;
}
