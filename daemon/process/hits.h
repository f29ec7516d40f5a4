/* Takes the hits of uprobes to the program that each belongs to, and makes the profiles of calls and allocations. */
#pragma once

#include "process/binaries.h"
#include "process/labeler.h"

typedef struct Hits Hits;

/* NULL if out of memory. */
Hits *hits_new(Binaries *binaries, Labeler *labeler, Sink *sink);
void hits_free(Hits *hits);

void hits_name(Hits *hits, const SubjectEvent *event);

/* Takes each record of a uprobe as it comes: who a thread is, or a stack, which is added again once it is unwound. */
void hits_announce(Hits *hits, const SampleRecord *record);
void hits_add_stack(Hits *hits, const SampleRecord *record, const Stack *stack);

void hits_feed(Hits *hits, const HitRecord *hit);

/* Before each tick reaches the sink. */
void hits_advance(Hits *hits, uint64_t time_ns);

/* For when pending stacks have been finished. */
void hits_retry(Hits *hits);
