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

void intake_lose(Intake *intake, SourceSet sources, Loss loss, uint64_t count)
{
    Sink *sink = &intake->tracees.outlet.sink;
    count = MINIMUM(count, MAX_LOST);
    *(loss == LOSS_DISCARDED         ? &intake->discarded_events
      : loss == LOSS_MISSING_PACKETS ? &intake->lost_packets
                                     : &intake->damaged_packets) += count;
    SOURCES_EACH(source, sources)
        sink->lose(sink, source, loss, count);
}
