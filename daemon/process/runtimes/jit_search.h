/* Finds the file in which a process names its generated code, in an inquirer, and has a worker read what is new. */
#pragma once

#include "decode/runtimes/jit_event.h"
#include "jobs/inquiry.h"

/* `last` is the last answer, or has only the program. `dump` is the path of its jitdump, or empty for its perf map. */
Inquiry *jit_search_new(const JitEvent *last, JitPosition position, const char *dump);

extern const InquiryMethods jit_search_methods;
