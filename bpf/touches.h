/*
 * The hooks on page faults. They look only at each block's tracked page, so a later fault on that page always replaces
 * what an earlier one said. A fault there gets its stack with a chance that keeps each process to an allowance.
 *
 * The hooks run before the kernel knows what a fault is. Many add no anonymous page: they map a file or the page of
 * zeros, copy a page after a fork, or only tell the kernel which NUMA node uses it. So a touch waits for the CPU's next
 * fault, and is sent only if the count of anonymous pages has moved by then.
 */
#pragma once

#include "bpf/draw.h"
#include "bpf/mappings.h"
#include "bpf/memory_counters.h"
#include "bpf/process_state.h"

/* Most brief programs stay below this, and their stacks would cost the most. */
#define TOUCHED_LEAST_BYTES (2 << 20)

/* Younger processes share their CPU's allowance, so that many of them cost no more than one. */
#define YOUNG_NS 1000000000
#define PACE_SLOTS 1024

/* A process that has just grown by a step has so many times the allowance. It cannot go on growing for long. */
#define GROWTH_STEP_BYTES (1 << 20)
#define GROWTH_LASTS_NS 1000000000
#define GROWTH_ALLOWANCES 8

/* Stacks a second for each process, in ALLOWANCE_UNITs. The daemon lowers it while they are too many in all. */
__u32 touch_allowance = 0;

typedef struct TouchCpu {
    __u64 spent_ns;                       /* by all the hooks of this object */
    __u64 count_address, changes_address; /* of the waiting touch's process; 0 while none waits */
    __s64 count;
    TouchRecord waiting;
    Pace young_pace;
} TouchCpu;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, TouchCpu);
} touch_cpus SEC(".maps");

typedef struct Toucher {
    Pace pace;
    __u64 start_ns; /* of the process that has the slot */
    __u64 peak_bytes, grown_ns;
} Toucher;

static Toucher touchers[PACE_SLOTS];

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct vm_fault {
    struct {
        unsigned long address;
    };
};

#pragma clang attribute pop

static __always_inline void touch_send(TouchRecord *touch)
{
    if (!ring_send(&touch->header, RECORD_TOUCH, sizeof *touch, RECORD_PARTS))
        losses_add(&totals.lost_touches, 1, touch->header.time_ns);
}

static __always_inline __u64 touch_take_stack(__u64 now_ns)
{
    Scratch *scratch = ring_is_past(STACK_PARTS) ? 0 : sample_begin(SCRATCH_OF_FAULT, SAMPLE_OF_TOUCH, now_ns);
    if (!scratch)
        return 0;
    __u64 stack_id = scratch->record.stack_id = new_stack_id();
    sample_add_kernel(scratch, 0);
    sample_add_current_task(SCRATCH_OF_FAULT);
    __sync_fetch_and_add(&totals.touch_stacks, 1);
    return sample_send(scratch, SCRATCH_OF_FAULT) ? stack_id : 0;
}

/* Returns N for a chance of one in N. */
static __always_inline __u32 touch_one_in(TouchCpu *cpu, struct task_struct *leader, __u64 bytes, __u64 now_ns)
{
    Toucher *toucher = &touchers[(__u32)leader->tgid % PACE_SLOTS];
    if (toucher->start_ns != leader->start_time)
        *toucher = (Toucher){toucher->pace, leader->start_time, bytes, 0};
    if (bytes >= toucher->peak_bytes + GROWTH_STEP_BYTES) {
        toucher->peak_bytes = bytes;
        toucher->grown_ns = now_ns;
    }
    __u64 allowance = *(volatile __u32 *)&touch_allowance;
    if (now_ns < toucher->grown_ns + GROWTH_LASTS_NS)
        allowance *= GROWTH_ALLOWANCES;

    Pace *pace = now_ns < leader->start_time + YOUNG_NS ? &cpu->young_pace : &toucher->pace;
    __u32 count = pace_count(pace, now_ns);
    return (__u32)((__u64)(count > pace->before ? count : pace->before) * ALLOWANCE_UNIT / allowance) + 1;
}

/* Fills in the CPU's record, and returns whether the fault is one to tell of. */
__noinline int touch_prepare(__u64 address, __u32 block_count)
{
    struct task_struct *task = bpf_get_current_task_btf(), *leader = task->group_leader;
    TouchCpu *cpu = bpf_map_lookup_elem(&touch_cpus, &(__u32){0});
    if (!cpu || !task->mm || task->flags & (PF_KTHREAD | PF_EXITING) || !scope_contains(task))
        return 0;
    __u64 space = address_of(task->mm);
    __s64 bytes = count_at(space_count_address(space, MEMORY_ANONYMOUS), 0) << process_settings.page_bits;
    if (bytes < TOUCHED_LEAST_BYTES)
        return 0;

    __u64 now_ns = bpf_ktime_get_ns();
    TouchRecord *touch = &cpu->waiting;
    *touch = (TouchRecord){{.time_ns = now_ns},
                           leader->start_time,
                           task_number(leader),
                           block_count,
                           address,
                           (__u64)bytes,
                           .page_bits = process_settings.page_bits};
    __u32 one_in = touch_one_in(cpu, leader, (__u64)bytes, now_ns);
    if (bpf_get_prandom_u32() % one_in == 0) {
        struct vm_area_struct *mapping = mapping_at((void *)space, address);
        int is_of_file = mapping && BPF_CORE_READ(mapping, vm_ops);
        touch->stack = is_of_file ? 0 : touch_take_stack(now_ns);
        touch->weight = one_in;
    }
    cpu->spent_ns += bpf_ktime_get_ns() - now_ns + (FAULT_HOOK_NS << BLOCK_PAGE_BITS);
    return touch->pid != 0;
}

static __always_inline int on_fault(__u64 address)
{
    TouchCpu *cpu = bpf_map_lookup_elem(&touch_cpus, &(__u32){0});
    if (!cpu)
        return 0;
    if (cpu->count_address) {
        if (count_at(cpu->count_address, cpu->changes_address) != cpu->count)
            touch_send(&cpu->waiting);
        cpu->count_address = 0;
    }
    __u64 page = address >> process_settings.page_bits;
    if (page != tracked_page_of(page >> BLOCK_PAGE_BITS) || !touch_prepare(address, 1))
        return 0;

    struct task_struct *task = bpf_get_current_task_btf();
    __u64 space = address_of(task->mm);
    cpu->changes_address = current_changes_address(task, space);
    cpu->count_address = space_count_address(space, MEMORY_ANONYMOUS);
    cpu->count = count_at(cpu->count_address, cpu->changes_address);
    return 0;
}

/* A fault that the kernel will not serve, as when BPF reads a page that is absent, may come inside another's hook. */
static __always_inline int fault_is_served(void)
{
    return !bpf_get_current_task_btf()->pagefault_disabled;
}

/* Either these two are loaded, or the third. Only x86 has the tracepoints, which cost less. */
SEC("raw_tp/page_fault_user")
int on_user_fault(__u64 *arguments)
{
    return on_fault(arguments[0]);
}

SEC("raw_tp/page_fault_kernel")
int on_kernel_fault(__u64 *arguments)
{
    return fault_is_served() ? on_fault(arguments[0]) : 0;
}

SEC("perf_event")
int on_fault_event(struct bpf_perf_event_data *context)
{
    return fault_is_served() ? on_fault(context->addr) : 0;
}

/* If the kernel falls back to small pages, their own faults replace this one, and the others are found absent. */
SEC("kprobe")
int on_huge_fault(struct pt_regs *context)
{
    __u64 arguments[ARCH_ARGUMENT_COUNT];
    arch_copy_arguments(context, arguments);
    TouchCpu *cpu = bpf_map_lookup_elem(&touch_cpus, &(__u32){0});
    if (!cpu)
        return 0;
    cpu->count_address = 0;
    __u32 page_count_bits = process_settings.page_bits - 3; /* those of one table */
    __u64 huge_bytes = 1ull << (process_settings.page_bits + page_count_bits);
    struct vm_fault *fault = (void *)arguments[0];
    __u64 address = BPF_CORE_READ(fault, address) & ~(huge_bytes - 1);
    if (touch_prepare(address, 1u << (page_count_bits - BLOCK_PAGE_BITS)))
        touch_send(&cpu->waiting);
    return 0;
}
