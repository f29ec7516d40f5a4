#include "binary/runtimes/facts.h"

void runtime_find_symbols(const ElfFile *binary, const char *const *names, size_t count, GElf_Sym *ret)
{
    static const char *const sections[] = {".dynsym", ".symtab"};
    memset(ret, 0, count * sizeof *ret);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        GElf_Shdr header;
        Elf_Data *data = elf_getdata(elf_file_section(binary, sections[i], &header), NULL);
        GElf_Sym entry;
        for (int number = 0; data && gelf_getsym(data, number, &entry); number++) {
            const char *name = entry.st_shndx ? elf_strptr(binary->elf, header.sh_link, entry.st_name) : NULL;
            for (size_t which = 0; name && which < count; which++)
                if (*name == *names[which] && string_equal(name, names[which]))
                    ret[which] = entry;
        }
    }
}

static int hotspot_read_facts(ElfFile *binary, RuntimeFacts *facts)
{
    static const char *const names[RUNTIME_MAX_SYMBOLS] = {
        [HOTSPOT_FIELDS] = "gHotSpotVMStructs",
        [HOTSPOT_FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
        [HOTSPOT_FIELD_OWNER] = "gHotSpotVMStructEntryTypeNameOffset",
        [HOTSPOT_FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
        [HOTSPOT_FIELD_TYPE] = "gHotSpotVMStructEntryTypeStringOffset",
        [HOTSPOT_FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
        [HOTSPOT_FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
        [HOTSPOT_TYPES] = "gHotSpotVMTypes",
        [HOTSPOT_TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
        [HOTSPOT_TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
        [HOTSPOT_TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
    };
    GElf_Sym symbols[RUNTIME_MAX_SYMBOLS];
    runtime_find_symbols(binary, names, COUNT_OF(names), symbols);
    ARRAY_EACH(load, &binary->loads)
        for (size_t i = 0; load->p_flags & PF_X && i < COUNT_OF(names); i++)
            facts->symbols[i] = (uint32_t)(symbols[i].st_value - load->p_vaddr + load->p_offset);
    return 0;
}

int runtime_facts_read(ElfFile *binary, RuntimeFacts *ret)
{
    static const char *const marks[] = {"_PyEval_EvalFrameDefault", "gHotSpotVMStructs", "_ZN2v82V810GetVersionEv"};
    static const struct {
        RuntimeKind kind;
        int (*read)(ElfFile *binary, RuntimeFacts *facts); /* or NULL */
    } runtimes[COUNT_OF(marks)] = {
        {RUNTIME_CPYTHON, cpython_read_facts}, {RUNTIME_HOTSPOT, hotspot_read_facts}, {RUNTIME_V8, NULL}};

    GElf_Sym found[COUNT_OF(marks)];
    runtime_find_symbols(binary, marks, COUNT_OF(marks), found);
    memset(ret, 0, sizeof *ret);
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (found[i].st_value) {
            ret->kind = runtimes[i].kind;
            return runtimes[i].read ? runtimes[i].read(binary, ret) : 0;
        }
    return 0;
}
