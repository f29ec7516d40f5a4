/* Targets for ELF files. Whatever a worker makes of one, the daemon has to accept. */
#include "binary/names_writer.h"
#include "binary/sites_writer.h"
#include "binary/table_writer.h"
#include "bpf/arch.h"
#include "tests/fuzz/rig.h"
#include "tests/fuzz/targets.h"

static void find_nothing(UNUSED DebugFinder *finder, const char *build_id, const char *name, UNUSED IntArray *fds)
{
    touch_text(build_id);
    touch_text(name);
}

static DebugFinder finder = {find_nothing};

/* On the heap, where the sanitizer sees a read past its end, which it would not in a mapping. */
static ElfFile *open_image(Cursor bytes)
{
    Buffer image = {.bytes = (uint8_t *)text_of(bytes), .size = size_of(bytes)};
    ElfFile *file = NULL;
    elf_file_open_memory(&image, &file, &(Error){""});
    return file;
}

static bool make_table(ElfFile *file)
{
    SCOPED(buffer_release) Buffer table = {0};
    if (!file || table_write(file, &finder, &table, &(Error){""}) < 0)
        return false;
    REQUIRE(read_table(bytes_in(&table)));
    keep_as_seed("table", bytes_in(&table));
    return !*file->damage.message;
}

static bool make_index(ElfFile *file)
{
    SCOPED(buffer_release) Buffer index = {0};
    if (!file || names_write(file, &finder, NAMES_LINES, NULL, &index, &(Error){""}) < 0)
        return false;
    REQUIRE(read_index(bytes_in(&index)));
    keep_as_seed("index", bytes_in(&index));
    return !*file->damage.message;
}

bool fuzz_unwind_data(Cursor input, UNUSED const char *variant)
{
    AUTO(elf_file_free) ElfFile *file = open_image(input);
    return make_table(file);
}

/* One for another processor is read as a debug file or a firmware is. */
bool fuzz_elf_names(Cursor input, UNUSED const char *variant)
{
    AUTO(elf_file_free) ElfFile *file = open_image(input);
    if (!file && elf_file_open_any(file_of(input), &file, &(Error){""}) < 0)
        return false;
    debug_file_stand_alone(file, &(Error){""});
    return make_index(file);
}

bool fuzz_pclntab(Cursor input, UNUSED const char *variant)
{
    AUTO(elf_file_free) ElfFile *file = open_image(input);
    bool has_table = make_table(file);
    return make_index(file) && has_table;
}

/* Machine code, which becomes a file that has nothing else. */
bool fuzz_assembly(Cursor input, UNUSED const char *variant)
{
    struct {
        Elf64_Ehdr file;
        Elf64_Phdr load;
    } head = {{{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               ET_DYN,
               ARCH_ELF_MACHINE,
               EV_CURRENT,
               .e_phoff = sizeof head.file,
               .e_ehsize = sizeof head.file,
               .e_phentsize = sizeof head.load,
               .e_phnum = 1},
              {PT_LOAD, PF_R | PF_X, sizeof head, sizeof head, .p_filesz = size_of(input), .p_memsz = size_of(input)}};
    SCOPED(buffer_release) Buffer image = {0};
    buffer_append(&image, &head, sizeof head);
    buffer_append(&image, input.at, size_of(input));
    AUTO(elf_file_free) ElfFile *file = open_image(bytes_in(&image));
    return make_table(file) && make_index(file);
}

/* fuzz_plan has the same probe specs. */
bool fuzz_sites(Cursor input, UNUSED const char *variant)
{
    AUTO(elf_file_free) ElfFile *file = open_image(input);
    SCOPED(buffer_release) Buffer sites = {0};
    if (!file || sites_write(file, &finder, "tmain\nrmalloc\nefree\nustart\nm\n", &sites, &(Error){""}) < 0)
        return false;
    keep_as_seed("plan", bytes_in(&sites));
    return sites.size;
}
