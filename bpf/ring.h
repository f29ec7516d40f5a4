/* The one ring that all of a collector's programs write to, so that their records are in one order. */
#pragma once

#include "bpf/task.h"

#define RING_WAKEUP_INTERVAL_NS 1000000

/* How full a kind of record may make the ring, in sixteenths: what matters less leaves room for what matters more. */
#define RING_PARTS 16
#define RING_WAKEUP_PARTS 4

/* Samples stop short of the end. Small ones would go on fitting there when large ones do not, and skew the profile. */
#define RING_SAMPLE_PARTS 15

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

__u64 ring_woken_ns = 0;

static __always_inline int ring_is_past(__u64 parts)
{
    return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) >= settings.ring_bytes / RING_PARTS * parts;
}

/* The daemon sleeps until the ring fills. Waking it takes an interrupt, so not every record that follows does. */
static __always_inline __u64 ring_wakeup_flag(__u64 now_ns)
{
    if (!ring_is_past(RING_WAKEUP_PARTS) || now_ns < ring_woken_ns + RING_WAKEUP_INTERVAL_NS)
        return BPF_RB_NO_WAKEUP;
    ring_woken_ns = now_ns;
    return BPF_RB_FORCE_WAKEUP;
}

/* What an iterator returns. After the second, the daemon's read fails with EAGAIN, and the next starts with the same
 * task. */
#define ITERATOR_NEXT 0
#define ITERATOR_AGAIN 1

static __always_inline void ring_wake_daemon(void)
{
    void *nothing = bpf_ringbuf_reserve(&ring, sizeof(__u64), 0);
    if (nothing)
        bpf_ringbuf_discard(nothing, BPF_RB_FORCE_WAKEUP);
}

/* For a record of a fixed size, whose time is set. Returns whether it was sent. */
static __always_inline int ring_send(RecordHeader *record, __u32 kind, __u32 size, __u64 parts)
{
    record->kind = kind;
    record->size = size;
    return !ring_is_past(parts) && !bpf_ringbuf_output(&ring, record, size, ring_wakeup_flag(record->time_ns));
}
