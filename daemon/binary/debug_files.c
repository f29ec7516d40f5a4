#include "binary/debug_files.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <zlib.h>

#define MINI_MAX_BYTES (256 * MIB)

static bool is_expected(const ElfFile *candidate, const char *build_id, GElf_Word checksum)
{
    if (*build_id)
        return string_equal(candidate->build_id, build_id);
    Cursor bytes = elf_file_bytes(candidate);
    return crc32_z(0, bytes.at, (size_t)(bytes.end - bytes.at)) == checksum;
}

static ElfFile *find(DebugFinder *finder, const char *build_id, const char *name, GElf_Word checksum)
{
    SCOPED(fds_release) IntArray fds = {0};
    if (finder && (*build_id || *name))
        finder->find(finder, build_id, name, &fds);
    ARRAY_EACH(fd, &fds) {
        AUTO(elf_file_free) ElfFile *candidate = NULL;
        Error ignored;
        /* A link may name the binary itself, which has the right build id and nothing else. */
        if (elf_file_open(TAKE_FD(*fd), &candidate, &ignored) == 0 && is_expected(candidate, build_id, checksum) &&
            (elf_file_section(candidate, ".symtab", NULL) || elf_file_section(candidate, ".debug_info", NULL) ||
             elf_file_section(candidate, ".debug_str", NULL)))
            return TAKE(candidate);
    }
    return NULL;
}

ElfFile *debug_file_find(ElfFile *binary, DebugFinder *finder)
{
    GElf_Word checksum = 0;
    const char *name = dwelf_elf_gnu_debuglink(binary->elf, &checksum);
    return find(finder, binary->build_id, name ? name : "", checksum);
}

ElfFile *debug_file_find_shared(ElfFile *holder, DebugFinder *finder)
{
    Cursor link = elf_file_section_bytes(holder, ".gnu_debugaltlink", NULL);
    const uint8_t *name_end = link.at ? memchr(link.at, 0, (size_t)(link.end - link.at)) : NULL;
    if (!name_end)
        return NULL;
    char build_id[BUILD_ID_TEXT_SIZE];
    build_id_format(name_end + 1, (size_t)(link.end - name_end - 1), build_id);
    return find(finder, build_id, (const char *)link.at, 0);
}

ElfFile *debug_file_unpack_mini(ElfFile *binary)
{
    Cursor packed = elf_file_section_bytes(binary, ".gnu_debugdata", NULL);
    lzma_stream stream = LZMA_STREAM_INIT;
    if (!packed.at || lzma_stream_decoder(&stream, MINI_MAX_BYTES, 0) != LZMA_OK)
        return NULL;

    SCOPED(buffer_release) Buffer image = {0};
    stream.next_in = packed.at;
    stream.avail_in = (size_t)(packed.end - packed.at);
    lzma_ret state = LZMA_OK;
    while (state == LZMA_OK && image.size < MINI_MAX_BYTES) {
        stream.next_out = buffer_extend(&image, 64 * KIB);
        if (!stream.next_out)
            break;
        stream.avail_out = 64 * KIB;
        state = lzma_code(&stream, LZMA_FINISH);
        buffer_truncate(&image, image.size - stream.avail_out);
    }
    lzma_end(&stream);

    ElfFile *mini = NULL;
    Error ignored;
    if (state != LZMA_STREAM_END || elf_file_open_memory(&image, &mini, &ignored) < 0)
        elf_file_note_damage(binary, "its MiniDebugInfo cannot be unpacked");
    return mini;
}

/* objcopy keeps the segments' addresses, but not their offsets. Linkers put each at the first offset that suits it. */
static void restore_offsets(ElfFile *file)
{
    uint64_t end = 0;
    ARRAY_EACH(load, &file->loads) {
        uint64_t alignment = MAXIMUM(load->p_align, 1);
        load->p_offset = end + (load->p_vaddr - end) % alignment;
        load->p_filesz = load->p_memsz;
        end = load->p_offset + load->p_filesz;
    }
}

int debug_file_stand_alone(ElfFile *file, Error *error)
{
    if (file->damage.message[0])
        return error_set(error, -EBADMSG, "%s", file->damage.message);
    if (!file->build_id[0])
        return error_set(error, -EINVAL, "it has no build id to match samples by; link with -Wl,--build-id");
    if (!elf_file_section(file, ".symtab", NULL) && !elf_file_section(file, ".debug_info", NULL))
        return error_set(error, -EINVAL, "it is stripped; give its debug file, or the binary as it was linked");
    file->is_foreign |= !elf_file_section(file, ".text", NULL);
    bool lacks_offsets = false;
    ARRAY_EACH(load, &file->loads)
        lacks_offsets |= load->p_flags & PF_X && load->p_filesz < load->p_memsz;
    if (lacks_offsets && file->is_foreign)
        restore_offsets(file);
    return 0;
}
