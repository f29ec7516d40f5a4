#include "binary/c_library.h"

#include <assert.h>

#include ARCH_CODE_HEADER

/* Searching reads all of the code, and so brings it into the page cache. */
#define SEARCH_MAX_BYTES (32 * MIB)

CLibrary c_library_of(const ElfFile *binary)
{
    GElf_Shdr header;
    Elf_Data *entries = elf_getdata(elf_file_section(binary, ".dynamic", &header), NULL);
    GElf_Dyn entry;
    for (int i = 0; entries && gelf_getdyn(entries, i, &entry); i++) {
        const char *name = entry.d_tag == DT_NEEDED ? elf_strptr(binary->elf, header.sh_link, entry.d_un.d_val) : NULL;
        if (!name || !string_after(name, "libc."))
            continue;
        /* Alpine's name for it, and musl's own. */
        if (string_after(name, "libc.musl-") || string_equal(name, "libc.so"))
            return C_LIBRARY_MUSL;
        return C_LIBRARY_OTHER;
    }
    return C_LIBRARY_WITHIN;
}

static void add_root(StackRoots *roots, uint32_t code_start, ArchStretch stretch, UnwindKind kind, const char *name)
{
    assert(roots->count < COUNT_OF(roots->items));
    UnwindRule rule = unwind_rule_pushed(0);
    rule.kind = kind;
    roots->items[roots->count++] =
        (StackRoot){code_start + (uint32_t)stretch.from, code_start + (uint32_t)stretch.to, rule, name};
}

static StackRoots find_roots_in(const ArchCode *code, uint32_t code_start)
{
    StackRoots roots = {0};
    ArchStretch both, child, context_start;
    if (arch_find_musl_clone(code, &both, &child)) {
        add_root(&roots, code_start, both, UNWIND_CLONE, NULL);
        add_root(&roots, code_start, child, UNWIND_ROOT, NULL);
    }
    if (arch_find_context_start(code, &context_start))
        add_root(&roots, code_start, context_start, UNWIND_ROOT, ARCH_CONTEXT_START_NAME);
    return roots;
}

StackRoots c_library_find_roots(const ElfFile *binary)
{
    if (c_library_of(binary) != C_LIBRARY_WITHIN)
        return (StackRoots){0};
    ARRAY_EACH(load, &binary->loads) {
        uint32_t start, end;
        if (load->p_filesz > SEARCH_MAX_BYTES ||
            !elf_file_code_range(binary, load->p_vaddr, load->p_filesz, &start, &end))
            continue;
        Cursor bytes = elf_file_bytes_at(binary, load->p_vaddr);
        if (!bytes.at)
            continue;
        StackRoots roots = find_roots_in(&(ArchCode){.bytes = bytes.at, .size = (size_t)(bytes.end - bytes.at)}, start);
        if (roots.count)
            return roots;
    }
    return (StackRoots){0};
}
