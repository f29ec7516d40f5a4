/* Which file a process runs. */
#pragma once

#include "bpf/process_state.h"

#define PATH_MOST_DEPTH 24
#define FILE_NAME_SIZE 256

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

#pragma clang attribute pop

typedef struct PathNames {
    __u32 bytes;
    char names[PROCESS_MAX_PATH_BYTES + FILE_NAME_SIZE];
} PathNames;

/* Reads a file's names, innermost first, up to the root of its mount namespace. A longer path loses its start. */
__noinline int path_read(__u64 file, PathNames *path)
{
    if (!path)
        return 0;
    struct dentry *entry = BPF_CORE_READ((struct file *)file, f_path.dentry);
    struct mount *mount =
        (void *)((char *)BPF_CORE_READ((struct file *)file, f_path.mnt) - bpf_core_field_offset(struct mount, mnt));
    volatile __u32 *used = &path->bytes; /* see cgroup_read_names */
    *used = 0;
    for (int depth = 0; depth < PATH_MOST_DEPTH && entry; depth++) {
        if (entry == BPF_CORE_READ(mount, mnt.mnt_root)) {
            struct mount *parent = BPF_CORE_READ(mount, mnt_parent);
            if (parent == mount)
                break;
            entry = BPF_CORE_READ(mount, mnt_mountpoint);
            mount = parent;
            continue;
        }
        __u64 at = *used;
        if (at > PROCESS_MAX_PATH_BYTES)
            break;
        long size = bpf_probe_read_kernel_str(path->names + at, FILE_NAME_SIZE, BPF_CORE_READ(entry, d_name.name));
        if (size <= 0 || *used + size > PROCESS_MAX_PATH_BYTES)
            break;
        *used += (__u32)size;
        struct dentry *parent = BPF_CORE_READ(entry, d_parent);
        entry = parent == entry ? 0 : parent;
    }
    return 0;
}

/* Sends a sample with one frame, in the executable, so that the daemon finds that file. Returns its id, or 0. */
static __always_inline __u64 program_send_sample(struct task_struct *task)
{
    Scratch *scratch =
        ring_is_past(STACK_PARTS) ? 0 : sample_begin(SCRATCH_OF_PROGRAM, SAMPLE_OF_PROGRAM, bpf_ktime_get_ns());
    if (!scratch)
        return 0;
    SampleRecord *record = &scratch->record;
    __u64 stack_id = record->stack_id = new_stack_id();
    sample_add_identity(scratch, task);
    record->flags = (record->flags & SAMPLE_CGROUP_CUT) | SAMPLE_USER;
    record->state.registers[ARCH_PC] = task->mm->start_code;
    record->state.known = UNWIND_ALL_REGISTERS;
    record->state.interrupted = 1;
    return sample_send(scratch, SCRATCH_OF_PROGRAM) ? stack_id : 0;
}
