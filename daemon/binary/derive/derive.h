/*
 * Unwind rules for code that has no description, such as hand-written assembly. They are worked out backwards from each
 * return, since a stripped file does not say where its functions start. What is left never returns. In a C library,
 * that is followed forwards from where a function may start.
 */
#pragma once

#include "binary/elf_file.h"
#include "bpf/unwind.h"

typedef struct OffsetRange {
    uint32_t start, end;
} OffsetRange;

typedef ARRAY(OffsetRange) OffsetRanges;

typedef struct DerivedRow {
    uint32_t start, end;
    UnwindRule rule;
} DerivedRow;

/* Both are sorted. */
typedef struct DerivedCode {
    ARRAY(DerivedRow) rows;
    OffsetRanges functions;
} DerivedCode;

void derived_code_release(DerivedCode *code);

/* Fills a zeroed one from the code outside `described`, which it sorts. 0 or -ENOMEM. */
int derived_code_read(ElfFile *binary, OffsetRanges *described, DerivedCode *code);
