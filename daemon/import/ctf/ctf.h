/* A folder of LTTng's traces -> a stream of windows, as model/window/dump.h has it. */
#pragma once

#include "import/ctf/trace_files.h"

typedef struct CtfOptions {
    const TraceOpener *opener;
    int output_fd;
    bool follows;          /* each listing is a chunk of a rotating session, and more may come */
    bool wants_babeltrace; /* also for what the direct reader covers */
} CtfOptions;

/* The process is set up as babeltrace.h says. */
int ctf_import(const CtfOptions *options, Error *error);
