#include "process/stack_table.h"

#include <assert.h>

/* About 100,000 stacks. Threads may take twice that, since a count is lost without its thread. */
#define STACKS_MAX_BYTES (48 * MIB)
#define THREADS_MAX_BYTES (2 * STACKS_MAX_BYTES)

#define MAX_HELD_RECORDS 100000

/* The record follows, and is padded to 8 bytes. */
typedef struct HeldRecord {
    References references;
    size_t size; /* of both */
} HeldRecord;

static size_t frame_count(const StackEntry *entry)
{
    return entry->kind == STACK_ENTRY_FRAMES ? entry->size / sizeof(Frame) : 0;
}

static void entry_free(StackTable *table, StackEntry *entry)
{
    if (!entry)
        return;
    const Frame *frames = entry->content;
    for (size_t i = 0; i < frame_count(entry); i++)
        frames[i].file->references--;
    assert(table->bytes >= sizeof *entry + entry->size);
    table->bytes -= sizeof *entry + entry->size;
    free(entry->attachment);
    free(entry->content);
    free(entry);
}

StackTable stack_table_make(RecordFinish finish, void *owner)
{
    return (StackTable){.by_id = MAP_KEYED_BY(uint64_t), .finish = finish, .owner = owner, .held_since_ns = UINT64_MAX};
}

void stack_table_release(StackTable *table)
{
    MAP_EACH(StackEntry, entry, &table->by_id)
        entry_free(table, entry);
    map_release(&table->by_id);
    buffer_release(&table->held);
}

StackEntry *stack_table_get(const StackTable *table, uint64_t id)
{
    return id ? map_get(&table->by_id, &id) : NULL;
}

void stack_table_drop(StackTable *table, uint64_t id)
{
    entry_free(table, map_remove(&table->by_id, &id));
}

StackEntry *stack_table_open(StackTable *table, const SampleRecord *record, StackEntryKind kind)
{
    size_t most_bytes = kind == STACK_ENTRY_THREAD ? THREADS_MAX_BYTES : STACKS_MAX_BYTES;
    if (table->bytes > most_bytes || !record->stack_id || stack_table_get(table, record->stack_id))
        return NULL;
    AUTO(free) StackEntry *entry = malloc(sizeof *entry);
    if (!entry)
        return NULL;
    *entry = (StackEntry){
        .id = record->stack_id,
        .kind = kind,
        .purpose = record->purpose,
        .is_pending = true,
        .until_ns = record->until_ns ?: record->header.time_ns + REFERENCE_TIMEOUT_NS,
        .process = {record->process_start_ns, record->pid},
        .tid = record->tid,
    };
    if (map_put(&table->by_id, entry) < 0)
        return NULL;
    table->bytes += sizeof *entry;
    return TAKE(entry);
}

static bool fill(StackTable *table, uint64_t id, StackEntryKind kind, const void *content, size_t size)
{
    StackEntry *entry = stack_table_get(table, id);
    if (!entry || !entry->is_pending || entry->kind != kind)
        return false;
    entry->content = malloc(size + 1);
    if (!entry->content) {
        stack_table_drop(table, id);
        return false;
    }
    memcpy(entry->content, content, size);
    entry->size = size;
    entry->is_pending = false;
    table->bytes += size;
    return true;
}

void stack_table_fill_thread(StackTable *table, uint64_t id, Labels labels)
{
    fill(table, id, STACK_ENTRY_THREAD, labels.bytes, labels.size);
}

void stack_table_fill_frames(StackTable *table, uint64_t id, const Stack *stack)
{
    if (!fill(table, id, STACK_ENTRY_FRAMES, stack->frames, stack->count * sizeof(Frame)))
        return;
    for (size_t i = 0; i < stack->count; i++)
        stack->frames[i].file->references++;
}

typedef struct StackSweep {
    StackTable *table;
    uint64_t time_ns;
} StackSweep;

static bool drop_if_past(void *object, void *context)
{
    const StackSweep *sweep = context;
    StackEntry *entry = object;
    if (entry->until_ns >= sweep->time_ns)
        return false;
    entry_free(sweep->table, entry);
    return true;
}

void stack_table_sweep(StackTable *table, uint64_t time_ns)
{
    map_filter(&table->by_id, drop_if_past, &(StackSweep){table, time_ns});
}

static bool has_pending_stack(const StackTable *table, const References *references)
{
    for (size_t i = 0; i < RECORD_MAX_REFERENCES; i++) {
        const StackEntry *entry = stack_table_get(table, references->ids[i]);
        if (entry && entry->is_pending && entry->kind == STACK_ENTRY_FRAMES)
            return true;
    }
    return false;
}

static bool hold(StackTable *table, References references, const void *record, size_t size)
{
    if (table->held_count >= MAX_HELD_RECORDS)
        return false;
    HeldRecord header = {references, sizeof header + ALIGN_UP(size, 8)};
    HeldRecord *held = buffer_extend(&table->held, header.size);
    if (!held)
        return false;
    *held = header;
    memcpy(held + 1, record, size);
    table->held_count++;
    table->held_since_ns = MINIMUM(table->held_since_ns, references.since_ns);
    return true;
}

void stack_table_submit(StackTable *table, References references, const void *record, size_t size)
{
    if (has_pending_stack(table, &references) && hold(table, references, record, size))
        return;
    table->finish(table->owner, record);
}

void stack_table_retry(StackTable *table)
{
    size_t kept_bytes = 0;
    table->held_since_ns = UINT64_MAX;
    for (size_t at = 0; at < table->held.size;) {
        const HeldRecord *held = (const void *)(table->held.bytes + at);
        size_t size = held->size;
        if (has_pending_stack(table, &held->references)) {
            table->held_since_ns = MINIMUM(table->held_since_ns, held->references.since_ns);
            memmove(table->held.bytes + kept_bytes, held, size);
            kept_bytes += size;
        } else {
            table->finish(table->owner, held + 1);
            table->held_count--;
        }
        at += size;
    }
    assert((kept_bytes == 0) == (table->held_count == 0));
    if (kept_bytes)
        buffer_truncate(&table->held, kept_bytes);
    else
        buffer_release(&table->held);
}

void stack_entry_copy(const StackEntry *entry, Stack *stack)
{
    const Frame *frames = entry->content;
    for (size_t i = 0; i < frame_count(entry); i++)
        stack_push(stack, frames[i].file, frames[i].offset);
}
