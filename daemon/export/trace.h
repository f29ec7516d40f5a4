/* A timeline as Chrome's trace event JSON, which Perfetto and chrome://tracing read. */
#pragma once

#include <stdio.h>

#include "model/answer/timeline.h"

/* 0 or -ENOMEM; the caller checks the stream. */
int export_trace(const Timeline *timeline, FILE *out);
