#include "import/code_files.h"

#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/io.h"
#include "binary/names_writer.h"
#include "binary/table_writer.h"

#define KERNEL_FILE_MAX_BYTES (128 * MIB)

/* With a frame further into its file than this, all of the file's lines are read. */
#define MARKED_MAX_BYTES (512 * MIB)

/* Old versions of perf pad a shorter id with zeros to this length. */
#define PADDED_BUILD_ID_LENGTH 40

typedef struct ImportDebugFinder {
    DebugFinder finder;
    const CodeFileOpener *opener;
    const char *binary_path;
} ImportDebugFinder;

void code_files_release(CodeFiles *files)
{
    ARRAY_EACH(file, &files->all) {
        elf_file_free((*file)->elf);
        unwind_table_free((*file)->table);
        names_unref((*file)->file.names);
        buffer_release(&(*file)->index);
        buffer_release(&(*file)->sampled);
        if ((*file)->given)
            names_builder_release((*file)->given);
        free((*file)->given);
        free((*file)->file.path);
        free(*file);
    }
    array_release(&files->all);
    interner_release(&files->keys);
}

/* A build id makes it the same file in any import, so that better names improve the earlier ones in a segment. */
static uint64_t identity_of(const ImportedFile *file, const Buffer *key)
{
    bool is_lasting = file->file.kind == FILE_MARKER || (file->file.kind == FILE_USER && file->build_id[0]);
    return is_lasting ? hash_stable(key->bytes, key->size, 0) : hash_keyed(key->bytes, key->size);
}

ImportedFile *code_files_add(CodeFiles *files, FileKind kind, const char *path, const char *build_id, uint64_t inode,
                             uint32_t *ret_number)
{
    SCOPED(buffer_release) Buffer key = {0};
    buffer_printf(&key, "%d %llu %s %s", kind, *build_id ? 0 : (unsigned long long)inode, build_id, path);
    uint32_t unused, *number = ret_number ?: &unused;
    if (!key.failed && interner_find(&files->keys, key.bytes, key.size, number))
        return files->all.items[*number];
    AUTO(free) ImportedFile *file = calloc(1, sizeof *file);
    AUTO(free) char *copy = strdup(path);
    if (key.failed || !file || !copy || ARRAY_RESERVE(&files->all, files->all.count + 1) < 0 ||
        interner_add(&files->keys, key.bytes, key.size, number) < 0)
        return NULL;
    *file = (ImportedFile){.file = {.kind = kind, .path = TAKE(copy)}, .inode = inode};
    snprintf(file->build_id, sizeof file->build_id, "%s", build_id);
    file->is_binary = kind == FILE_USER && (*path == '/' || string_equal(path, "[vdso]"));
    file->file.id.hash = identity_of(file, &key);
    return files->all.items[files->all.count++] = TAKE(file);
}

static bool is_same_id(const char *recorded, const char *found)
{
    const char *padding = *found ? string_after(recorded, found) : NULL;
    return (padding && !padding[strspn(padding, "0")]) ||
           (strlen(recorded) == PADDED_BUILD_ID_LENGTH && string_after(found, recorded));
}

/* A debug file has the same build id as its binary, but not its code, and so not its offsets. */
static bool has_code(const ElfFile *elf)
{
    return elf_file_section(elf, ".text", NULL) || !elf->header.e_shnum;
}

static void consider(const CodeFiles *files, ImportedFile *file, int fd, bool is_vouched_for)
{
    struct stat status;
    bool is_unchanged = fstat(fd, &status) == 0 && file->inode == status.st_ino &&
                        status.st_ctim.tv_sec * NS_PER_S + status.st_ctim.tv_nsec <= files->recorded_ns;
    AUTO(elf_file_free) ElfFile *elf = NULL;
    if (elf_file_open(fd, &elf, &(Error){""}) == 0 && has_code(elf) &&
        (file->build_id[0] ? is_same_id(file->build_id, elf->build_id) : is_vouched_for || is_unchanged))
        file->elf = TAKE(elf);
}

/* Its section headers come last. */
static void consider_own_vdso(const CodeFiles *files, ImportedFile *file)
{
    const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    Buffer image = {0};
    AUTO(elf_file_free) ElfFile *elf = NULL;
    if (header)
        buffer_append(&image, header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);
    if (header && elf_file_open_memory(&image, &elf, &(Error){""}) == 0 &&
        (file->build_id[0] ? is_same_id(file->build_id, elf->build_id) : files->is_of_this_kernel))
        file->elf = TAKE(elf);
}

static ElfFile *binary_of(const CodeFiles *files, ImportedFile *file)
{
    if (EXCHANGE(file->was_sought, true) || !file->is_binary)
        return file->elf;
    SCOPED(fds_release) IntArray fds = {0};
    size_t vouched = files->opener->ask(file->file.path, file->build_id, &fds);
    for (size_t i = 0; i < fds.count && !file->elf; i++)
        consider(files, file, TAKE_FD(fds.items[i]), i < vouched);
    if (!file->elf && *file->file.path != '/')
        consider_own_vdso(files, file);
    return file->elf;
}

static void find_debug_file(DebugFinder *own, const char *build_id, const char *name, IntArray *fds)
{
    const ImportDebugFinder *finder = CONTAINER_OF(own, ImportDebugFinder, finder);
    SCOPED(buffer_release) Buffer path = {0};
    int directory = *name && *name != '/' ? (int)(path_base(finder->binary_path) - finder->binary_path) : 0;
    if (*name == '*')
        buffer_printf(&path, "%s%s", finder->binary_path, name + 1);
    else
        buffer_printf(&path, "%.*s%s", directory, finder->binary_path, name);
    finder->opener->ask(buffer_text(&path), build_id, fds);
}

const UnwindTable *code_files_table(CodeFiles *files, ImportedFile *file)
{
    if (EXCHANGE(file->has_tried_table, true) || !binary_of(files, file))
        return file->table;
    SCOPED(buffer_release) Buffer table = {0};
    ImportDebugFinder finder = {{find_debug_file}, files->opener, file->file.path};
    if (table_write(file->elf, &finder.finder, &table, &(Error){""}) == 0)
        unwind_table_copy(table.bytes, table.size, &file->table);
    return file->table;
}

void imported_file_mark(ImportedFile *file, uint32_t offset)
{
    Buffer *sampled = &file->sampled;
    size_t place = offset / WANTED_STRETCH_BYTES, missing = place + 1 - MINIMUM(place + 1, sampled->size);
    if (!file->is_binary || offset >= MARKED_MAX_BYTES) {
        sampled->failed |= file->is_binary && offset != FRAME_NO_OFFSET;
        return;
    }
    void *added = missing ? buffer_extend(sampled, missing) : NULL;
    if (added)
        memset(added, false, missing);
    if (!sampled->failed)
        sampled->bytes[place] = true;
}

void code_files_name(CodeFiles *files, ImportedFile *file, NamesLevel level)
{
    if (file->tried_level >= level || (file->tried_level && !file->elf))
        return;
    file->tried_level = level;
    ImportDebugFinder finder = {{find_debug_file}, files->opener, file->file.path};
    const Buffer *wanted = file->sampled.failed ? NULL : &file->sampled;
    /* Lines may not fit into memory where symbols do. */
    for (; level >= NAMES_SYMBOLS && binary_of(files, file); level--) {
        buffer_release(&file->index);
        if (names_write(file->elf, &finder.finder, level, wanted, &file->index, &(Error){""}) == 0)
            break;
        buffer_release(&file->index);
    }
    names_unref(TAKE(file->file.names));
    if (file->given)
        file->index.failed |= names_builder_write(file->given, &file->index) < 0;
    if (!file->index.size && file->build_id[0]) {
        SCOPED(names_builder_release) NamesBuilder builder = {.header.level = NAMES_SYMBOLS};
        builder.header.build_id = names_builder_string(&builder, file->build_id);
        names_builder_write(&builder, &file->index);
    }
    if (!file->given && (!file->index.size || names_copy(file->index.bytes, file->index.size, &file->file.names) < 0))
        buffer_release(&file->index);
}

bool code_files_read(const CodeFiles *files, const char *path, Buffer *text)
{
    SCOPED(fds_release) IntArray fds = {0};
    buffer_clear(text);
    files->opener->ask(path, "", &fds);
    return fds.count && io_read_all(fds.items[0], KERNEL_FILE_MAX_BYTES, text) == 0 && text->size;
}
