#include "import/ctf/reader.h"

/* A damaged count must not make the sums overflow. */
#define MAX_LOST ((uint64_t)1 << 40)

void trace_unref(Trace *trace)
{
    if (!trace || --trace->references)
        return;
    ctf_metadata_release(&trace->metadata);
    free(trace->path);
    free(trace);
}

void trace_import_lose(TraceImport *trace_import, SourceSet sources, Loss loss, uint64_t count)
{
    Sink *sink = &trace_import->tracees.trace_sink.sink;
    count = MINIMUM(count, MAX_LOST);
    if (loss == LOSS_DISCARDED)
        trace_import->discarded_events += count;
    else if (loss == LOSS_MISSING_PACKETS)
        trace_import->lost_packets += count;
    else
        trace_import->damaged_packets += count;
    SOURCES_EACH(source, sources)
        sink->lose(sink, source, loss, count);
}
