#include "import/perf/kernel.h"

#include <inttypes.h>
#include <stdio.h>

#include "binary/names_writer.h"

#define CORE "[kernel.kallsyms]"

void perf_kernel_release(PerfKernel *kernel)
{
    address_space_unref(kernel->modules);
    buffer_release(&kernel->symbols);
    buffer_release(&kernel->module_list);
}

int perf_kernel_map(PerfKernel *kernel, const MapEvent *map, const char *path, const char *build_id)
{
    const char *anchor = string_after(path, CORE);
    path = anchor ? CORE : path;
    uint32_t number;
    ImportedFile *file = code_files_add(&kernel->import->files, FILE_KERNEL, path,
                                        *build_id ? build_id : perf_header_build_id(kernel->header, path), 0, &number);
    if (!kernel->modules)
        kernel->modules = address_space_new();
    if (!file || !kernel->modules)
        return -ENOMEM;
    if (anchor && !kernel->has_looked) {
        kernel->core = file;
        text_clean(anchor, kernel->anchor.text, sizeof kernel->anchor.text);
        kernel->anchor_address = map->offset;
        kernel->core_end = map->end;
        kernel->core_origin = map->offset >= map->start ? map->offset : map->start;
    }
    NamelessMap module = {.bytes = {0}};
    module.map = (MapEvent){.start = map->start, .end = map->end, .inode.inode = number};
    return anchor || address_space_map(&kernel->modules, &module.map) != -ENOMEM ? 0 : -ENOMEM;
}

/* A note is three sizes and a type, and then its name and its content, each padded to four bytes. */
static void read_running_build_id(const CodeFiles *files, char id[BUILD_ID_TEXT_SIZE])
{
    SCOPED(buffer_release) Buffer notes = {0};
    code_files_read(files, "/sys/kernel/notes", &notes);
    id[0] = '\0';
    for (Cursor rest = cursor_over(notes.bytes, notes.size); cursor_has_more(&rest);) {
        uint64_t name_size = cursor_fixed(&rest, 4), size = cursor_fixed(&rest, 4), type = cursor_fixed(&rest, 4);
        Cursor name = cursor_take(&rest, ALIGN_UP(name_size, 4)), content = cursor_take(&rest, ALIGN_UP(size, 4));
        if (!rest.failed && type == NT_GNU_BUILD_ID && name_size == 4 && memcmp(name.at, "GNU", 4) == 0)
            build_id_format(content.at, size, id);
    }
}

static uint64_t address_of(const Buffer *symbols, const char *name)
{
    char line_end[sizeof(ShortText) + 2];
    snprintf(line_end, sizeof line_end, " %s\n", name);
    const char *text = buffer_text(symbols), *found = strstr(text, line_end);
    const char *before = found ? memrchr(text, '\n', (size_t)(found - text)) : NULL;
    return found ? strtoull(before ?: text, NULL, 16) : 0;
}

static bool name(PerfKernel *kernel, ImportedFile *file, bool is_loaded)
{
    AUTO(free) char *copy = strdup(buffer_text(&kernel->symbols));
    if (!copy || names_write_kernel(copy, is_loaded, file->build_id, &file->index, &(Error){""}) < 0)
        buffer_release(&file->index);
    else
        code_files_name(&kernel->import->files, file, NAMES_SYMBOLS);
    return file->file.names;
}

/* With a build id, a kernel that was loaded elsewhere is moved. Without one, its release and its place have to match.
 */
static void look(PerfKernel *kernel)
{
    const CodeFiles *files = &kernel->import->files;
    if (EXCHANGE(kernel->has_looked, true) || !kernel->core || !kernel->anchor_address)
        return;
    SCOPED(buffer_release) Buffer release = {0};
    char id[BUILD_ID_TEXT_SIZE];
    read_running_build_id(files, id);
    code_files_read(files, "/proc/sys/kernel/osrelease", &release);
    const char *recorded = kernel->core->build_id, *rest = string_after(buffer_text(&release), kernel->header->release);
    if (!(*recorded ? *id && string_after(recorded, id) : rest && string_equal(rest, "\n")) ||
        !code_files_read(files, "/proc/kallsyms", &kernel->symbols))
        return;
    uint64_t anchor_now = address_of(&kernel->symbols, kernel->anchor.text);
    kernel->is_same_boot = anchor_now == kernel->anchor_address;
    if (anchor_now && (*recorded || kernel->is_same_boot) && name(kernel, kernel->core, false))
        kernel->core_origin =
            names_header(kernel->core->file.names)->base_address - anchor_now + kernel->anchor_address;
}

bool perf_kernel_is_running(PerfKernel *kernel)
{
    look(kernel);
    return kernel->core && kernel->core->file.names && names_extent(kernel->core->file.names);
}

/* Lines of /proc/modules are "NAME SIZE ... 0xADDRESS". A file's name has - where a module's has _. */
static bool is_still_loaded(PerfKernel *kernel, const ImportedFile *module, uint64_t start)
{
    if (!kernel->module_list.size)
        code_files_read(&kernel->import->files, "/proc/modules", &kernel->module_list);
    char place[32];
    snprintf(place, sizeof place, " 0x%016" PRIx64, start);
    const char *text = buffer_text(&kernel->module_list), *found = strstr(text, place), *line = found;
    while (line && line > text && line[-1] != '\n')
        line--;
    const char *own = path_base(module->file.path) + (*module->file.path == '[');
    for (; line && *line != ' '; line++, own++)
        if (*line != (*own == '-' ? '_' : *own))
            return false;
    return line && (*own == '.' || *own == ']');
}

static Frame module_frame(PerfKernel *kernel, Mapping *mapping, uint64_t address)
{
    CodeFiles *files = &kernel->import->files;
    ImportedFile *module = files->all.items[mapping->inode.inode];
    if (!EXCHANGE(module->was_sought, true))
        module->is_loaded_here = kernel->is_same_boot && is_still_loaded(kernel, module, mapping->start);
    if (module->is_loaded_here && !kernel->loaded &&
        (kernel->loaded = code_files_add(files, FILE_KERNEL, "[kernel.modules]", "", 0, NULL)))
        name(kernel, kernel->loaded, true);
    const Names *names = module->is_loaded_here && kernel->loaded ? kernel->loaded->file.names : NULL;
    if (names && address - names_header(names)->base_address < names_extent(names))
        return (Frame){&kernel->loaded->file, (uint32_t)(address - names_header(names)->base_address)};
    return (Frame){&module->file, (uint32_t)MINIMUM(address - mapping->start, FRAME_NO_OFFSET)};
}

Frame perf_kernel_frame(PerfKernel *kernel, uint64_t address)
{
    if (!kernel->unknown) {
        kernel->unknown = code_files_add(&kernel->import->files, FILE_KERNEL, "[kernel]", "", 0, NULL);
        if (!perf_kernel_is_running(kernel))
            import_note(kernel->import,
                        "kernel frames have no names; that takes root, under the kernel that was recorded");
    }
    Mapping *mapping = kernel->modules ? address_space_find(kernel->modules, address) : NULL;
    if (mapping)
        return module_frame(kernel, mapping, address);
    if (kernel->core && address < kernel->core_end && address - kernel->core_origin < FRAME_NO_OFFSET)
        return (Frame){&kernel->core->file, (uint32_t)(address - kernel->core_origin)};
    return (Frame){kernel->unknown ? &kernel->unknown->file : NULL, FRAME_NO_OFFSET};
}
