/*
 * Matches the Python frames of a sample with the native frames that run them.
 *
 * Each call of the interpreter's function, _PyEval_EvalFrameDefault, runs a stretch of the thread state's list of
 * frames, up to one that is marked as an entry. But not every such call on the native stack has a stretch in the list:
 *
 * - The innermost may not have linked its frame yet, or no longer.
 * - A subinterpreter has a thread state of its own, and BPF finds only one. Up to 3.11 that is the outer one, and from
 *   3.12 the inner.
 * - A greenlet has a list of its own. Above its first function, the native stack holds whatever another greenlet has
 *   left there.
 *
 * So the order alone does not tell which call runs which frames. The sample's anchor, an address on the native stack,
 * ties the innermost stretch to its call. The others follow in order only if there are just as many calls as stretches.
 * Python 3.9 has no anchor, and is matched only where the numbers leave one way to do it.
 */
#pragma once

#include "decode/unwinder.h"

typedef struct PythonMatch {
    /* Indices in the stack. The calls in this range run the list's stretches in order, and later frames are dropped. */
    size_t start, end;
    size_t python_frames; /* how many of the sample's to show. Those that have no call in the range come after it */
    UnwindOutcome outcome;
} PythonMatch;

/* Whether a native frame is a call of the interpreter's function. */
bool python_is_call(Frame frame);

/* For a stack whose user frames begin at `first`. `anchor_frame` and `outcome` are the results of its walk. */
PythonMatch python_match_calls(const SampleRecord *sample, const Stack *stack, size_t first, size_t anchor_frame,
                               UnwindOutcome outcome);
