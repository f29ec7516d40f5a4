/* The types of the source memory: which stacks touched new pages, and which of those pages are still there. */
#pragma once

#include "source/processes/lives.h"

#define MOST_PAGES_OF_PROCESS 2048

/* The first submits a touch that has a stack to the stack table, which gives it to the second. */
void resident_take_touch(Lives *lives, const TouchRecord *touch);
void resident_finish_touch(Lives *lives, const TouchRecord *touch);

/* Has all but the first of the references name the latest of its stacks that are pending, unless theirs are later. */
void resident_refer_to_pending(const Lives *lives, const Life *life, References *references);

/* Replaces the level `resident` with that of the processes which the scan has found. */
void resident_tell(Lives *lives, const ScanEndEvent *scan);

/* For one that has ended. It tells nothing of a process that was small, or that was brief and ended well. */
void resident_tell_last_state(Lives *lives, const Life *life, const char *exit);

/* Lets the stacks that it refers to outlast a sweep at that time. */
void resident_keep_stacks(Lives *lives, const Life *life, uint64_t time_ns);
