/*
 * Finds a mapping of another process, by reading the kernel's tree of them with no lock. bpf_find_vma would take the
 * lock, but in kernels before September 2026 it does so without holding the address space, which may be freed under it.
 */
#pragma once

#include "bpf/kernel.h"

/* A pointer to a node of a maple tree has the node's type in its low bits. See include/linux/maple_tree.h. */
#define MAPLE_LOW_BITS 255ull
#define MAPLE_TYPE(pointer) ((pointer) >> 3 & 15)
#define MAPLE_LEAF 1
#define MAPLE_RANGES_WITH_GAPS 3
#define MAPLE_MOST_PIVOTS 15
#define MAPLE_MOST_LEVELS 8

/* A writer holds the lock, or someone waits for it. */
#define RWSEM_BUSY 3

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct maple_range_64 {
    unsigned long pivot[1];
    void *slot[1];
};

struct maple_arange_64 {
    unsigned long pivot[1];
    void *slot[1];
};

#pragma clang attribute pop

/* What a node has for an address: another node, or in a leaf a mapping. Each pivot is the last address of its slot. */
__noinline __u64 maple_step(__u64 pointer, __u64 address)
{
    __u64 node = pointer & ~MAPLE_LOW_BITS, pivots[MAPLE_MOST_PIVOTS] = {0}, entry = 0;
    __u64 pivots_at = bpf_core_field_offset(struct maple_range_64, pivot);
    __u64 slots_at = MAPLE_TYPE(pointer) == MAPLE_RANGES_WITH_GAPS ? bpf_core_field_offset(struct maple_arange_64, slot)
                                                                   : bpf_core_field_offset(struct maple_range_64, slot);
    bpf_probe_read_kernel(pivots, sizeof pivots, (void *)(node + pivots_at));
    __u64 slot = 0, count = (slots_at - pivots_at) / sizeof *pivots;
    while (slot < MAPLE_MOST_PIVOTS && slot < count && pivots[slot] < address && (pivots[slot] || !slot))
        slot++;
    bpf_probe_read_kernel(&entry, sizeof entry, (void *)(node + slots_at + slot * sizeof entry));
    return entry;
}

/* NULL if there is none, or the tree has changed meanwhile. Nothing holds it, so read it with BPF_CORE_READ. */
static __always_inline struct vm_area_struct *mapping_at(struct mm_struct *space, __u64 address)
{
    __u64 entry = (__u64)BPF_CORE_READ(space, mm_mt.ma_root);
    for (int level = 0, is_leaf = 0; level < MAPLE_MOST_LEVELS && entry && !is_leaf; level++) {
        is_leaf = MAPLE_TYPE(entry) == MAPLE_LEAF;
        entry = maple_step(entry, address);
    }
    struct vm_area_struct *mapping = (void *)entry;
    int holds_address = BPF_CORE_READ(mapping, vm_start) <= address && address < BPF_CORE_READ(mapping, vm_end);
    return holds_address ? mapping : 0;
}

/* Whether a reader of its memory would have to wait. A real-time kernel has another kind of lock, and says no. */
static __always_inline int mappings_are_locked(struct mm_struct *space)
{
    return bpf_core_field_exists(space->mmap_lock.count) && BPF_CORE_READ(space, mmap_lock.count.counter) & RWSEM_BUSY;
}
