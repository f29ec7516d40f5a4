/*
 * Machine code that ordinary programs run but that no unwind data describes. Host only. Each function of an
 * architecture is given a stretch of code and reports rules for the parts that it recognises; a later report overrides
 * an earlier one.
 */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <string.h>

#include "bpf/unwind.h"

typedef struct ArchCode {
    const __u8 *bytes;
    size_t size;
    void (*report)(void *context, size_t from, size_t to, UnwindRule rule);
    void *context;
} ArchCode;

typedef struct ArchStretch {
    size_t from, to;
} ArchStretch;
