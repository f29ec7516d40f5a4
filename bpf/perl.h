/*
 * Reads the frames of a Perl that is built for threads, as distributions' are. A thread's interpreter has a list of
 * stacks, and each of those an array of contexts. A call has one, and so has each loop and block.
 *
 * These members of intrpvar.h, cop.h, sv.h and hv.h are in the same places from 5.36 to 5.44.
 */
#pragma once

#include "bpf/script.h"
#include "bpf/thread_locals.h"

typedef struct PerlValues {
    __u64 top, operation, pad, base, limit;
} PerlValues;

#define PERL_STATEMENT_AT 208 /* in the interpreter, which begins with its PerlValues */
#define PERL_STACK_AT 224

typedef struct PerlStack {
    __u64 values, contexts, previous, next;
    __s32 top, limit;
} PerlStack;

typedef struct PerlContext {
    __u8 type, head[15];
    __u64 statement; /* that it was entered from */
    __u64 saved[6];
    __u64 subroutine;
    __s32 earlier_depth;
} PerlContext;

#define PERL_CONTEXT_BYTES 104
#define PERL_CONTEXT_TYPE_MASK 0xf
#define PERL_CONTEXT_OF_SUBROUTINE 9
#define PERL_CONTEXT_OF_EVAL 11
#define PERL_EVAL_IS_BLOCK 0xc0 /* eval {} and try {} */

typedef struct PerlStatement {
    __u8 operation[36];
    __u32 line;
    __u64 package, source;
} PerlStatement;

/* The body of a CV. */
typedef struct PerlSubroutine {
    __u64 head[4];
    __u64 package, start, root;
    __u64 name; /* a GV, or with PERL_HAS_OWN_NAME a HEK */
    __u64 source, pads, outside;
    __u32 sequence, flags;
    __s32 depth;
} PerlSubroutine;

#define PERL_HAS_OWN_NAME 0x8000

#define PERL_GLOB_NAME_AT 32 /* in the body of a GV */
#define PERL_GLOB_PACKAGE_AT 40
#define PERL_PACKAGE_NAME_AT 32 /* in that of an HV: a HEK, or an array of them if it has a count */
#define PERL_PACKAGE_NAME_COUNT_AT 60
#define PERL_TEXT_BYTES_AT 8 /* in a HEK, after its hash and its size */

#define PERL_MOST_CONTEXTS (8 * RUNTIME_MAX_FRAMES)

typedef struct perl_scratch {
    ScriptWalk script;
    __u64 interpreter;
    __u64 statement; /* that the next frame is running */
    PerlValues values;
    PerlStack stack; /* its top is the next context */
    PerlContext context;
    PerlStatement running;
    PerlSubroutine subroutine;
    ThreadLocals locals;
} PerlWalk;

static __always_inline void perl_copy_text(const Reader *reader, int is_other, ScriptText *to, __u64 text)
{
    script_copy_text(reader, is_other, to, text + PERL_TEXT_BYTES_AT, reader_word(reader, is_other, text) >> 32);
}

static __always_inline __u64 perl_package_name(const Reader *reader, int is_other, __u64 package)
{
    __u64 body = reader_word(reader, is_other, package);
    __u64 name = reader_word(reader, is_other, body + PERL_PACKAGE_NAME_AT);
    __u32 count = (__u32)reader_word(reader, is_other, body + PERL_PACKAGE_NAME_COUNT_AT);
    return count ? reader_word(reader, is_other, name) : name;
}

/* Of the subroutine that has just been read. Closures share their root, and forks the hashes of their names. */
static __always_inline __u64 perl_key_of_subroutine(const Reader *reader, int is_other)
{
    PerlWalk *walk = reader->scratch;
    const PerlSubroutine *subroutine = &walk->subroutine;
    __u64 name = subroutine->name, package = subroutine->package;
    if (!(subroutine->flags & PERL_HAS_OWN_NAME)) {
        __u64 glob = reader_word(reader, is_other, subroutine->name);
        name = reader_word(reader, is_other, glob + PERL_GLOB_NAME_AT);
        package = reader_word(reader, is_other, glob + PERL_GLOB_PACKAGE_AT);
    }
    __u64 hash = reader_mix(reader_mix(subroutine->sequence, subroutine->root), package);
    __u64 key = script_key(reader, reader_mix(hash, reader_word(reader, is_other, name)));
    if (!script_wants_code(reader, key, SCRIPT_FUNCTION))
        return key;

    ScriptCodeRecord *record = &walk->script.record;
    perl_copy_text(reader, is_other, &record->owner, perl_package_name(reader, is_other, package));
    perl_copy_text(reader, is_other, &record->name, name);
    script_copy_c_text(reader, is_other, &record->source, subroutine->source);
    if (record->name.size)
        script_send_code(reader, RUNTIME_PERL);
    return key;
}

/* For code outside of subroutines, which has nothing but its statements to be known by. */
static __always_inline void perl_push_file(const Reader *reader, int is_other)
{
    PerlWalk *walk = reader->scratch;
    const PerlStatement *running = &walk->running;
    reader_copy(reader, is_other, &walk->running, sizeof walk->running, walk->statement);
    __u64 hash = reader_mix(reader_mix(reader->sample->process_start_ns, running->source), running->line);
    __u64 key = script_key(reader, reader_mix(hash, walk->statement));
    script_push(reader, key, running->line, 0);
    if (!script_wants_code(reader, key, SCRIPT_FILE))
        return;
    script_copy_c_text(reader, is_other, &walk->script.record.source, running->source);
    if (walk->script.record.source.size)
        script_send_code(reader, RUNTIME_PERL);
}

/* A context is counted before it is filled in, and the depth is raised last. Until then it is an earlier call's. */
static __always_inline void perl_push_call(const Reader *reader, int is_other)
{
    PerlWalk *walk = reader->scratch;
    const PerlContext *context = &walk->context;
    reader_copy(reader, is_other, &walk->subroutine, sizeof walk->subroutine,
                reader_word(reader, is_other, context->subroutine));
    if (walk->subroutine.depth <= context->earlier_depth)
        return;

    /* Before its first statement and after its last, the caller's is running. */
    reader_copy(reader, is_other, &walk->running, sizeof walk->running, walk->statement);
    __u64 line =
        walk->statement == context->statement && !walk->script.count ? RUNTIME_NO_POSITION : walk->running.line;
    script_push(reader, perl_key_of_subroutine(reader, is_other), line, 0);
    walk->statement = context->statement;
}

/* A ReaderStep that reads one context, or goes on to the next stack. */
static __always_inline long perl_step(__u32 index, const Reader *reader, int is_other)
{
    PerlWalk *walk = reader->scratch;
    PerlStack *stack = &walk->stack;
    if (script_must_stop(reader, is_other, index))
        return 1;
    if (stack->top < 0 && stack->previous)
        return reader_copy(reader, is_other, stack, sizeof *stack, stack->previous) != 0;

    int is_last = stack->top < 0;
    if (is_last) {
        walk->script.is_whole = 1;
    } else {
        __u64 address = stack->contexts + (__u64)stack->top * PERL_CONTEXT_BYTES;
        stack->top--;
        if (reader_copy(reader, is_other, &walk->context, sizeof walk->context, address))
            return 1;
        __u8 type = walk->context.type & PERL_CONTEXT_TYPE_MASK;
        if (type == PERL_CONTEXT_OF_SUBROUTINE)
            perl_push_call(reader, is_other);
        if (type != PERL_CONTEXT_OF_EVAL || walk->context.type & PERL_EVAL_IS_BLOCK)
            return 0;
    }
    perl_push_file(reader, is_other);
    walk->statement = walk->context.statement;
    return is_last;
}

/* A ReaderStep that looks for the interpreter, which is told by its two stacks. */
static __always_inline long perl_try_local(__u32 index, const Reader *reader, int is_other)
{
    PerlWalk *walk = reader->scratch;
    const PerlValues *values = &walk->values;
    const PerlStack *stack = &walk->stack;
    __u64 candidate = thread_local_pointer(reader, is_other, &walk->locals, index);
    if (!candidate || reader_copy(reader, is_other, &walk->values, sizeof walk->values, candidate) || !values->base ||
        values->top - values->base > values->limit - values->base || (values->limit - values->base) >> 32)
        return 0;
    if (reader_copy(reader, is_other, &walk->stack, sizeof walk->stack,
                    reader_word(reader, is_other, candidate + PERL_STACK_AT)) ||
        stack->top < -1 || stack->top > stack->limit || stack->limit <= 0)
        return 0;
    walk->interpreter = candidate;
    return 1;
}

READER_DEFINE_STEP(perl_try_local)
READER_DEFINE_STEP(perl_step)

static __always_inline void perl_walk(Reader *reader, int is_other)
{
    PerlWalk *walk = reader->scratch;
    walk->interpreter = 0;
    reader_loop(reader, THREAD_LOCAL_WORDS, READER_STEP(perl_try_local, is_other));
    if (!walk->interpreter)
        return;
    script_begin(reader);
    walk->statement = reader_word(reader, is_other, walk->interpreter + PERL_STATEMENT_AT);
    reader_loop(reader, PERL_MOST_CONTEXTS, READER_STEP(perl_step, is_other));
    script_end(reader);
}
