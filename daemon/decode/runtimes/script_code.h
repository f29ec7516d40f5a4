/* What BPF has copied of the code of Perl, PHP and Ruby: names as each language writes them, and Ruby's lines. */
#pragma once

#include "base/buffer.h"
#include "bpf/script_records.h"

/* Whether it is a ScriptCodeRecord that is safe to read. */
bool script_code_is_valid(const RuntimeRecord *record);

/* A zeroed one is empty. */
typedef struct ScriptCode {
    Buffer name, source;
    Buffer lines;      /* for ruby_line_of */
    bool is_generated; /* it was compiled from a string */
} ScriptCode;

void script_code_release(ScriptCode *code);

/* Of a valid record, by its runtime. 0 or -ENOMEM. */
int script_code_decode(const ScriptCodeRecord *record, ScriptCode *ret);

/* The line of the instruction at this position; 0 if the table does not have it. */
uint32_t ruby_line_of(Cursor lines, uint32_t position);
