/* What the readers of Perl, PHP and Ruby share: filling the tail, and sending code that the daemon does not have. */
#pragma once

#include "bpf/reader.h"
#include "bpf/script_records.h"

/* The first member of each one's scratch. */
typedef struct ScriptWalk {
    __u32 count, is_whole;
    ScriptCodeRecord record;
} ScriptWalk;

static __always_inline ScriptWalk *script_walk_of(const Reader *reader)
{
    return reader->scratch;
}

static __always_inline void script_begin(const Reader *reader)
{
    script_walk_of(reader)->count = 0;
    script_walk_of(reader)->is_whole = 0;
}

static __always_inline int script_must_stop(const Reader *reader, int is_other, __u32 round)
{
    return script_walk_of(reader)->count >= RUNTIME_MAX_FRAMES || reader_is_out_of_time(reader, is_other, round);
}

static __always_inline void script_push(const Reader *reader, __u64 key, __u64 position, __u64 flags)
{
    ScriptWalk *walk = script_walk_of(reader);
    __u64 at = walk->count++;
    barrier_var(at);
    reader->tail->frames[at % RUNTIME_MAX_FRAMES] =
        key << RUNTIME_KEY_SHIFT | flags | (position < RUNTIME_NO_POSITION ? position : RUNTIME_NO_POSITION);
}

static __always_inline void script_end(const Reader *reader)
{
    const ScriptWalk *walk = script_walk_of(reader);
    reader->sample->runtime_frames = (__u16)walk->count;
    reader->sample->flags |= walk->is_whole ? 0 : SAMPLE_RUNTIME_CUT;
}

/* Each user's code has keys of its own. */
static __always_inline __u64 script_key(const Reader *reader, __u64 hash)
{
    return reader_mix(hash, reader->sample->uid) >> RUNTIME_KEY_SHIFT;
}

/* Whether the code of a key should be sent now. If so, the record is emptied for it. */
static __always_inline int script_wants_code(const Reader *reader, __u64 key, ScriptCodeKind kind)
{
    if (*reader_seen_slot(key) == reader_seen_mark(reader, key) || !reader_may_send())
        return 0;
    ScriptCodeRecord *record = &script_walk_of(reader)->record;
    record->key = key;
    record->uid = reader->sample->uid;
    record->kind = kind;
    record->first_line = 0;
    record->table_bytes = 0;
    record->owner.size = 0;
    record->name.size = 0;
    record->source.size = 0;
    return 1;
}

/* A text that cannot be read is empty. */
static __always_inline void script_copy_text(const Reader *reader, int is_other, ScriptText *to, __u64 address,
                                             __u64 size)
{
    __u64 kept = size < SCRIPT_TEXT_BYTES ? size : SCRIPT_TEXT_BYTES;
    to->size = (__u32)kept;
    if (reader_read(reader, is_other, to->bytes, kept, SCRIPT_TEXT_BYTES, address + size - kept))
        to->size = 0;
}

/* Likewise for a text of C, which may end just before a page that cannot be read. */
static __always_inline void script_copy_c_text(const Reader *reader, int is_other, ScriptText *to, __u64 address)
{
    to->size = SCRIPT_TEXT_BYTES;
    if (reader_copy(reader, is_other, to->bytes, SCRIPT_TEXT_BYTES, address))
        script_copy_text(reader, is_other, to, address, -address % SCRIPT_TEXT_BYTES);
}

/* Code that is not sent is tried again with the next sample. */
static __always_inline void script_send_code(const Reader *reader, RuntimeKind runtime)
{
    ScriptCodeRecord *record = &script_walk_of(reader)->record;
    __u64 bytes = (__builtin_offsetof(ScriptCodeRecord, table) + record->table_bytes + 7) & ~7ull;
    record->base = (RuntimeRecord){{(__u32)bytes, RECORD_RUNTIME, reader->sample->header.time_ns}, runtime, 0};
    barrier_var(bytes);
    if (bytes <= sizeof *record && reader_send(&record->base, bytes))
        *reader_seen_slot(record->key) = reader_seen_mark(reader, record->key);
}
