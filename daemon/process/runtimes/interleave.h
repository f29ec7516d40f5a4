/*
 * Matches the frames in a sample's tail with the native frames that run them.
 *
 * Each call of the interpreter's function runs a stretch of the tail, up to a frame that is marked as an entry. But not
 * every such call on the native stack has a stretch in the tail:
 *
 * - The innermost may not have linked its frame yet, or no longer.
 * - A thread may run nested interpreters, each with a list of frames of its own, and a reader may miss one list.
 * - A coroutine library that copies stacks has a list for each coroutine. Above a coroutine's first function, the
 *   native stack holds whatever another has left there.
 *
 * So the order alone does not tell which call runs which frames. The sample's anchor, an address on the native stack,
 * ties the innermost stretch to its call. The others follow in order only if there are just as many calls as stretches.
 * A tail without an anchor is matched only where the numbers leave one way to do it.
 */
#pragma once

#include "decode/unwinder.h"

/* The user frames of a sample, as their walk has left them. */
typedef struct WalkedStack {
    const Stack *stack;
    size_t first;        /* the index of the innermost user frame */
    size_t anchor_frame; /* see CodeResolver */
    size_t switch_frame; /* the innermost frame of a library that copies stacks, or the stack's count */
    UnwindOutcome outcome;
} WalkedStack;

typedef struct Interleaving {
    /* Indices in the stack. The calls in this range run the tail's stretches in order, and later frames are dropped. */
    size_t start, end;
    size_t runtime_frames; /* how many of the tail's to show. Those that have no call in the range come after it */
    UnwindOutcome outcome;
} Interleaving;

/* Whether a native frame is a call of this runtime's interpreter function. */
bool interleave_is_call(RuntimeKind runtime, Frame frame);

Interleaving interleave_match(const SampleRecord *sample, const WalkedStack *walked);
