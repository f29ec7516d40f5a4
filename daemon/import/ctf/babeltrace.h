/* Reads, through libbabeltrace2, a trace that the direct reader does not cover. */
#pragma once

#include "import/ctf/reader.h"

/*
 * Loads its plug-ins; call it before the process is confined, with REACH_SHOWN. Without them only babeltrace_open
 * fails. If the library crashes later, the process ends with that status, and a message on standard error.
 */
int babeltrace_prepare(int crash_status);

/*
 * `paths` are the trace's files, and `reason`, which may be empty, is for messages. Returns 1 with a reader, 0 if there
 * is nothing to read, or a failure.
 */
int babeltrace_open(TraceImport *trace_import, Trace *trace, const StringArray *paths, const char *reason,
                    StreamReader **ret);
