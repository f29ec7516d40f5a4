#include "import/import.h"

#include "base/clock.h"
#include "base/io.h"
#include "model/dump.h"
#include "model/window_queue.h"

static const Importer *const importers[] = {&importer_perf};

#define HEAD_BYTES (4 * KIB)
#define WINDOW_NS ((uint64_t)NS_PER_S)
#define MAX_FILES_NAMED 3

static void import_release(Import *import)
{
    window_free(import->window);
    input_release(&import->input);
    code_files_release(&import->files);
    buffer_release(&import->output);
    strings_release(&import->notes);
}

static void flush(Import *import)
{
    Buffer *output = &import->output;
    import->failure = import->failure
                          ?: output->failed ? -ENOMEM
                                            : io_write_all(import->output_fd, output->bytes, output->size);
    import->written += output->size;
    buffer_clear(output);
}

static void mark_frames(const Window *window)
{
    ARRAY_EACH(held, &window->files)
        CONTAINER_OF(held->file, ImportedFile, file)->is_used = true;
    for (uint32_t id = 0; id < window->stacks.count; id++) {
        const WindowFrame *frames = interner_key(&window->stacks, id);
        for (size_t i = 0; i < interner_key_size(&window->stacks, id) / sizeof *frames; i++)
            imported_file_mark(CONTAINER_OF(window->files.items[frames[i].file].file, ImportedFile, file),
                               frames[i].offset);
    }
}

static void close_window(Import *import, uint64_t end_ns)
{
    AUTO(window_free) Window *window = TAKE(import->window);
    window->end_ns = (int64_t)end_ns;
    window->period_ns = import->period_ns;
    window->sources = import->sources;
    memcpy(window->lost, import->lost, sizeof window->lost);
    memset(import->lost, 0, sizeof import->lost);
    mark_frames(window);
    dump_append_window(&import->output, window);
    flush(import);
}

static void open_window(Import *import, uint64_t start_ns)
{
    if ((import->window = window_new()))
        import->window->serial = start_ns;
    else
        import->failure = -ENOMEM;
}

/* Windows leave no gaps: a time without samples is one long window. A sample that comes late joins the present one. */
static Window *window_at(Import *import, const Sample *sample)
{
    uint64_t time_ns = MAXIMUM(sample->time_ns, import->latest_ns);
    if (!import->window && !import->failure)
        open_window(import, time_ns - (sample->type == &profile_type_cpu
                                           ? MINIMUM(MINIMUM(sample->value, time_ns), WINDOW_NS / 2)
                                           : 0));
    if (import->window && window_memory(import->window) >= WINDOW_MAX_BYTES) {
        time_ns = MAXIMUM(time_ns, import->latest_ns + 1);
        close_window(import, import->latest_ns + 1);
        open_window(import, import->latest_ns + 1);
    }
    for (uint64_t passed; import->window && (passed = (time_ns - import->window->serial) / WINDOW_NS);) {
        uint64_t end_ns = import->window->serial + (import->window->entries.count ? 1 : passed) * WINDOW_NS;
        close_window(import, end_ns);
        open_window(import, end_ns);
    }
    import->latest_ns = time_ns;
    return import->window;
}

void import_add(Import *import, const Sample *sample)
{
    Window *window = window_at(import, sample);
    import->samples++;
    import->failure = import->failure ?: window_add(window, sample);
}

void import_add_event(Import *import, const Sample *sample, ThreadEvent event)
{
    Window *window = window_at(import, sample);
    import->failure = import->failure ?: window_add_event(window, sample, event);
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

static void write_files(Import *import)
{
    SCOPED(buffer_release) Buffer missing = {0};
    size_t count = 0;
    ARRAY_EACH(place, &import->files.all) {
        ImportedFile *file = *place;
        if (!file->is_used)
            continue;
        code_files_name(&import->files, file, NAMES_LINES);
        dump_append_file(&import->output, &file->file, &file->index);
        flush(import);
        if (file->is_binary && !file->elf && count++ < MAX_FILES_NAMED)
            buffer_printf(&missing, "%s%.150s", missing.size ? ", " : "", file->file.path);
        buffer_release(&file->index);
        names_unref(TAKE(file->file.names));
        elf_file_free(TAKE(file->elf));
    }
    if (count > MAX_FILES_NAMED)
        buffer_printf(&missing, " and %zu more", count - MAX_FILES_NAMED);
    if (count)
        import_note(import,
                    "there are no names for %s, since no " ARCH_NAME " file here is known to be the one that ran; name "
                    "copies with --elf",
                    buffer_text(&missing));
}

static int choose(const char *format, Import *import, const Importer **ret, Error *error)
{
    SCOPED(buffer_release) Buffer names = {0};
    Cursor head = input_peek(&import->input, HEAD_BYTES);
    for (size_t i = 0; i < COUNT_OF(importers); i++) {
        *ret = importers[i];
        if (*format ? string_equal(format, (*ret)->name) : (*ret)->recognises(head))
            return 0;
        buffer_printf(&names, "%s%s", i ? ", " : "", (*ret)->name);
    }
    if (*format)
        return error_set(error, -EINVAL,
                         "--from: there is no format '%.80s'; choose %s for a file, and ctf or babeltrace for a folder",
                         format, buffer_text(&names));
    if (import->input.failure)
        return error_set(error, import->input.failure == -EINVAL ? -EIO : import->input.failure, "%m");
    if (!cursor_has_more(&head))
        return error_set(error, -EBADMSG, "it is empty");
    return error_set(error, -EBADMSG,
                     "its first bytes are not those of any format that profd reads (%s); unpack it if it is compressed",
                     buffer_text(&names));
}

int import_run(const char *format, int input_fd, const FileSupplier *supplier, int output_fd, Error *error)
{
    SCOPED(import_release) Import import = {.input.fd = input_fd, .files.supplier = supplier, .output_fd = output_fd};
    const Importer *importer;
    int r = choose(format, &import, &importer, error);
    import.files.recorded_ns = input_modified_ns(&import.input);
    if (r < 0 || (r = importer->read(&import, error)) < 0)
        return r;
    if (import.input.failure)
        return error_set(error, -EIO, "it cannot be read past byte %llu: %s",
                         (unsigned long long)input_offset(&import.input), strerror(-import.input.failure));
    if (!import.samples && !import.failure)
        return error_set(error, -ENODATA, "it has no samples%s%s", import.notes.count ? ": " : "",
                         import.notes.count ? import.notes.items[0] : "");

    uint64_t files_at = import.written;
    write_files(&import);
    if (!import.has_wall_clock)
        import.wall_offset_ns = (int64_t)((uint64_t)input_modified_ns(&import.input) - import.latest_ns);
    dump_append_end(&import.output, &import.notes, files_at, import.wall_offset_ns);
    flush(&import);
    if (import.failure == -ENOMEM || import.failure == -EFBIG)
        return error_set(error, import.failure,
                         "it has too many different stacks or names; import a shorter recording");
    return import.failure ? error_set(error, -EIO, "the result cannot be written: %s", strerror(-import.failure)) : 0;
}
