/* A thread's hits of uprobes: what is kept of it between them, sending a record, and drawing its stack. */
#pragma once

/* A probe's program can be preempted, and keeps its scratch meanwhile. */
#define SCRATCH_COUNT 4
#define SAMPLE_HAS_DETAIL

#include "bpf/draw.h"
#include "bpf/sample.h"
#include "bpf/uprobes.h"

/* How full each may make the ring. A lost release would leave a block in doubt, so those come last. */
#define STACK_RING_PARTS 10
#define HIT_RING_PARTS 14

/* In each period, a place has about this many stacks before it is thinned out, and then about as many again each time
 * that its bytes treble. */
#define PLACE_STACKS 1024
#define PLACE_PERIOD_BITS 32
#define PLACE_SLOTS 16384
#define LEAST_STRATUM 1
#define MOST_STRATUM (512 * 1024)

/* Stacks earn 32 MiB a second. Past a debt of 400 ms, each further step halves the chance of one. */
#define STACK_NS_PER_BYTE 30
#define STACK_LEAST_BYTES 4096
#define STACK_FREE_DEBT_NS 400000000
#define STACK_DEBT_STEP_NS 20000000

/* A function as it was entered. */
typedef struct CallEntry {
    __u64 pc, sp, return_address;
} CallEntry;

typedef struct Caller {
    __u64 exec_id, name[SAMPLE_NAME_SIZE / 8]; /* as the daemon was last told */
    struct pt_regs registers;
    __u64 arguments[2 * ARCH_ARGUMENT_COUNT]; /* from 1 */
    HitRecord hit;

    /* The outermost allocation that it is in, if the entry's sp is set; and its last release. */
    CallEntry allocating, releasing;
    __u64 size, old_address, result_at, released;
    __u16 function;
} Caller;

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, Caller);
} callers SEC(".maps");

typedef struct CallSite {
    Strata strata;
    __u64 period, bytes;
} CallSite;

static CallSite places[PLACE_SLOTS] = {0};
UprobeTotals totals = {0};
__u64 stacks_paid_ns = 0;
__u32 stack_ids = 0;

static __always_inline Caller *caller_get(__u64 flags)
{
    return bpf_task_storage_get(&callers, bpf_get_current_task_btf(), 0, flags);
}

/* Sends the current task. For a stack, `pc` is put in its innermost frame. Returns the record's size, or 0. */
__noinline __u32 hit_send_task(__u32 purpose, __u64 pc, __u64 weight, __u64 size)
{
    struct task_struct *task = bpf_get_current_task_btf();
    Caller *caller = caller_get(0);
    Scratch *scratch = 0;
    __u32 slot = 0;
    while (caller && slot < SCRATCH_COUNT && !(scratch = sample_begin(slot, purpose, caller->hit.header.time_ns)))
        slot++;
    if (!scratch)
        return 0;
    SampleRecord *record = &scratch->record;
    record->stack_id = caller->hit.stack_id;
    scratch->detail = (SampleDetail){.weight = weight, .event = caller->hit.subject};
    *(HitDraw *)scratch->detail.raw = (HitDraw){size, caller->hit.values[0]};
    sample_add_identity(scratch, task);
    if (pc)
        sample_read_user(record, &scratch->registers, task);
    if (record->flags & SAMPLE_USER) {
        record->state.registers[ARCH_PC] = pc;
        record->state.code = ARCH_CODE_OUTSIDE_FRAME;
        sample_unwind(scratch, task);
    }
    __u32 bytes = sample_write(slot) ? record->header.size : 0;
    sample_drop(scratch);
    return bytes;
}

/* Tells the daemon who the thread is, unless it knows. */
static __always_inline void caller_introduce(Caller *caller, struct task_struct *task)
{
    __u64 name[SAMPLE_NAME_SIZE / 8];
    __builtin_memcpy(name, task->comm, sizeof name);
    if (caller->exec_id == task->self_exec_id + 1 && caller->name[0] == name[0] && caller->name[1] == name[1])
        return;
    caller->hit.pid = task_number(task->group_leader);
    caller->hit.tid = task_number(task);
    if (caller->exec_id != task->self_exec_id + 1)
        caller->allocating.sp = caller->releasing.sp = 0;
    if (!hit_send_task(SAMPLE_OF_CALLER, 0, 0, 0))
        return;
    caller->exec_id = task->self_exec_id + 1;
    __builtin_memcpy(caller->name, name, sizeof name);
}

static __always_inline __u32 *pairing_losses_of(__u32 kind, __u32 subject)
{
    __u64 at = kind <= HIT_AGAIN          ? subject % UPROBES_MAX_SUBJECTS
               : kind <= HIT_MARK_END     ? PAIRS_OF_MARKS
               : kind <= HIT_RELEASE      ? PAIRS_OF_BLOCKS
               : kind <= HIT_CALLBACK_END ? PAIRS_OF_CALLBACKS
                                          : PAIRS_OF_BLOCKS;
    return &totals.pairing_losses[at];
}

static __always_inline void hit_stamp_losses(HitRecord *hit)
{
    hit->losses = *pairing_losses_of(hit->kind, hit->subject) + (__u32)totals.blackouts;
}

/* `is_half` says whether another hit is left without its other half. */
static __always_inline void hit_lose(__u64 *counts, __u32 kind, __u32 subject, int is_half)
{
    __sync_fetch_and_add(&counts[hit_family(kind)], 1);
    if (is_half)
        __sync_fetch_and_add(pairing_losses_of(kind, subject), 1);
}

/* There is no room for the hit of a thread that could not be introduced. */
static __always_inline void hit_send(Caller *caller, int is_release)
{
    HitRecord *hit = &caller->hit;
    hit_stamp_losses(hit);
    if (caller->exec_id != bpf_get_current_task_btf()->self_exec_id + 1 ||
        !ring_send(&hit->header, RECORD_HIT, sizeof *hit, is_release ? RING_PARTS : HIT_RING_PARTS))
        hit_lose(totals.lost_records, hit->kind, hit->subject, is_release || hit_family(hit->kind) != FAMILY_HEAP);
}

static __u32 hit_random(void)
{
    return bpf_get_prandom_u32();
}

/*
 * The weight of a stack for `size` bytes at a place, or 0 for none. Each place has its own strata, so that a busy one
 * does not hide a quiet one.
 */
__noinline __u64 hit_draw(__u32 hash, __u64 size, __u64 now_ns)
{
    __u64 at = hash;
    barrier_var(at);
    CallSite *shared = &places[at % PLACE_SLOTS], place = *shared;
    if (place.period != now_ns >> PLACE_PERIOD_BITS)
        place.period = now_ns >> PLACE_PERIOD_BITS, place.bytes = 0;
    __u64 stratum = place.bytes / PLACE_STACKS, paid_ns = stacks_paid_ns, steps = 0;
    stratum = stratum < LEAST_STRATUM ? LEAST_STRATUM : stratum > MOST_STRATUM ? MOST_STRATUM : stratum;
    if (paid_ns > now_ns + STACK_FREE_DEBT_NS)
        steps = (paid_ns - now_ns - STACK_FREE_DEBT_NS) / STACK_DEBT_STEP_NS;
    /* While the daemon is behind, the ring is for the counts. */
    __u64 parts = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) * RING_PARTS / (settings.ring_bytes ?: 1);
    steps += parts > RING_WAKEUP_PARTS ? 3 * (parts - RING_WAKEUP_PARTS) : 0;
    stratum <<= steps < 32 ? steps : 32;

    __u64 weight = draw_wait(&place.strata, size, stratum < 1u << 31 ? stratum : 1u << 31, hit_random);
    place.bytes += size;
    *shared = place;
    return weight;
}

/* Sends the hit's stack if that is drawn, and sets its stack id. `depth` tells the frame's place in the stack. */
static __always_inline void hit_add_stack(Caller *caller, __u32 purpose, const CallEntry *entry, __u64 depth,
                                          __u64 size)
{
    HitRecord *hit = &caller->hit;
    __u64 now_ns = hit->header.time_ns;
    hit->place = (__u32)((entry->return_address * 0x9e3779b97f4a7c15ull + depth) * 0xc2b2ae3d27d4eb4full >> 32);
    __u64 weight = hit_draw(hit->place, size, now_ns);
    if (!weight)
        return;
    hit->stack_id = __sync_fetch_and_add(&stack_ids, 1) << 1 | 1;
    __u64 bytes = ring_is_past(STACK_RING_PARTS) ? 0 : hit_send_task(purpose, entry->pc, weight, size);
    if (!bytes) {
        hit->stack_id = 0;
        __sync_fetch_and_add(&totals.lost_stacks[hit_family(hit->kind)], 1);
        return;
    }
    __u64 paid_ns = stacks_paid_ns > now_ns ? stacks_paid_ns : now_ns;
    stacks_paid_ns = paid_ns + (bytes > STACK_LEAST_BYTES ? bytes : STACK_LEAST_BYTES) * STACK_NS_PER_BYTE;
}
