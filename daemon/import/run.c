#include "import/run.h"

#include <inttypes.h>

#include "base/encoding.h"
#include "import/filters.h"
#include "import/formats.h"
#include "model/window/dump.h"

#define MAX_FILES_NAMED 3

static void import_free(Import *import)
{
    window_free(import->window);
    input_release(&import->input);
    lines_release(&import->lines);
    code_files_release(&import->files);
    buffer_release(&import->labels);
    buffer_release(&import->output);
    strings_release(&import->notes);
    ARRAY_EACH(type, &import->types)
        free(*type);
    array_release(&import->types);
    interner_release(&import->stack_hashes);
    interner_release(&import->frame_keys);
    array_release(&import->frames);
    buffer_release(&import->key);
    free(import);
}
DEFINE_AUTO(Import, import_free);

static void write_files(Import *import)
{
    SCOPED(buffer_release) Buffer missing = {0};
    size_t count = 0;
    ARRAY_EACH(place, &import->files.all) {
        ImportedFile *file = *place;
        if (!file->is_used)
            continue;
        code_files_name(&import->files, file, NAMES_LINES);
        import->output.failed |= file->index.failed;
        dump_append_file(&import->output, &file->file, &file->index);
        import_flush(import);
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

static int run_importer(const char *format, Import *import, Error *error)
{
    int r = filters_unwrap(&import->input, error);
    if (r < 0)
        return r;
    const Importer *importer;
    r = formats_choose(format, &import->input, &importer, error);
    if (r < 0)
        return r;
    import->files.recorded_ns = input_modified_ns(&import->input);
    return importer->read(import, error);
}

/* A failure to read comes first, since it explains what an importer made of the rest. */
static int read_file(const char *format, Import *import, Error *error)
{
    int r = run_importer(format, import, error);
    if (import->lines.is_too_long)
        r = error_set(error, -EBADMSG, "line %" PRIu64 " is longer than %" PRIu64 " MiB", import->lines.number + 1,
                      LINES_MAX_BYTES / MIB);
    if (r == -EBADMSG && input_is_cut_off(&import->input))
        error_format(error, 0, "%s; its compressed stream is cut off", error->message);
    if (r == -EINVAL)
        return r;
    int read_result = input_check(&import->input, error);
    return read_result < 0 ? read_result : r;
}

static void add_notes(Import *import)
{
    if (input_is_cut_off(&import->input))
        import_note(import, "its compressed stream is cut off; only what was whole before that is imported");
    if (import->skipped_lines == 1)
        import_note(import, "line %" PRIu64 " is not of this format, and is left out", import->first_skipped_line);
    else if (import->skipped_lines)
        import_note(import, "%" PRIu64 " lines are not of this format, and are left out; the first is line %" PRIu64,
                    import->skipped_lines, import->first_skipped_line);

    SCOPED(buffer_release) Buffer names = {0};
    size_t count = 0;
    ARRAY_EACH(type, &import->types)
        if ((*type)->total && !string_ends_with((*type)->name, TYPE_EDGES_SUFFIX))
            buffer_printf(&names, "%s%s", count++ ? ", " : "", (*type)->name);
    if (count > 1)
        import_note(import, "its types are %s", buffer_text(&names));
}

static int explain(int failure, Error *error)
{
    if (failure == -ENOMEM || failure == -EFBIG)
        return error_set(error, failure, "it has too many different stacks or names; import a shorter recording");
    /* Not as -ENOSPC, for which a worker is run again: a pipe cannot be read twice. */
    if (failure == -ENOSPC)
        return error_set(error, -EIO, "its result waits in /var/tmp, whose disk is nearly full; free some space");
    if (failure == -EMLINK)
        return error_set(error, -EBADMSG, "it has more than %d different stacks; import a shorter recording",
                         IMPORT_MAX_STACKS);
    if (failure == -EOVERFLOW)
        return error_set(error, -EBADMSG, "its values add up to 2^63 or more");
    if (failure == -E2BIG)
        return error_set(error, -EBADMSG, "it has more than %d types", IMPORT_MAX_TYPES);
    return failure ? error_set(error, -EIO, "the result cannot be written: %s", strerror(-failure)) : 0;
}

int import_run(const char *format, int input_fd, const CodeFileOpener *opener, int output_fd, Error *error)
{
    int r = encoding_load(error);
    if (r < 0)
        return r;
    AUTO(import_free) Import *import = calloc(1, sizeof *import);
    if (!import)
        return error_memory(error);
    import->input.fd = input_fd;
    import->lines.input = &import->input;
    import->files.opener = opener;
    import->output_fd = output_fd;
    import->stack_hashes = INTERNER_OF(uint64_t);
    r = read_file(format, import, error);
    if (r < 0)
        return r;
    import_finish_windows(import);
    if (import->failure)
        return explain(import->failure, error);
    add_notes(import);
    if (!import->items)
        return error_set(error, -ENODATA, "it has no samples%s%s", import->notes.count ? ": " : "",
                         import->notes.count ? import->notes.items[0] : "");

    uint64_t files_at = import->written;
    write_files(import);
    if (!import->has_wall_clock)
        import->wall_offset_ns = (int64_t)((uint64_t)input_modified_ns(&import->input) - import->latest_ns);
    dump_append_end(&import->output, &import->notes, files_at, import->wall_offset_ns);
    import_flush(import);
    return explain(import->failure, error);
}
