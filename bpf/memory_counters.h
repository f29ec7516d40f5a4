/* The kernel's counts of an address space's pages, and the limits of a task's memory cgroups. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/process_records.h"

#define MOST_LIMIT_DEPTH 16
#define NO_LIMIT_PAGES (1ull << 40)

/* A cgroup charges in batches, and so is full a little before its limit. */
#define FULL_WITHIN_PAGES 1024

const volatile ProcessSettings process_settings = {0};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct bpf_array {
    void *pptrs[1];
};

/* Before Linux 6.2, each thread keeps its latest changes to itself. Since then, each CPU does. */
struct mm_struct___shared {
    struct {
        long count[MEMORY_KIND_COUNT];
    } rss_stat;
};

struct task_struct___caching {
    struct {
        int count[MEMORY_KIND_COUNT];
    } rss_stat;
};

struct percpu_counter {
    __s64 count;
    __s32 *counters;
};

struct mm_struct___for_each_cpu {
    struct percpu_counter rss_stat[MEMORY_KIND_COUNT];
};

struct page_counter {
    struct {
        long counter;
    } usage;
    unsigned long max;
};

struct mem_cgroup {
    struct page_counter memory;
};

#pragma clang attribute pop

/* Its values are never used. Their addresses show how far each CPU's data lie from a pointer to per-CPU data. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} yardstick SEC(".maps");

/* Makes a number of a pointer, which the verifier allows only by way of memory. */
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address = 0;
    bpf_probe_read_kernel(&address, sizeof address, &pointer);
    return address;
}

static __always_inline __u64 cpu_data_offset(__u32 cpu)
{
    struct bpf_array *array = (void *)address_of(&yardstick);
    return address_of(bpf_map_lookup_percpu_elem(&yardstick, &(__u32){0}, cpu)) - (__u64)BPF_CORE_READ(array, pptrs[0]);
}

static __always_inline int counts_are_for_each_cpu(void)
{
    return bpf_core_field_exists(((struct mm_struct___for_each_cpu *)0)->rss_stat[0].counters);
}

/* Each kernel has only some of these places. Inlined, their offsets would be loaded before the test of that. */
static __noinline __u64 counter_count_address(__u64 space, MemoryKind kind)
{
    return space + bpf_core_field_offset(struct mm_struct___for_each_cpu, rss_stat) +
           kind * bpf_core_type_size(struct percpu_counter) + bpf_core_field_offset(struct percpu_counter, count);
}

static __noinline __u64 counter_changes_pointer(__u64 space, MemoryKind kind)
{
    struct percpu_counter *counter =
        (void *)(counter_count_address(space, kind) - bpf_core_field_offset(struct percpu_counter, count));
    return (__u64)BPF_CORE_READ(counter, counters);
}

static __noinline __u64 shared_count_address(__u64 space, MemoryKind kind)
{
    return space + bpf_core_field_offset(struct mm_struct___shared, rss_stat) + kind * sizeof(long);
}

static __noinline __u64 cached_changes_address(__u64 task)
{
    return task + bpf_core_field_offset(struct task_struct___caching, rss_stat) + MEMORY_ANONYMOUS * sizeof(int);
}

/* Where the count is that lacks the latest changes. */
static __always_inline __u64 space_count_address(__u64 space, MemoryKind kind)
{
    return counts_are_for_each_cpu() ? counter_count_address(space, kind) : shared_count_address(space, kind);
}

/* Where the latest changes are that the current task makes to its anonymous pages, or 0. */
static __always_inline __u64 current_changes_address(struct task_struct *task, __u64 space)
{
    if (counts_are_for_each_cpu())
        return counter_changes_pointer(space, MEMORY_ANONYMOUS) + cpu_data_offset(bpf_get_smp_processor_id());
    return bpf_core_field_exists(struct task_struct___caching, rss_stat) ? cached_changes_address(address_of(task)) : 0;
}

static __always_inline __s64 count_at(__u64 count_address, __u64 changes_address)
{
    __s64 count = 0;
    __s32 changes = 0;
    bpf_probe_read_kernel(&count, sizeof count, (void *)count_address);
    if (changes_address)
        bpf_probe_read_kernel(&changes, sizeof changes, (void *)changes_address);
    return count + changes;
}

typedef struct PageSums {
    __u64 changes_at[MEMORY_KIND_COUNT];
    __s64 pages[MEMORY_KIND_COUNT];
} PageSums;

static long page_sums_add_cpu(__u64 cpu, PageSums *sums)
{
    __u64 offset = cpu_data_offset((__u32)cpu);
    for (MemoryKind kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
        __s32 changes = 0;
        bpf_probe_read_kernel(&changes, sizeof changes, (void *)(sums->changes_at[kind] + offset));
        sums->pages[kind] += changes;
    }
    return 0;
}

static __always_inline void space_read_sizes(__u64 space, __u64 sizes[MEMORY_KIND_COUNT])
{
    PageSums sums = {0};
    for (MemoryKind kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
        sums.pages[kind] = count_at(space_count_address(space, kind), 0);
        if (counts_are_for_each_cpu())
            sums.changes_at[kind] = counter_changes_pointer(space, kind);
    }
    if (counts_are_for_each_cpu())
        bpf_loop(process_settings.cpu_count, page_sums_add_cpu, &sums, 0);
    for (MemoryKind kind = 0; kind < MEMORY_KIND_COUNT; kind++)
        sizes[kind] = (__u64)(sums.pages[kind] & ~(sums.pages[kind] >> 63)) << process_settings.page_bits;
}

/* The memory cgroup of that set of cgroups, in a kernel that has those. */
static __always_inline struct cgroup_subsys_state *memory_state_of(__u64 cgroups)
{
    struct cgroup_subsys_state *state = 0;
    bpf_probe_read_kernel(&state, sizeof(void *),
                          (void *)(cgroups + bpf_core_field_offset(struct css_set, subsys) +
                                   sizeof(void *) * bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id)));
    return state;
}

__noinline int limits_list(__u64 cgroups, ProcessRecord *record)
{
    if (!record || !bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id))
        return 0;
    struct cgroup_subsys_state *state = memory_state_of(cgroups);
    __u32 count = 0;
    for (int depth = 0; state && depth < MOST_LIMIT_DEPTH; depth++, state = BPF_CORE_READ(state, parent)) {
        struct mem_cgroup *group = (void *)state;
        __u64 most_pages = BPF_CORE_READ(group, memory.max);
        if (most_pages >= NO_LIMIT_PAGES || count >= PROCESS_MAX_LIMITS)
            continue;
        LimitedCgroup *limited = &record->limited[count++];
        limited->id = BPF_CORE_READ(state, cgroup, kn, id);
        limited->limit_bytes = most_pages << process_settings.page_bits;
        limited->charged_bytes = (__u64)BPF_CORE_READ(group, memory.usage.counter) << process_settings.page_bits;
    }
    return 0;
}

/* The lowest of the limits that are reached. It leaves `limit` alone if none is. */
__noinline int limit_find_reached(__u64 cgroups, MemoryLimit *limit)
{
    if (!limit || !bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id))
        return 0;
    struct cgroup_subsys_state *state = memory_state_of(cgroups), *chosen = 0;
    __u64 chosen_pages = NO_LIMIT_PAGES;
    for (int depth = 0; state && depth < MOST_LIMIT_DEPTH; depth++, state = BPF_CORE_READ(state, parent)) {
        struct mem_cgroup *group = (void *)state;
        __u64 most_pages = BPF_CORE_READ(group, memory.max);
        if (most_pages >= chosen_pages ||
            (__u64)BPF_CORE_READ(group, memory.usage.counter) + FULL_WITHIN_PAGES < most_pages)
            continue;
        chosen = state;
        chosen_pages = most_pages;
    }
    if (!chosen)
        return 0;
    limit->bytes = chosen_pages << process_settings.page_bits;
    bpf_probe_read_kernel_str(limit->cgroup_name, sizeof limit->cgroup_name, BPF_CORE_READ(chosen, cgroup, kn, name));
    return 0;
}
