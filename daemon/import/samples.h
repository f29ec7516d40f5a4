/* Makes samples of a foreign file's types, labels and stacks, in the import's members for that. */
#pragma once

#include "import/frames.h"

/* Deeper stacks keep their innermost frames, under [truncated]. */
#define IMPORT_MAX_FRAMES (STACK_MAX_FRAMES - 2)

/*
 * The type of that name and unit, the same for equal arguments; NULL after a failure. Its name becomes a word, and gets
 * the unit as an ending if profd has another use for it. The first that is given a sample is the default.
 */
ImportedType *import_type(Import *import, Word name, Word unit);

/* The nanoseconds in a unit such as "microseconds" or "ms"; 0 if it is no unit of time. */
uint64_t import_time_unit_ns(Word unit);

/* The one that keeps the exact edges of `type`. */
ImportedType *import_edges_type(Import *import, const ImportedType *type);

/* Starts the labels anew, as those of a process. Either name may be empty. */
void import_label_process(Import *import, uint64_t pid, Word name, Word thread);

/* Adds any other label. Its name becomes a word, and a second value of it is joined to the first with a comma. */
void import_label(Import *import, Word name, Word value);

/* Adds the next caller to the stack. */
static inline void import_push(Import *import, Frame frame)
{
    if (frame.file && import->stack.count <= IMPORT_MAX_FRAMES)
        import->stack.frames[import->stack.count++] = frame;
}

/* Adds a sample, or the sum of several, unless it has neither a value nor samples. The stack and the labels stay. */
void import_count(Import *import, ImportedType *type, uint64_t value, uint64_t samples);

/* The same for one sample of CPU time, which ends at the import's time and is shown in timelines too. */
void import_count_tick(Import *import, ImportedType *type, uint64_t value, uint32_t tid, uint32_t cpu);
