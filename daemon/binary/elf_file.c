#include "binary/elf_file.h"

#include <elfutils/libdwelf.h>
#include <stdio.h>
#include <zstd.h>

#include "bpf/arch.h"

#define COMPRESSION_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */
#define UNPACKED_MAX_BYTES GIB
#define UNPACKED_MAX_RATIO 1024

void elf_file_free(ElfFile *file)
{
    if (!file)
        return;
    elf_end(file->elf);
    fd_close(&file->fd);
    buffer_release(&file->image);
    array_release(&file->loads);
    ARRAY_EACH(bytes, &file->unpacked)
        free(*bytes);
    array_release(&file->unpacked);
    free(file);
}

void elf_file_note_damage(ElfFile *file, const char *what)
{
    if (!file->damage.message[0])
        error_format(&file->damage, 0, "%s", what);
}

void build_id_format(const void *bytes, size_t size, char text[BUILD_ID_TEXT_SIZE])
{
    text[0] = '\0';
    for (size_t i = 0; i < size && 2 * i + 2 < BUILD_ID_TEXT_SIZE; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
}

static int read_headers(ElfFile *file, bool may_be_foreign, Error *error)
{
    if (!file->elf || !gelf_getehdr(file->elf, &file->header))
        return error_set(error, -ENOEXEC, "its ELF header is unreadable (%s)", elf_errmsg(-1));
    file->is_foreign = file->header.e_ident[EI_CLASS] != ELFCLASS64 || file->header.e_machine != ARCH_ELF_MACHINE;
    if (file->is_foreign && !may_be_foreign)
        return error_set(error, -ENOEXEC, "it is not built for " ARCH_NAME);

    size_t count = 0, names;
    GElf_Phdr segment;
    if (elf_getphdrnum(file->elf, &count) < 0)
        return error_set(error, -ENOEXEC, "its program headers are unreadable (%s)", elf_errmsg(-1));
    for (size_t i = 0; i < count && gelf_getphdr(file->elf, (int)i, &segment); i++)
        if (segment.p_type == PT_LOAD && ARRAY_PUSH(&file->loads, segment) < 0)
            return error_memory(error);

    if (file->header.e_shoff && (elf_getshdrnum(file->elf, &count) < 0 || count == 0 ||
                                 elf_getshdrstrndx(file->elf, &names) < 0 || !elf_strptr(file->elf, names, 0)))
        elf_file_note_damage(file, "its section headers are cut off or overwritten");

    const void *build_id;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &build_id);
    if (size > 0)
        build_id_format(build_id, (size_t)size, file->build_id);
    return 0;
}

static int open_either(int fd, Buffer image, bool may_be_foreign, ElfFile **ret, Error *error)
{
    AUTO(elf_file_free) ElfFile *file = calloc(1, sizeof *file);
    if (!file) {
        fd_close(&fd);
        buffer_release(&image);
        return error_memory(error);
    }
    file->fd = fd;
    file->image = image;
    elf_version(EV_CURRENT);
    file->elf = fd >= 0 ? elf_begin(fd, ELF_C_READ_MMAP, NULL) : elf_memory((char *)image.bytes, image.size);
    int r = read_headers(file, may_be_foreign, error);
    if (r < 0)
        return r;
    *ret = TAKE(file);
    return 0;
}

int elf_file_open(int fd, ElfFile **ret, Error *error)
{
    return open_either(fd, (Buffer){0}, false, ret, error);
}

int elf_file_open_any(int fd, ElfFile **ret, Error *error)
{
    return open_either(fd, (Buffer){0}, true, ret, error);
}

int elf_file_open_memory(Buffer *image, ElfFile **ret, Error *error)
{
    return open_either(-1, EXCHANGE(*image, (Buffer){0}), false, ret, error);
}

Elf_Scn *elf_file_section(const ElfFile *file, const char *name, GElf_Shdr *ret_header)
{
    size_t names;
    if (elf_getshdrstrndx(file->elf, &names) < 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        const char *found = gelf_getshdr(section, &header) ? elf_strptr(file->elf, names, header.sh_name) : NULL;
        if (!found || !string_equal(found, name) || header.sh_type == SHT_NOBITS || header.sh_size == 0)
            continue;
        if (ret_header)
            *ret_header = header;
        return section;
    }
    return NULL;
}

static bool is_zstd(Elf_Scn *section, GElf_Chdr *ret_header)
{
    GElf_Shdr header;
    return gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS && header.sh_flags & SHF_COMPRESSED &&
           gelf_getchdr(section, ret_header) && ret_header->ch_type == COMPRESSION_ZSTD;
}

/* Returns whether the section has its plain content now. */
static bool unpack_zstd(ElfFile *file, Elf_Scn *section, uint64_t size)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(section, NULL);
    size_t skipped = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
    if (!gelf_getshdr(section, &header) || !data || data->d_size < skipped || !size || size > UNPACKED_MAX_BYTES ||
        size / UNPACKED_MAX_RATIO > data->d_size)
        return false;
    /* With a NUL after it, since libdw reads on past a last string that lacks one. */
    AUTO(free) void *bytes = calloc(size + 1, 1);
    if (!bytes || ZSTD_decompress(bytes, size, (const char *)data->d_buf + skipped, data->d_size - skipped) != size)
        return false;

    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    header.sh_size = size;
    if (ARRAY_RESERVE(&file->unpacked, file->unpacked.count + 1) < 0 || !gelf_update_shdr(section, &header))
        return false;
    data->d_type = ELF_T_BYTE;
    data->d_buf = bytes;
    data->d_size = size;
    file->unpacked.items[file->unpacked.count++] = TAKE(bytes);
    return true;
}

static bool unpack(ElfFile *file, Elf_Scn *section)
{
    GElf_Chdr compressed;
    if (is_zstd(section, &compressed))
        return unpack_zstd(file, section, compressed.ch_size);
    return elf_compress(section, 0, 0) >= 0;
}

void elf_file_unpack_dwarf(ElfFile *file)
{
    GElf_Chdr compressed;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (is_zstd(section, &compressed))
            unpack_zstd(file, section, compressed.ch_size);
}

void elf_file_hide_section(ElfFile *file, const char *name)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_file_section(file, name, &header);
    if (!section)
        return;
    header.sh_type = SHT_NOBITS;
    header.sh_name = 0; /* libdw tells the kind of a file by the names, also of empty sections */
    gelf_update_shdr(section, &header);
}

void elf_file_replace_section(ElfFile *file, const char *name, Cursor bytes)
{
    Elf_Data *data = elf_getdata(elf_file_section(file, name, NULL), NULL);
    if (!data)
        return;
    data->d_buf = (void *)bytes.at;
    data->d_size = (size_t)(bytes.end - bytes.at);
}

Cursor elf_file_section_bytes(ElfFile *file, const char *name, uint64_t *ret_address)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_file_section(file, name, &header);
    if (!section)
        return (Cursor){0};

    bool usable = !(header.sh_flags & SHF_COMPRESSED) || unpack(file, section);
    Elf_Data *data = usable ? elf_getdata(section, NULL) : NULL;
    if (!data || !data->d_buf) {
        char what[256];
        snprintf(what, sizeof what, "its section %s is unreadable (%s)", name, elf_errmsg(-1));
        elf_file_note_damage(file, what);
        return (Cursor){0};
    }
    if (ret_address)
        *ret_address = header.sh_addr;
    return cursor_over(data->d_buf, data->d_size);
}

Cursor elf_file_bytes(const ElfFile *file)
{
    size_t size = 0;
    const char *bytes = elf_rawfile(file->elf, &size);
    return cursor_over(bytes, bytes ? size : 0);
}

static const GElf_Phdr *load_at(const ElfFile *file, uint64_t address)
{
    ARRAY_EACH(load, &file->loads)
        if (address - load->p_vaddr < load->p_filesz)
            return load;
    return NULL;
}

Cursor elf_file_bytes_at(const ElfFile *file, uint64_t address)
{
    const GElf_Phdr *load = load_at(file, address);
    if (!load)
        return (Cursor){0};
    uint64_t into = address - load->p_vaddr;
    Cursor bytes = elf_file_bytes(file);
    cursor_take(&bytes, load->p_offset + into);
    if (bytes.failed)
        return (Cursor){0};
    return cursor_take(&bytes, MINIMUM(load->p_filesz - into, (uint64_t)(bytes.end - bytes.at)));
}

bool elf_file_code_range(const ElfFile *file, uint64_t address, uint64_t size, uint32_t *ret_start, uint32_t *ret_end)
{
    const GElf_Phdr *load = load_at(file, address);
    if (!load || !(load->p_flags & PF_X) || load->p_offset >= UINT32_MAX ||
        load->p_filesz >= UINT32_MAX - load->p_offset)
        return false;
    uint64_t into = address - load->p_vaddr;
    *ret_start = (uint32_t)(load->p_offset + into);
    *ret_end = *ret_start + (uint32_t)MINIMUM(size, load->p_filesz - into);
    return true;
}
