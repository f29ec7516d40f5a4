/* The heap of one process: from calls of the allocator, however they were captured, to changes and live bytes. */
#pragma once

#include "model/window/sink.h"

typedef struct HeapCall {
    HeapChangeKind function; /* one that allocates */
    uint32_t tid;
    int64_t time_ns;
    uint64_t size;        /* in all, so for calloc the product */
    uint64_t address;     /* 0 if it failed */
    uint64_t old_address; /* realloc's */
    uint32_t tag;         /* the caller's own, kept with the block */
} HeapCall;

typedef struct HeapOptions {
    Sink *sink; /* gets the changes, the losses and the counter heap_live */
    ProcessId id;
    Labels labels;  /* without the pid. They are copied */
    size_t *budget; /* the bytes that heaps may still take. Allocations past it are lost */
    /* Or NULL. Called when a block whose tag is not 0 is released, or could not be kept. */
    void (*untag)(void *context, uint32_t tag);
    void *context;
} HeapOptions;

typedef struct Heap Heap;

/* NULL if out of memory. */
Heap *heap_new(const HeapOptions *options);
void heap_free(Heap *heap);

/* Calls come in the order of their time: an allocation's is when it returned, and a release's when it began. */
void heap_allocate(Heap *heap, const HeapCall *call);
void heap_release(Heap *heap, int64_t time_ns, uint32_t tid, uint64_t address);

/* Delivers the counter up to this time. Call it before each window ends, and at the end. */
void heap_advance(Heap *heap, int64_t time_ns);

/* Visits the live blocks whose tag is not 0. */
void heap_each_tagged(const Heap *heap, void (*visit)(void *context, uint32_t tag, uint64_t size), void *context);
