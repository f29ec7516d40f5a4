/* What a request for a recording says about the GPU source. */
#pragma once

#include "schema/wire.h"
#include "source/source.h"

/* Fills in the source's options, and turns it on if any was given. `counters` gets the names to which they refer. */
int record_read_gpu_options(const Profd__Record *request, StringArray *counters, SourceOptions *sources, Error *error);
