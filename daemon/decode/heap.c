#include "decode/heap.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "decode/heap_blocks.h"

/* The counter's points last a hundredth of the heap's age, within these bounds, or as long as nothing changes. */
#define LEAST_STEP_NS NS_PER_MS
#define MOST_STEP_NS (100 * NS_PER_MS)

#define MAX_DISPLACED 16

/*
 * A realloc that moves is seen only after it has released its old block, so another thread may be seen to get that
 * address first. The old block then waits here for the realloc, which must not release the new one.
 */
typedef struct Displaced {
    uint64_t address, size;
    uint32_t by_tid;
} Displaced;

struct Heap {
    HeapOptions options;
    Buffer labels; /* the track's, and then the pid */
    Track track;
    HeapBlocks blocks;
    uint64_t allocations, live_bytes;
    Displaced displaced[MAX_DISPLACED];
    size_t next_displaced;

    /* The counter's next point, which is summed up to `summed_ns` and is due at `due_ns`. All are 0 at first. */
    int64_t born_ns, point_ns, summed_ns, due_ns;
    double integral_ns;
};

Heap *heap_new(const HeapOptions *options)
{
    Heap *heap = malloc(sizeof *heap);
    if (!heap)
        return NULL;
    *heap = (Heap){.options = *options, .blocks.budget = options->budget};
    char pid[16];
    snprintf(pid, sizeof pid, "%" PRIu32, options->id.pid);
    buffer_append(&heap->labels, options->labels.bytes, options->labels.size);
    labels_add(&heap->labels, LABEL_PID, options->id.pid ? pid : "");
    heap->track =
        (Track){&profile_type_heap_change, {buffer_text(&heap->labels), options->labels.size}, .process = options->id};
    if (!heap->labels.failed)
        return heap;
    heap_free(heap);
    return NULL;
}

void heap_free(Heap *heap)
{
    if (!heap)
        return;
    heap_blocks_release(&heap->blocks);
    buffer_release(&heap->labels);
    free(heap);
}

static void sum_until(Heap *heap, int64_t time_ns)
{
    if (time_ns <= heap->summed_ns)
        return;
    heap->integral_ns += (double)heap->live_bytes * (double)(time_ns - heap->summed_ns);
    heap->summed_ns = time_ns;
}

static void begin_point(Heap *heap, int64_t time_ns)
{
    heap->point_ns = time_ns;
    heap->summed_ns = time_ns;
    heap->integral_ns = 0;
    heap->due_ns = time_ns + MINIMUM(MAXIMUM((time_ns - heap->born_ns) / 100, LEAST_STEP_NS), MOST_STEP_NS);
}

static void end_point(Heap *heap, int64_t time_ns)
{
    sum_until(heap, time_ns);
    Point point = {heap->point_ns, heap->summed_ns - heap->point_ns, 0};
    if (!point.duration_ns)
        return;
    point.value = heap->integral_ns / (double)point.duration_ns;
    Sink *sink = heap->options.sink;
    sink->add_points(sink, &(Counter){COUNTER_HEAP_LIVE, UNIT_BYTES, labels_in(&heap->labels)}, &point, 1);
    begin_point(heap, heap->summed_ns);
}

void heap_advance(Heap *heap, int64_t time_ns)
{
    if (!heap->due_ns)
        return;
    /* What changed before a long stillness gets a point of its own. */
    if (heap->summed_ns > heap->point_ns && time_ns - heap->due_ns > heap->due_ns - heap->point_ns)
        end_point(heap, heap->due_ns);
    end_point(heap, time_ns);
}

static void record(Heap *heap, const HeapChange *change)
{
    if (!heap->due_ns)
        begin_point(heap, heap->born_ns = change->time_ns);
    else if (change->time_ns >= heap->due_ns)
        heap_advance(heap, change->time_ns);
    sum_until(heap, change->time_ns);
    heap->options.sink->add_heap_change(heap->options.sink, &heap->track, change);
}

static void untag(const Heap *heap, uint32_t tag)
{
    if (tag && heap->options.untag)
        heap->options.untag(heap->options.context, tag);
}

static void record_release(Heap *heap, HeapChangeKind kind, const HeapBlock *block, int64_t time_ns, uint32_t tid)
{
    uint64_t age_ns = time_ns > block->time_ns ? (uint64_t)time_ns - (uint64_t)block->time_ns : 0;
    record(heap, &(HeapChange){kind, tid, time_ns, block->size, 0, heap->allocations - 1 - block->ordinal,
                               (int64_t)MINIMUM(age_ns, TRACK_MAX_NUMBER - 1)});
    heap->live_bytes -= block->size;
    untag(heap, block->tag);
}

static HeapBlock *find_block(const Heap *heap, uint64_t address)
{
    HeapBlock *block = address && heap->blocks.count ? heap_blocks_slot(&heap->blocks, address) : NULL;
    return block && block->address ? block : NULL;
}

void heap_release(Heap *heap, int64_t time_ns, uint32_t tid, uint64_t address)
{
    HeapBlock *block = find_block(heap, address);
    if (!block)
        return record(heap, &(HeapChange){address ? HEAP_UNKNOWN_RELEASE : HEAP_NULL_RELEASE, tid, .time_ns = time_ns});
    record_release(heap, HEAP_RELEASE, block, time_ns, tid);
    heap_blocks_remove(&heap->blocks, block);
}

/* Returns the old block's size, or 0 if that is unknown. */
static uint64_t release_for_realloc(Heap *heap, const HeapCall *call)
{
    HeapBlock *block = find_block(heap, call->old_address);
    for (size_t i = 0; block && block->has_displaced && call->address != call->old_address && i < MAX_DISPLACED; i++) {
        Displaced *displaced = &heap->displaced[i];
        if (displaced->address == call->old_address && displaced->by_tid != call->tid) {
            block->has_displaced = false;
            return EXCHANGE(*displaced, (Displaced){0}).size;
        }
    }
    uint64_t size = block ? block->size : 0;
    heap_release(heap, call->time_ns, call->tid, call->old_address);
    return size;
}

/* Returns whether the call's block can be kept. If not, it counts the loss. */
static bool make_room_for(Heap *heap, const HeapCall *call)
{
    Sink *sink = heap->options.sink;
    if (call->size >= TRACK_MAX_NUMBER) {
        sink->lose(sink, SOURCE_HEAP, LOSS_INVALID, 1);
        return false;
    }
    int r = heap_blocks_reserve(&heap->blocks);
    if (r < 0)
        sink->lose(sink, SOURCE_HEAP, r == -E2BIG ? LOSS_PAST_LIMIT : LOSS_NO_MEMORY, 1);
    return r >= 0;
}

void heap_allocate(Heap *heap, const HeapCall *call)
{
    HeapChange change = {call->function, call->tid, call->time_ns, .size = call->size};
    bool has_failed = !call->address && call->size;
    if (call->old_address && !has_failed)
        change.previous_size = release_for_realloc(heap, call);
    if (has_failed)
        record(heap, &(HeapChange){HEAP_FAILURE, call->tid, .time_ns = call->time_ns});
    if (!call->address || !make_room_for(heap, call))
        return untag(heap, call->tag);

    HeapBlock *block = heap_blocks_slot(&heap->blocks, call->address);
    bool displaces = block->address;
    if (displaces) {
        heap->displaced[heap->next_displaced++ % MAX_DISPLACED] = (Displaced){block->address, block->size, call->tid};
        record_release(heap, HEAP_REUSE, block, call->time_ns, call->tid);
    }
    heap->blocks.count += !displaces;
    *block = (HeapBlock){call->address, call->size, heap->allocations++, call->time_ns, call->tag, displaces};
    record(heap, &change);
    heap->live_bytes += call->size;
}

void heap_each_tagged(const Heap *heap, void (*visit)(void *context, uint32_t tag, uint64_t size), void *context)
{
    for (size_t i = 0; i < heap->blocks.slot_count; i++)
        if (heap->blocks.slots[i].address && heap->blocks.slots[i].tag)
            visit(context, heap->blocks.slots[i].tag, heap->blocks.slots[i].size);
}
