/* The direct reader: the events of one stream's file. */
#pragma once

#include "import/ctf/reader.h"

/* Returns 1 with a reader, 0 if the file has nothing to read, or a failure. */
int stream_open(TraceImport *trace_import, Trace *trace, const char *path, StreamReader **ret);

/* When its last packet ends; 0 if that is unknown. It looks at every packet's header. */
int64_t stream_end_ns(StreamReader *reader);
