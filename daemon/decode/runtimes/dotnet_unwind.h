/* Unwind rules for .NET's code on x86-64, which describes its prologues as Windows does. */
#pragma once

#include "bpf/unwind.h"
#include "decode/runtimes/remote_memory.h"

typedef struct DotnetFrame {
    uint64_t function, unwind_data; /* their addresses */
    uint64_t next_instruction;
    bool is_leaf;
} DotnetFrame;

/* Its kind is UNWIND_UNKNOWN if the data is unsound. */
UnwindRule dotnet_unwind_rule(RemoteMemory *memory, const DotnetFrame *frame);
