/* The events of many readers, in the order of their times. */
#pragma once

#include "import/ctf/reader.h"

typedef struct StreamMergeEntry {
    int64_t time_ns;
    StreamReader *reader;
} StreamMergeEntry;

/* A heap, with the earliest first. A zeroed one is empty. */
typedef ARRAY(StreamMergeEntry) StreamMerge;

void stream_merge_release(StreamMerge *stream_merge);

/* Takes the reader over in any case: 0 or -ENOMEM. */
int stream_merge_add(StreamMerge *stream_merge, StreamReader *reader);

/* Delivers the events up to and including a time, and frees the readers that end. It stops once `*failure` is set. */
int stream_merge_run(StreamMerge *stream_merge, int64_t until_ns, const int *failure);
