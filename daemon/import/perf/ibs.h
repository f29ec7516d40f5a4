/* AMD's IBS in perf.data: which events are of it, and the metrics that their samples become. */
#pragma once

#include "import/perf/sample.h"

/* The type that counts the samples of the event, or NULL if they hold no IBS registers. */
const ProfileType *perf_ibs_type_of(const PerfHeader *header, const PerfEvent *event);

/* Adds `sample` once for each metric that the registers have, and changes its type and value. */
void perf_ibs_add(Import *import, const PerfHeader *header, const PerfSample *fields, Sample *sample);
