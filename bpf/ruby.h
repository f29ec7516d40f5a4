/*
 * Reads the frames of CRuby. Each thread's storage points to the execution context of its running fiber, whose control
 * frames lie at the end of its stack of values. YJIT keeps those up too. Methods that are written in C are passed over,
 * since their names are in a table that no symbol leads to. The members are those of vm_core.h and method.h.
 */
#pragma once

#include "bpf/script.h"
#include "bpf/thread_locals.h"

typedef struct RubyContext {
    __u64 stack, stack_words, frame, tag, interrupts, fiber, thread;
} RubyContext;

typedef struct RubyFrame {
    __u64 instruction, top, sequence, self, environment;
} RubyFrame;

/* The three words that end at an environment's pointer. */
typedef struct RubyEnvironment {
    __u64 method; /* a method entry, special variables that lead to one, or something else */
    __u64 outer, flags;
} RubyEnvironment;

#define RUBY_ENVIRONMENT_IS_OUTERMOST 0x2
#define RUBY_FRAME_IS_OF_C 0x80
#define RUBY_FRAME_MAGIC_MASK 0x7fff0001
#define RUBY_FRAME_MAGIC_DUMMY 0x79990001
#define RUBY_MOST_NESTED_BLOCKS 16

/* Any object. */
typedef struct RubyObject {
    __u64 flags, words[4];
} RubyObject;

#define RUBY_TYPE_MASK 0x1f
#define RUBY_TYPE_CLASS 2
#define RUBY_TYPE_MODULE 3
#define RUBY_TYPE_STRING 5
#define RUBY_TYPE_ARRAY 7
#define RUBY_INTERNAL_MASK 0xf01f
#define RUBY_INTERNAL_VARIABLES 0x201a
#define RUBY_INTERNAL_METHOD 0x601a
#define RUBY_STRING_IS_APART (1 << 13)
#define RUBY_ARRAY_IS_EMBEDDED (1 << 13)

/* The start of an instruction sequence's body. */
typedef struct RubyBody {
    __u32 type, length;
    __u64 instructions, parameters[6];
    __u64 source; /* a path, or an array that begins with one */
    __u64 base_label, label;
    __u32 first_line;
} RubyBody;

#define RUBY_SEQUENCE_BODY_AT 16

typedef struct RubyLines {
    __u64 entries, positions;
    __u32 count;
    __u64 index;
} RubyLines;

#define RUBY_LINE_ENTRY_BYTES 12
#define RUBY_INDEX_HEAD_POSITIONS 54
#define RUBY_INDEX_HEAD_BYTES 48
#define RUBY_INDEX_BLOCK_POSITIONS 512
#define RUBY_INDEX_BLOCK_BYTES 80

/* In Ruby 3.1, from a class to its instance variables. Only those that Ruby makes for itself have a local's name. */
#define RUBY_CLASS_EXTENSION_AT 24
#define RUBY_EXTENSION_TABLE_AT 8
#define RUBY_TABLE_END_AT 40
#define RUBY_TABLE_ENTRIES_AT 48
#define RUBY_NAME_SCOPE_MASK 0xe
#define RUBY_MOST_CLASS_VARIABLES 64

typedef struct RubyTableEntry {
    __u64 hash, name, value;
} RubyTableEntry;

typedef struct ruby_scratch {
    ScriptWalk script;
    __u64 next, end; /* control frames */
    __u64 owner;     /* of the frame's method, or 0 */
    __u64 variables, variable_count, wanted_types, found;
    RubyContext context;
    RubyFrame frame;
    RubyEnvironment environment;
    RubyBody body;
    RubyObject object;
    RubyLines lines;
    RubyTableEntry entry;
    ThreadLocals locals;
} RubyWalk;

static __always_inline const RubyLayout *ruby_layout(const Reader *reader)
{
    return (const RubyLayout *)reader->tail->layout.bytes;
}

/* Into the walk's object. Returns its flags, or 0. */
static __always_inline __u64 ruby_read_object(const Reader *reader, int is_other, __u64 address)
{
    RubyWalk *walk = reader->scratch;
    reader_copy(reader, is_other, &walk->object, sizeof walk->object, address);
    return walk->object.flags;
}

static __always_inline void ruby_copy_text(const Reader *reader, int is_other, ScriptText *to, __u64 string)
{
    const RubyWalk *walk = reader->scratch;
    __u64 flags = ruby_read_object(reader, is_other, string);
    __u64 size = walk->object.words[1], address = walk->object.words[2];
    if ((flags & RUBY_TYPE_MASK) != RUBY_TYPE_STRING)
        return;
    if (!(flags & RUBY_STRING_IS_APART)) {
        size = ruby_layout(reader)->has_length_in_flags ? flags >> 14 & 31 : size;
        address = string + (ruby_layout(reader)->has_length_in_flags ? 16 : 24);
    }
    script_copy_text(reader, is_other, to, address, size);
}

/* A ReaderStep that looks among a class's variables for one of Ruby's own, with a value of a wanted type. */
static __always_inline long ruby_try_variable(__u32 index, const Reader *reader, int is_other)
{
    RubyWalk *walk = reader->scratch;
    if (index >= walk->variable_count ||
        reader_copy(reader, is_other, &walk->entry, sizeof walk->entry, walk->variables + index * sizeof walk->entry))
        return 1;
    if (walk->entry.name & RUBY_NAME_SCOPE_MASK || walk->entry.hash == ~0ull ||
        !(walk->wanted_types >> (reader_word(reader, is_other, walk->entry.value) & RUBY_TYPE_MASK) & 1))
        return 0;
    walk->found = walk->entry.value;
    return 1;
}

READER_DEFINE_STEP(ruby_try_variable)

/* A class's name or attached object: the member at that offset, or in 3.1 its variable of such a type. */
static __always_inline __u64 ruby_class_member(const Reader *reader, int is_other, __u64 class, __u64 offset,
                                               __u64 types)
{
    RubyWalk *walk = reader->scratch;
    if (ruby_layout(reader)->class_naming == RUBY_CLASS_NAME_IN_MEMBER)
        return reader_word(reader, is_other, class + offset);
    __u64 extension = reader_word(reader, is_other, class + RUBY_CLASS_EXTENSION_AT);
    __u64 table = reader_word(reader, is_other, extension + RUBY_EXTENSION_TABLE_AT);
    walk->variables = reader_word(reader, is_other, table + RUBY_TABLE_ENTRIES_AT);
    walk->variable_count = reader_word(reader, is_other, table + RUBY_TABLE_END_AT);
    walk->wanted_types = types;
    walk->found = 0;
    reader_loop((Reader *)reader, RUBY_MOST_CLASS_VARIABLES, READER_STEP(ruby_try_variable, is_other));
    return walk->found;
}

static __always_inline void ruby_copy_owner(const Reader *reader, int is_other)
{
    RubyWalk *walk = reader->scratch;
    const RubyLayout *layout = ruby_layout(reader);
    const __u64 modules = 1 << RUBY_TYPE_CLASS | 1 << RUBY_TYPE_MODULE;
    __u64 class = walk->owner, flags = reader_word(reader, is_other, class);
    if (layout->class_naming == RUBY_CLASS_HAS_NO_NAME)
        return;
    if ((flags & RUBY_TYPE_MASK) == RUBY_TYPE_CLASS && flags >> (layout->singleton_bit & 63) & 1) {
        walk->script.record.kind = SCRIPT_CLASS_METHOD;
        class = ruby_class_member(reader, is_other, class, layout->class_attached, modules);
        flags = reader_word(reader, is_other, class);
    }
    if (modules >> (flags & RUBY_TYPE_MASK) & 1)
        ruby_copy_text(reader, is_other, &walk->script.record.owner,
                       ruby_class_member(reader, is_other, class, layout->class_name, 1 << RUBY_TYPE_STRING));
}

static __always_inline void ruby_copy_source(const Reader *reader, int is_other)
{
    RubyWalk *walk = reader->scratch;
    __u64 path = walk->body.source, flags = ruby_read_object(reader, is_other, path);
    if ((flags & RUBY_TYPE_MASK) == RUBY_TYPE_ARRAY) {
        __u64 items = flags & RUBY_ARRAY_IS_EMBEDDED ? path + 16 : walk->object.words[3];
        path = reader_word(reader, is_other, items);
    }
    ruby_copy_text(reader, is_other, &walk->script.record.source, path);
}

/* A sequence with one entry has no index. One that is too long loses the end of both. */
static __always_inline void ruby_copy_lines(const Reader *reader, int is_other, __u64 body)
{
    RubyWalk *walk = reader->scratch;
    ScriptCodeRecord *record = &walk->script.record;
    reader_copy(reader, is_other, &walk->lines, sizeof walk->lines, body + ruby_layout(reader)->body_lines);
    __u64 length = walk->body.length, index_bytes = (length + 8) / 9 * 8;
    if (length > RUBY_INDEX_HEAD_POSITIONS) {
        __u64 blocks = (length - RUBY_INDEX_HEAD_POSITIONS - 1) / RUBY_INDEX_BLOCK_POSITIONS + 1;
        index_bytes = RUBY_INDEX_HEAD_BYTES + blocks * RUBY_INDEX_BLOCK_BYTES;
    }
    __u64 entry_bytes = (__u64)walk->lines.count * RUBY_LINE_ENTRY_BYTES;
    index_bytes = index_bytes < SCRIPT_INDEX_BYTES ? index_bytes : SCRIPT_INDEX_BYTES;
    entry_bytes = entry_bytes < SCRIPT_ENTRIES_BYTES ? entry_bytes : SCRIPT_ENTRIES_BYTES;
    record->table_bytes = (__u32)(SCRIPT_INDEX_BYTES + entry_bytes);
    if (reader_read(reader, is_other, record->table + SCRIPT_INDEX_BYTES, entry_bytes, SCRIPT_ENTRIES_BYTES,
                    walk->lines.entries) ||
        (walk->lines.count != 1 &&
         reader_read(reader, is_other, record->table, index_bytes, SCRIPT_INDEX_BYTES, walk->lines.index)))
        record->table_bytes = 0;
}

/* A ReaderStep that goes from a block's environment to the one around it. */
static __always_inline long ruby_leave_block(__u32 index __attribute__((unused)), const Reader *reader, int is_other)
{
    RubyWalk *walk = reader->scratch;
    RubyEnvironment *environment = &walk->environment;
    return environment->flags & RUBY_ENVIRONMENT_IS_OUTERMOST ||
           reader_copy(reader, is_other, environment, sizeof *environment, (environment->outer & ~3ull) - 16);
}

READER_DEFINE_STEP(ruby_leave_block)

/* The class or module of the method that the frame's code is written in, or 0. */
static __always_inline __u64 ruby_find_owner(const Reader *reader, int is_other)
{
    RubyWalk *walk = reader->scratch;
    reader_loop((Reader *)reader, RUBY_MOST_NESTED_BLOCKS, READER_STEP(ruby_leave_block, is_other));
    if (walk->environment.method < READER_LOWEST_ADDRESS)
        return 0;
    __u64 flags = ruby_read_object(reader, is_other, walk->environment.method);
    if ((flags & RUBY_INTERNAL_MASK) == RUBY_INTERNAL_VARIABLES)
        flags = ruby_read_object(reader, is_other, walk->object.words[0]);
    return (flags & RUBY_INTERNAL_MASK) == RUBY_INTERNAL_METHOD ? walk->object.words[3] : 0;
}

/* Of the body that has just been read. Addresses are used again, so the start of its label's text counts too. */
static __always_inline __u64 ruby_key_of(const Reader *reader, int is_other, __u64 body)
{
    RubyWalk *walk = reader->scratch;
    walk->owner = ruby_find_owner(reader, is_other);
    ruby_read_object(reader, is_other, walk->body.label);
    __u64 hash = reader_mix(reader_mix(walk->body.first_line | (__u64)walk->body.length << 32, body), walk->owner);
    hash = reader_mix(reader_mix(hash, walk->body.source), walk->body.label);
    __u64 key = script_key(reader, reader_mix(reader_mix(hash, walk->object.words[1]), walk->object.words[2]));
    if (!script_wants_code(reader, key, SCRIPT_FUNCTION))
        return key;

    ScriptCodeRecord *record = &walk->script.record;
    record->first_line = walk->body.first_line >> (ruby_layout(reader)->first_line_shift & 1);
    ruby_copy_text(reader, is_other, &record->name, walk->body.label);
    if (!record->name.size)
        return key;
    ruby_copy_owner(reader, is_other);
    ruby_copy_source(reader, is_other);
    ruby_copy_lines(reader, is_other, body);
    script_send_code(reader, RUNTIME_RUBY);
    return key;
}

/* A ReaderStep that reads one frame. Its instruction is the next one to run. */
static __always_inline long ruby_step(__u32 index, const Reader *reader, int is_other)
{
    RubyWalk *walk = reader->scratch;
    const RubyFrame *frame = &walk->frame;
    walk->script.is_whole = walk->next == walk->end;
    if (walk->next >= walk->end || script_must_stop(reader, is_other, index) ||
        reader_copy(reader, is_other, &walk->frame, sizeof walk->frame, walk->next))
        return 1;
    walk->next += ruby_layout(reader)->frame_bytes;
    if (!frame->sequence)
        return 0;
    if (reader_copy(reader, is_other, &walk->environment, sizeof walk->environment, frame->environment - 16))
        return 1;
    __u64 flags = walk->environment.flags;
    if (flags & RUBY_FRAME_IS_OF_C || (flags & RUBY_FRAME_MAGIC_MASK) == RUBY_FRAME_MAGIC_DUMMY)
        return 0;

    __u64 body = reader_word(reader, is_other, frame->sequence + RUBY_SEQUENCE_BODY_AT);
    if (reader_copy(reader, is_other, &walk->body, sizeof walk->body, body))
        return 1;
    __u64 key = ruby_key_of(reader, is_other, body);
    __u64 position = (frame->instruction - walk->body.instructions) / sizeof(__u64);
    position = position > walk->body.length ? RUNTIME_NO_POSITION : position - (position > 0);
    script_push(reader, key, position, index > walk->script.count ? RUNTIME_IS_CALLING : 0);
    return 0;
}

/* A ReaderStep that looks for the execution context, to which its thread points back. The thread passes that test too.
 */
static __always_inline long ruby_try_local(__u32 index, const Reader *reader, int is_other)
{
    RubyWalk *walk = reader->scratch;
    const RubyContext *context = &walk->context;
    __u64 candidate = thread_local_pointer(reader, is_other, &walk->locals, index);
    if (!candidate || reader_copy(reader, is_other, &walk->context, sizeof walk->context, candidate) ||
        context->stack_words >> 32 || context->frame - context->stack >= context->stack_words * sizeof(__u64) ||
        reader_word(reader, is_other, context->thread + ruby_layout(reader)->thread_context) != candidate)
        return 0;
    walk->next = context->frame;
    walk->end = context->stack + context->stack_words * sizeof(__u64);
    return 1;
}

READER_DEFINE_STEP(ruby_try_local)
READER_DEFINE_STEP(ruby_step)

static __always_inline void ruby_walk(Reader *reader, int is_other)
{
    RubyWalk *walk = reader->scratch;
    walk->next = 0;
    reader_loop(reader, THREAD_LOCAL_WORDS, READER_STEP(ruby_try_local, is_other));
    if (!walk->next)
        return;
    script_begin(reader);
    reader_loop(reader, 4 * RUNTIME_MAX_FRAMES, READER_STEP(ruby_step, is_other));
    script_end(reader);
}
