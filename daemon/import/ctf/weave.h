/* The events of many readers, in the order of their times. */
#pragma once

#include "import/ctf/reader.h"

typedef struct WeaveEntry {
    int64_t time_ns;
    Reader *reader;
} WeaveEntry;

/* A heap, with the earliest first. A zeroed one is empty. */
typedef ARRAY(WeaveEntry) Weave;

void weave_release(Weave *weave);

/* Takes the reader over in any case: 0 or -ENOMEM. */
int weave_add(Weave *weave, Reader *reader);

/* Delivers the events up to and including a time, and frees the readers that end. It stops once `*failure` is set. */
int weave_run(Weave *weave, int64_t until_ns, const int *failure);
