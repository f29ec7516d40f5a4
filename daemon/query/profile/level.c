#include "query/profile/level.h"

#include "query/select/series_iterator.h"

void level_choice_release(LevelChoice *choice)
{
    interner_release(&choice->slices);
    array_release(&choice->windows);
    buffer_release(&choice->key);
}

/* What has been chosen for the window's slice; NULL without memory. */
static LevelWindow *chosen_for(LevelChoice *choice, const SelectedSegment *segment, const StoredWindow *window)
{
    TimeRange slice = choice->slicer ? choice->slicer->range_of(choice->slicer, window->range) : (TimeRange){0};
    uint32_t id;
    buffer_clear(&choice->key);
    buffer_append(&choice->key, &slice, sizeof slice);
    buffer_printf(&choice->key, "%s", selected_recording_of(segment, window));
    if (choice->key.failed || interner_add(&choice->slices, choice->key.bytes, choice->key.size, &id) < 0 ||
        ARRAY_EXTEND(&choice->windows, id + 1) < 0)
        return NULL;
    return &choice->windows.items[id];
}

/* A SeriesSelect, whose key is a LevelUse. */
static int select_series(void *context, StoredSeries *series, uint32_t *ret_key, Error *error)
{
    const LevelChoice *choice = context;
    *ret_key = string_equal(series->type, profile_type_resident.name) ? LEVEL_OF_LIVING : LEVEL_OF_ENDED;
    if (*ret_key == LEVEL_OF_ENDED && !string_equal(series->type, profile_type_resident_at_exit.name))
        return 0;
    return selector_matches(choice->selector, labels_in(&series->labels), NULL, error);
}

/* Series are numbered as they appear, so the highest of the ended is that of a process which was among the last. */
static int find_use(SeriesIterator *iterator, const StoredWindow *window, LevelWindow *found, Error *error)
{
    int r;
    series_iterator_start(iterator, window, RECORDS_OF_SAMPLES);
    while ((r = series_iterator_next(iterator, error)) > 0) {
        if (found->use != LEVEL_OF_LIVING)
            found->use = iterator->key;
        found->ended_series = MAXIMUM(found->ended_series, iterator->series_id);
    }
    return r;
}

int level_choose(void *context, const SelectedSegment *segment, Error *error)
{
    LevelChoice *choice = context;
    SCOPED(series_iterator_release) SeriesIterator iterator = series_iterator(segment->database, select_series, choice);
    iterator.sources = SOURCE_BIT(SOURCE_MEMORY);
    for (size_t i = segment->windows.count; i-- > 0;) {
        const StoredWindow *window = &segment->windows.items[i];
        LevelWindow *chosen = chosen_for(choice, segment, window);
        if (!chosen)
            return error_memory(error);
        if (!sources_have(window->sources, SOURCE_MEMORY) || chosen->range.end_ns >= window->range.end_ns)
            continue;
        LevelWindow found = {.range = window->range};
        int r = find_use(&iterator, window, &found, error);
        if (r < 0)
            return r;
        if (found.use != LEVEL_UNUSED && !segment->database->failure)
            *chosen = found;
    }
    return 0;
}

LevelWindow level_use_of(LevelChoice *choice, const SelectedSegment *segment, const StoredWindow *window)
{
    const LevelWindow *chosen = chosen_for(choice, segment, window);
    bool is_chosen =
        chosen && chosen->range.start_ns == window->range.start_ns && chosen->range.end_ns == window->range.end_ns;
    return is_chosen ? *chosen : (LevelWindow){.use = LEVEL_UNUSED};
}

LevelWindow level_last_window(const LevelChoice *choice)
{
    LevelWindow last = {0};
    ARRAY_EACH(window, &choice->windows)
        if (window->range.end_ns > last.range.end_ns)
            last = *window;
    return last;
}
