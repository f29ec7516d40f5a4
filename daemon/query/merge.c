#include "query/merge.h"

#define NOT_SELECTED UINT32_MAX

typedef struct Sum {
    uint64_t value, samples;
} Sum;

/* One segment's sums. The first label set, often the only one, has an array by stack; the others share a table. */
typedef struct Sums {
    Merge *merge;
    Database *database;
    IdArray labels_of; /* for each series: its label set in the profile + 1, NOT_SELECTED, or 0 until it is met */
    StoredSeries series;
    Buffer kept_labels;
    StackCopier stacks;
    uint32_t dense_labels;
    ARRAY(Sum) dense;
    Interner sparse_ids;
    ARRAY(ProfileSample) sparse;
    Quality losses;
} Sums;

static void sums_release(Sums *sums)
{
    array_release(&sums->labels_of);
    buffer_release(&sums->series.labels);
    buffer_release(&sums->kept_labels);
    stack_copier_release(&sums->stacks);
    array_release(&sums->dense);
    interner_release(&sums->sparse_ids);
    array_release(&sums->sparse);
    quality_release(&sums->losses);
}

void merge_release(Merge *merge)
{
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

static int add_sparse(Sums *sums, uint32_t labels, const ChunkEntry *entry)
{
    uint32_t key[] = {labels, entry->stack}, id;
    int r = interner_add(&sums->sparse_ids, key, sizeof key, &id);
    if (r != 0)
        return r < 0 ? r
                     : ARRAY_PUSH(&sums->sparse, (ProfileSample){entry->stack, labels, entry->value, entry->samples});
    sums->sparse.items[id].value += entry->value;
    sums->sparse.items[id].samples += entry->samples;
    return 0;
}

static int add_chunk(Sums *sums, const StoredChunk *chunk, uint32_t labels)
{
    if (!sums->stacks.database) {
        stack_copier_load(&sums->stacks, sums->database, sums->merge->profile);
        sums->dense_labels = labels;
        if (ARRAY_EXTEND(&sums->dense, sums->stacks.nodes.count) < 0)
            return -ENOMEM;
    }

    ChunkReader reader = chunk_reader(chunk->entries);
    Sum total = {0};
    for (ChunkEntry entry; chunk_next(&reader, &entry) && entry.stack < sums->dense.count;) {
        total.value += entry.value;
        total.samples += entry.samples;
        if (labels == sums->dense_labels) {
            sums->dense.items[entry.stack].value += entry.value;
            sums->dense.items[entry.stack].samples += entry.samples;
        } else if (add_sparse(sums, labels, &entry) < 0)
            return -ENOMEM;
    }
    if (reader.bytes.failed || total.value != chunk->total || total.samples != chunk->samples)
        database_damaged(sums->database);
    return 0;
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
        uint32_t labels = sums->labels_of.items[chunk.series];
        if (labels != NOT_SELECTED && add_chunk(sums, &chunk, labels - 1) < 0)
            return error_memory(error);
    }
    return 0;
}

/* All the stacks are copied before any sample is added, so that a damaged segment adds none. */
static int commit_samples(Sums *sums)
{
    for (int pass = 0; pass < 2 && !sums->database->failure; pass++)
        for (size_t i = 0; i < sums->dense.count + sums->sparse.count && !sums->database->failure; i++) {
            ProfileSample sample = i < sums->dense.count
                                       ? (ProfileSample){(uint32_t)i, sums->dense_labels, sums->dense.items[i].value,
                                                         sums->dense.items[i].samples}
                                       : sums->sparse.items[i - sums->dense.count];
            if (!sample.samples)
                continue;
            sample.stack = stack_copier_copy(&sums->stacks, sample.stack);
            if (pass == 1 && profile_add_sample(sums->merge->profile, sample) < 0)
                return -ENOMEM;
        }
    return 0;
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
    Sums sums = {.merge = context, .database = segment->database, .sparse_ids = INTERNER_OF(uint32_t[2])};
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
