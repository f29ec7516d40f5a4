#include "import/ctf/stream_merge.h"

void stream_merge_release(StreamMerge *stream_merge)
{
    ARRAY_EACH(entry, stream_merge)
        entry->reader->free(entry->reader);
    array_release(stream_merge);
}

int stream_merge_add(StreamMerge *stream_merge, StreamReader *reader)
{
    StreamMergeEntry entry = {reader->time_ns, reader};
    if (ARRAY_PUSH(stream_merge, entry) < 0) {
        reader->free(reader);
        return -ENOMEM;
    }
    size_t at = stream_merge->count - 1;
    for (; at && stream_merge->items[(at - 1) / 2].time_ns > entry.time_ns; at = (at - 1) / 2)
        stream_merge->items[at] = stream_merge->items[(at - 1) / 2];
    stream_merge->items[at] = entry;
    return 0;
}

static inline size_t earlier_child(const StreamMerge *stream_merge, size_t at)
{
    size_t child = 2 * at + 1;
    return child + (child + 1 < stream_merge->count &&
                    stream_merge->items[child + 1].time_ns < stream_merge->items[child].time_ns);
}

static inline void replace_first(StreamMerge *stream_merge, StreamMergeEntry entry)
{
    size_t at = 0;
    for (size_t child; (child = earlier_child(stream_merge, at)) < stream_merge->count &&
                       stream_merge->items[child].time_ns < entry.time_ns;
         at = child)
        stream_merge->items[at] = stream_merge->items[child];
    stream_merge->items[at] = entry;
}

int stream_merge_run(StreamMerge *stream_merge, int64_t until_ns, const int *failure)
{
    while (stream_merge->count && stream_merge->items->time_ns <= until_ns && !*failure) {
        StreamReader *reader = stream_merge->items->reader;
        int64_t next_ns =
            stream_merge->count > 1 ? stream_merge->items[earlier_child(stream_merge, 0)].time_ns : until_ns;
        int r = reader->run(reader, MINIMUM(next_ns, until_ns));
        if (r < 0)
            return r;
        if (r == 0)
            reader->free(reader);
        replace_first(stream_merge,
                      r ? (StreamMergeEntry){reader->time_ns, reader} : stream_merge->items[--stream_merge->count]);
    }
    return 0;
}
