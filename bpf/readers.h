/* Every reader in EACH_RUNTIME_READER, and the map that says which of them a program needs. */
#pragma once

#include "bpf/reader.h"

#include "bpf/go.h"
#include "bpf/hotspot.h"
#include "bpf/perl.h"
#include "bpf/php.h"
#include "bpf/python.h"
#include "bpf/ruby.h"
#include "bpf/v8.h"

/* By a sample's `program`. The daemon adds an entry once it has seen a runtime in one of the program's stacks. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, RUNTIME_MAX_PROGRAMS);
    __type(key, __u64);
    __type(value, RuntimeLayout);
} runtime_layouts SEC(".maps");

#define READER_SCRATCH_MEMBER(kind, prefix, name) struct prefix##_scratch prefix;

typedef union ReaderScratch {
    EACH_RUNTIME_READER(READER_SCRATCH_MEMBER)
} ReaderScratch;

/* Notes the task's program in the sample, and its layout in the tail. Returns its runtime. */
static __always_inline RuntimeKind readers_find(SampleRecord *sample, RuntimeTail *tail, struct task_struct *task)
{
    if (!settings.readers)
        return RUNTIME_NONE;
    struct inode *inode = task->mm->exe_file->f_inode;
    sample->program = reader_mix(reader_mix(0, inode->i_ino), (__u64)inode->i_size);
    const RuntimeLayout *layout = bpf_map_lookup_elem(&runtime_layouts, &sample->program);
    if (layout && layout->id == RUNTIME_LAYOUT_OF_EACH_PROCESS)
        layout = bpf_map_lookup_elem(&runtime_layouts, &(__u64){runtime_key_of_process(sample)});
    if (!layout)
        return RUNTIME_NONE;
    tail->layout = *layout;
    return layout->runtime;
}

/* Tags the sample, unless this reader's switch is off. The verifier then skips the reader's code. */
static __always_inline int reader_begin(const Reader *reader, RuntimeKind kind)
{
    if (!(settings.readers & RUNTIME_BIT(kind)))
        return 0;
    reader->sample->runtime = kind;
    reader->sample->layout_id = reader->tail->layout.id;
    return 1;
}
