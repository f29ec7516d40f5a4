/*
 * Stacks that BPF sends ahead of the records that refer to them.
 *
 * A hook often has a stack before it knows what that will count for: a waker's stack is there at the waking, and the
 * wait's length only at the next switch. So it sends the stack at once under a new stack id, and later records carry
 * that id. A thread's labels travel in the same way, as an entry without frames.
 *
 * Unwinding may have to wait for a file. A record that refers to such a pending stack is held here until the stack is
 * done, and is then handed to the table's owner like any other.
 */
#pragma once

#include "base/clock.h"
#include "base/map.h"
#include "decode/event.h"

/* A woken thread may wait this long for a CPU and still find its waker's stack. Many wakings lead to no switch. */
#define REFERENCE_TIMEOUT_NS (5 * NS_PER_S)

typedef enum StackEntryKind {
    STACK_ENTRY_FRAMES,
    STACK_ENTRY_THREAD,
} StackEntryKind;

typedef struct StackEntry {
    uint64_t id;
    StackEntryKind kind;
    SamplePurpose purpose;
    bool is_pending;   /* it is still being unwound */
    uint64_t until_ns; /* no record after this time refers to it. The owner may change that */
    ProcessId process;
    uint32_t tid;
    uint32_t site;   /* these two are the owner's: where it was sampled... */
    uint64_t others; /* ...and how much else it stands for */
    size_t size;
    void *content;    /* a thread's packed labels, or frames, whose files are held */
    void *attachment; /* the owner's, or NULL. It is freed with the entry */
} StackEntry;

/* Gets a record once its stacks are done. It must not submit another. */
typedef void (*RecordFinish)(void *owner, const void *record);

typedef struct StackTable {
    Map by_id;
    size_t bytes;
    RecordFinish finish;
    void *owner;
    Buffer held;
    size_t held_count;
    uint64_t held_since_ns; /* the earliest time that a held record tells of, or UINT64_MAX */
} StackTable;

StackTable stack_table_make(RecordFinish finish, void *owner);
void stack_table_release(StackTable *table);

/* Adds a pending entry under the record's stack id. NULL past the limit on memory, or if the id is 0 or taken. */
StackEntry *stack_table_open(StackTable *table, const SampleRecord *record, StackEntryKind kind);

/* These do nothing unless the id is that of a pending entry of their kind. */
void stack_table_fill_thread(StackTable *table, uint64_t id, Labels labels);
void stack_table_fill_frames(StackTable *table, uint64_t id, const Stack *stack);

/* NULL if the id is unknown, as 0 is. */
StackEntry *stack_table_get(const StackTable *table, uint64_t id);
void stack_table_drop(StackTable *table, uint64_t id);

/* Drops the entries that no record from `time_ns` on can refer to. */
void stack_table_sweep(StackTable *table, uint64_t time_ns);

#define RECORD_MAX_REFERENCES 4

typedef struct References {
    uint64_t ids[RECORD_MAX_REFERENCES]; /* 0 for none */
    uint64_t since_ns;                   /* windows from this time on wait for the record; UINT64_MAX if none need */
} References;

/*
 * Finishes a record at once, or holds a copy until none of its stacks is pending. If too many are held already, the
 * record is finished without the stacks that are pending.
 */
void stack_table_submit(StackTable *table, References references, const void *record, size_t size);

/* Finishes the held records whose stacks are done. */
void stack_table_retry(StackTable *table);

static inline Labels stack_entry_labels(const StackEntry *entry)
{
    return (Labels){entry->content, entry->size};
}

/* Pushes its frames. A pending one has none. */
void stack_entry_copy(const StackEntry *entry, Stack *stack);
