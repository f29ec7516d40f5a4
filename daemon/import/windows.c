/* Cuts an import's items into windows, and writes each out as it ends. */
#include "base/clock.h"
#include "base/disk.h"
#include "base/hash.h"
#include "import/import.h"
#include "model/window/dump.h"
#include "model/window/window_queue.h"

#define WINDOW_NS ((uint64_t)NS_PER_S)

/* Values with a common divisor from this on are weights, such as nanoseconds. No profile has more samples than that. */
#define LEAST_WEIGHT 1000
#define MOST_SAMPLES 100000000

void import_flush(Import *import)
{
    Buffer *output = &import->output;
    if (!import->failure && output->failed)
        import->failure = -ENOMEM;
    if (!import->failure)
        import->failure = disk_write_all(import->output_fd, output->bytes, output->size);
    import->written += output->size;
    buffer_clear(output);
}

static void mark_frames(const Window *window)
{
    bool has_binaries = false;
    ARRAY_EACH(held, &window->files) {
        ImportedFile *file = CONTAINER_OF(held->file, ImportedFile, file);
        file->is_used = true;
        has_binaries |= file->is_binary;
    }
    for (uint32_t id = 0; has_binaries && id < window->stacks.count; id++) {
        const WindowFrame *frames = interner_key(&window->stacks, id);
        for (size_t i = 0; i < interner_key_size(&window->stacks, id) / sizeof *frames; i++)
            imported_file_mark(CONTAINER_OF(window->files.items[frames[i].file].file, ImportedFile, file),
                               frames[i].offset);
    }
}

/* By their hashes, which takes a few bytes for each. */
static int count_stacks(Import *import, const Window *window)
{
    for (uint32_t id = 0; id < window->stacks.count; id++) {
        const WindowFrame *frames = interner_key(&window->stacks, id);
        uint64_t hash = 0;
        for (size_t i = 0; i < interner_key_size(&window->stacks, id) / sizeof *frames; i++)
            hash = hash_keyed_word(hash + window->files.items[frames[i].file].file->id.hash + frames[i].offset);
        if (interner_add(&import->stack_hashes, &hash, sizeof hash, &(uint32_t){0}) < 0)
            return -ENOMEM;
    }
    if (import->stack_hashes.count > IMPORT_MAX_STACKS)
        return -EMLINK;
    return 0;
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b)
        a = EXCHANGE(b, a % b);
    return a;
}

/* Too many samples would make a diff take noise for change, so in doubt each record stays one. */
static void guess_samples(Window *window, const ImportedType *imported)
{
    const ProfileType *type = &imported->type;
    uint64_t weight = 0, total = 0;
    ARRAY_EACH(entry, &window->entries)
        if (entry->key.type == type) {
            weight = common_divisor(entry->value, weight);
            total += entry->value;
        }
    if (!weight)
        return;
    if (weight < LEAST_WEIGHT && string_equal(type->unit, "count"))
        weight = 1;
    else if (weight < LEAST_WEIGHT * (imported->resolution ?: 1) || string_equal(type->unit, "bytes"))
        return;
    ARRAY_EACH(entry, &window->entries)
        if (entry->key.type == type && total / weight <= MOST_SAMPLES)
            entry->samples = entry->value / weight ?: 1;
}

static void close_window(Import *import, uint64_t end_ns)
{
    AUTO(window_free) Window *window = TAKE(import->window);
    window->end_ns = (int64_t)end_ns;
    window->period_ns = import->period_ns;
    window->sources |= import->sources;
    window->flags |= import->window_flags;
    memcpy(window->lost, import->lost, sizeof window->lost);
    memset(import->lost, 0, sizeof import->lost);
    ARRAY_EACH(type, &import->types)
        if ((*type)->guesses_samples)
            guess_samples(window, *type);
    if (!import->failure)
        import->failure = count_stacks(import, window);
    mark_frames(window);
    dump_append_window(&import->output, window);
    import_flush(import);
}

static void open_window(Import *import, uint64_t start_ns, WindowFlags flags)
{
    import->window = window_new();
    if (!import->window) {
        import->failure = -ENOMEM;
        return;
    }
    import->window->serial = start_ns;
    import->window->sources = 0;
    import->window->flags = flags;
    import->window->keeps_all_labels = true;
}

static bool is_full(const Import *import)
{
    return import->window && window_memory(import->window) >= WINDOW_MAX_BYTES;
}

static Window *covering_window(Import *import)
{
    if (is_full(import)) {
        uint64_t start_ns = import->window->serial;
        close_window(import, start_ns + import->covered_ns);
        open_window(import, start_ns, WINDOW_CONTINUED);
    }
    return import->window;
}

/* Windows leave no gaps: a time without items is one long window. An item that comes late joins the present one. */
static Window *window_at(Import *import, uint64_t time_ns)
{
    if (import->covered_ns)
        return covering_window(import);
    time_ns = MAXIMUM(time_ns, import->latest_ns);
    import_begin(import, time_ns);
    if (is_full(import)) {
        time_ns = MAXIMUM(time_ns, import->latest_ns + 1);
        close_window(import, import->latest_ns + 1);
        open_window(import, import->latest_ns + 1, 0);
    }
    for (uint64_t passed; import->window && (passed = (time_ns - import->window->serial) / WINDOW_NS);) {
        uint64_t end_ns = import->window->serial + (import->window->label_sets.count ? 1 : passed) * WINDOW_NS;
        close_window(import, end_ns);
        open_window(import, end_ns, 0);
    }
    import->latest_ns = time_ns;
    return import->window;
}

void import_begin(Import *import, uint64_t time_ns)
{
    if (!import->window && !import->failure)
        open_window(import, import->latest_ns = time_ns, 0);
}

void import_cover(Import *import, uint64_t start_ns, uint64_t duration_ns)
{
    import_finish_windows(import);
    import_begin(import, start_ns);
    import->covered_ns = duration_ns;
    import->latest_ns = start_ns + duration_ns - 1;
}

/* With a length of one second, a value for each second is that of the whole. */
void import_cover_unknown(Import *import)
{
    import->window_flags |= WINDOW_UNTIMED;
    import_cover(import, import->latest_ns + !!import->covered_ns, NS_PER_S);
}

void import_add(Import *import, const Sample *sample)
{
    if (sample->type->source == SOURCE_CPU)
        import_begin(import, sample->time_ns - MINIMUM(MINIMUM(sample->value, sample->time_ns), WINDOW_NS / 2));
    Window *window = window_at(import, sample->time_ns);
    import->items++;
    if (!import->failure)
        import->failure = window_add(window, sample);
}

void import_add_event(Import *import, const Sample *sample, ThreadEvent event)
{
    Window *window = window_at(import, sample->time_ns);
    if (!import->failure)
        import->failure = window_add_event(window, sample, event);
}

void import_add_span(Import *import, Track *track, const Span *span)
{
    Window *window = window_at(import, (uint64_t)span->end_ns);
    import->items++;
    if (import->failure)
        return;
    int r = window_add_span(window, track, span);
    if (r == -E2BIG)
        import_lose(import, track->type->source, LOSS_PAST_LIMIT, 1);
    else
        import->failure = r;
}

void import_add_point(Import *import, const Counter *counter, Point point)
{
    Window *window = window_at(import, (uint64_t)point.start_ns);
    import->items++;
    if (!import->failure)
        import->failure = window_add_points(window, counter, &point, 1);
}

void import_lose(Import *import, SourceId source, Loss loss, uint64_t samples)
{
    import->lost[source][loss] += samples;
}

void import_finish_windows(Import *import)
{
    if (import->window)
        close_window(import, import->latest_ns + 1);
}
