/*
 * The daemon's part for a runtime whose frames BPF reads. It has BPF taught the layout of each program that turns out
 * to run the interpreter, and puts the sample's tail in the place of the interpreter's native frames.
 *
 * The runtime's own module describes it, and turns its reader's records into entries of the code cache.
 */
#pragma once

#include "process/runtimes/runtime.h"

/* Where a tail goes in a stack. */
typedef enum TailPlacement {
    TAIL_INTERLEAVED, /* each stretch in the place of the native call that runs it; see interleave.h */
    /*
     * All of it in one piece, above the native functions that the innermost frame has called. The native frames among
     * the tail's are left out. So are those further out, unless a program embeds the interpreter. This needs no marks
     * in the tail, and no unwinding through the code of a JIT.
     */
    TAIL_IN_ONE_PIECE,
} TailPlacement;

typedef struct Interpreter {
    RuntimeKind kind;
    TailPlacement placement;
    const char *name;           /* in messages */
    const char *known_versions; /* likewise */
    const char *module;         /* the file of its functions, and a frame whose code is not known */
    const char *over_quota;     /* a frame whose name its service could not pay for */

    /* The line at a frame's position, or 0. The table's bytes are the process's, and cannot be trusted. */
    uint32_t (*line_of)(const CodeDescription *code, uint32_t position);

    /* Whether a file is a library that switches coroutines by copying stacks. It may be NULL. */
    bool (*switches_stacks)(const CodeFile *file);
} Interpreter;

/* These three serve a RuntimeModule. The description outlives the instance. */
Runtime *interpreter_create(const Interpreter *interpreter);
void interpreter_free(Runtime *runtime);
UnwindOutcome interpreter_finish(Runtime *runtime, Lookup *lookup, Stack *stack, size_t first, UnwindOutcome outcome);

/* Keeps a code object for the samples that follow. */
void interpreter_add_code(Runtime *runtime, const CodeDescription *code);
