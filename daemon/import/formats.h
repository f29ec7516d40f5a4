/* The formats of files, and telling them apart. */
#pragma once

#include "import/import.h"

extern const Importer importer_perf, importer_pprof, importer_chrome, importer_esp32, importer_esp32_report,
    importer_freertos, importer_callgrind, importer_instruments, importer_macos_sample, importer_perf_script,
    importer_dtrace, importer_folded, importer_folded_diff, importer_speedscope, importer_bpftrace;

/* By its name or, if that is empty, by the content, of which nothing is used up. -EINVAL for an unknown name. */
int formats_choose(const char *name, Input *input, const Importer **ret, Error *error);
