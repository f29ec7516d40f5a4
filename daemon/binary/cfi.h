/* Finds the frame descriptions (FDEs) in .eh_frame and .debug_frame. */
#pragma once

#include "binary/elf_file.h"

typedef struct CfiSection {
    Cursor bytes;
    uint64_t address;
    bool is_eh_frame;
} CfiSection;

/* What the descriptions that name one CIE share. */
typedef struct CfiCommon {
    uint64_t code_alignment, return_column;
    int64_t data_alignment;
    uint8_t pointer_encoding;
    bool has_augmentation, is_signal_frame;
    Cursor instructions;
} CfiCommon;

typedef struct CfiFunction {
    const CfiSection *section;
    const CfiCommon *common;
    uint64_t address;
    uint32_t start, end; /* file offsets */
    Cursor instructions;
} CfiFunction;

typedef int (*CfiVisit)(void *context, const CfiFunction *function);

/*
 * Visits each description of code in `binary`: from .eh_frame, found by section or by program header, and then from
 * .debug_frame, its own or that of `debug` (may be NULL). Stops at a negative result. Damage is noted in `binary`.
 */
int cfi_each_function(ElfFile *binary, ElfFile *debug, CfiVisit visit, void *context);

/* Reads a pointer in one of the DW_EH_PE encodings. */
uint64_t cfi_read_pointer(const CfiSection *section, Cursor *cursor, uint8_t encoding);
