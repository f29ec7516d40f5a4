#include "import/ctf/weave.h"

void weave_release(Weave *weave)
{
    ARRAY_EACH(entry, weave)
        entry->reader->free(entry->reader);
    array_release(weave);
}

int weave_add(Weave *weave, Reader *reader)
{
    WeaveEntry entry = {reader->time_ns, reader};
    if (ARRAY_PUSH(weave, entry) < 0) {
        reader->free(reader);
        return -ENOMEM;
    }
    size_t at = weave->count - 1;
    for (; at && weave->items[(at - 1) / 2].time_ns > entry.time_ns; at = (at - 1) / 2)
        weave->items[at] = weave->items[(at - 1) / 2];
    weave->items[at] = entry;
    return 0;
}

static inline size_t earlier_child(const Weave *weave, size_t at)
{
    size_t child = 2 * at + 1;
    return child + (child + 1 < weave->count && weave->items[child + 1].time_ns < weave->items[child].time_ns);
}

static inline void replace_first(Weave *weave, WeaveEntry entry)
{
    size_t at = 0;
    for (size_t child; (child = earlier_child(weave, at)) < weave->count && weave->items[child].time_ns < entry.time_ns;
         at = child)
        weave->items[at] = weave->items[child];
    weave->items[at] = entry;
}

int weave_run(Weave *weave, int64_t until_ns, const int *failure)
{
    while (weave->count && weave->items->time_ns <= until_ns && !*failure) {
        Reader *reader = weave->items->reader;
        int64_t next_ns = weave->count > 1 ? weave->items[earlier_child(weave, 0)].time_ns : until_ns;
        int r = reader->run(reader, MINIMUM(next_ns, until_ns));
        if (r < 0)
            return r;
        if (r == 0)
            reader->free(reader);
        replace_first(weave, r ? (WeaveEntry){reader->time_ns, reader} : weave->items[--weave->count]);
    }
    return 0;
}
