/* Answers probe specs for places to probe, as bpf/sites.h has them. */
#pragma once

#include "binary/debug_files.h"

int sites_write(ElfFile *binary, DebugFinder *finder, const char *probe_specs, Buffer *out, Error *error);
