#include "binary/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

typedef struct CfiReader {
    ElfFile *binary;
    CfiSection section;
    Elf_Data data;
    Dwarf_Off common_at; /* where `common` was read from */
    CfiCommon common;
} CfiReader;

static int64_t sign_extend(uint64_t value, unsigned bits)
{
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

uint64_t cfi_read_pointer(const CfiSection *section, Cursor *cursor, uint8_t encoding)
{
    uint64_t base = 0;
    if ((encoding & 0x70) == DW_EH_PE_pcrel)
        base = section->address + (uint64_t)(cursor->at - section->bytes.at);
    else if (encoding & 0x70)
        cursor->failed = true;

    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return base + cursor_fixed(cursor, 8);
    case DW_EH_PE_udata2:
        return base + cursor_fixed(cursor, 2);
    case DW_EH_PE_udata4:
        return base + cursor_fixed(cursor, 4);
    case DW_EH_PE_sdata2:
        return base + (uint64_t)sign_extend(cursor_fixed(cursor, 2), 16);
    case DW_EH_PE_sdata4:
        return base + (uint64_t)sign_extend(cursor_fixed(cursor, 4), 32);
    case DW_EH_PE_uleb128:
        return base + cursor_varint(cursor);
    case DW_EH_PE_sleb128:
        return base + (uint64_t)cursor_signed_varint(cursor);
    default:
        cursor->failed = true;
        return 0;
    }
}

static int next_entry(CfiReader *reader, Dwarf_Off at, Dwarf_Off *next, Dwarf_CFI_Entry *entry)
{
    return dwarf_next_cfi(reader->binary->header.e_ident, &reader->data, reader->section.is_eh_frame, at, next, entry);
}

static bool read_common(CfiReader *reader, Dwarf_Off at)
{
    Dwarf_CFI_Entry entry;
    Dwarf_Off next;
    if (at == reader->common_at)
        return true;
    if (at >= reader->data.d_size || next_entry(reader, at, &next, &entry) != 0 || !dwarf_cfi_cie_p(&entry))
        return false;

    const Dwarf_CIE *cie = &entry.cie;
    CfiCommon common = {
        .code_alignment = cie->code_alignment_factor,
        .data_alignment = cie->data_alignment_factor,
        .return_column = cie->return_address_register,
        .has_augmentation = cie->augmentation[0] == 'z',
        .instructions = {.at = cie->initial_instructions, .end = cie->initial_instructions_end},
    };
    Cursor data = cursor_over(cie->augmentation_data, cie->augmentation_data_size);
    for (const char *letter = cie->augmentation; *letter; letter++)
        if (*letter == 'R')
            common.pointer_encoding = (uint8_t)cursor_fixed(&data, 1);
        else if (*letter == 'L')
            cursor_fixed(&data, 1);
        else if (*letter == 'P')
            cfi_read_pointer(&reader->section, &data, cursor_fixed(&data, 1) & 0x0f);
        else if (*letter == 'S')
            common.is_signal_frame = true;
    if (data.failed || common.instructions.at > common.instructions.end)
        return false;

    reader->common = common;
    reader->common_at = at;
    return true;
}

/* Returns false if the entry is malformed. A description of something that is not code has an empty range. */
static bool read_function(CfiReader *reader, const Dwarf_FDE *fde, CfiFunction *function)
{
    if (!read_common(reader, fde->CIE_pointer) || fde->start > fde->end)
        return false;
    *function = (CfiFunction){
        .section = &reader->section,
        .common = &reader->common,
        .instructions = {.at = fde->start, .end = fde->end},
    };
    Cursor *cursor = &function->instructions;
    function->address = cfi_read_pointer(&reader->section, cursor, reader->common.pointer_encoding);
    uint64_t size = cfi_read_pointer(&reader->section, cursor, reader->common.pointer_encoding & 0x0f);
    if (reader->common.has_augmentation)
        cursor_take(cursor, cursor_varint(cursor));
    /* Linkers leave the descriptions of discarded functions at address 0. */
    if (function->address)
        elf_file_code_range(reader->binary, function->address, size, &function->start, &function->end);
    return !cursor->failed;
}

static int visit_section(ElfFile *binary, CfiSection section, CfiVisit visit, void *context)
{
    CfiReader reader = {.binary = binary, .section = section, .common_at = UINT64_MAX};
    reader.data =
        (Elf_Data){.d_buf = (void *)section.bytes.at, .d_size = (size_t)(section.bytes.end - section.bytes.at)};
    const char *damaged = section.is_eh_frame ? "its .eh_frame is malformed" : "its .debug_frame is malformed";

    for (Dwarf_Off at = 0, next; at < reader.data.d_size; at = next) {
        Dwarf_CFI_Entry entry;
        CfiFunction function;
        next = at;
        int state = next_entry(&reader, at, &next, &entry);
        if (state > 0)
            break;
        if (state < 0 || next <= at) {
            elf_file_note_damage(binary, damaged);
            break;
        }
        if (dwarf_cfi_cie_p(&entry))
            continue;
        if (!read_function(&reader, &entry.fde, &function)) {
            elf_file_note_damage(binary, damaged);
            continue;
        }
        if (function.start >= function.end)
            continue;
        int r = visit(context, &function);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Without section headers, the start of .eh_frame is the first field of .eh_frame_hdr. It ends in a zero length. */
static CfiSection find_eh_frame(ElfFile *binary)
{
    CfiSection section = {.is_eh_frame = true};
    section.bytes = elf_file_section_bytes(binary, ".eh_frame", &section.address);

    GElf_Phdr segment;
    for (int i = 0; !section.bytes.at && gelf_getphdr(binary->elf, i, &segment); i++) {
        if (segment.p_type != PT_GNU_EH_FRAME)
            continue;
        CfiSection header = {.bytes = elf_file_bytes_at(binary, segment.p_vaddr), .address = segment.p_vaddr};
        Cursor cursor = header.bytes;
        section.address = cfi_read_pointer(&header, &cursor, (uint8_t)(cursor_fixed(&cursor, 4) >> 8));
        if (!cursor.failed)
            section.bytes = elf_file_bytes_at(binary, section.address);
    }
    return section;
}

int cfi_each_function(ElfFile *binary, ElfFile *debug, CfiVisit visit, void *context)
{
    int r = visit_section(binary, find_eh_frame(binary), visit, context);
    if (r < 0)
        return r;

    CfiSection section = {.bytes = elf_file_section_bytes(binary, ".debug_frame", NULL)};
    if (!section.bytes.at && debug)
        section.bytes = elf_file_section_bytes(debug, ".debug_frame", NULL);
    return visit_section(binary, section, visit, context);
}
