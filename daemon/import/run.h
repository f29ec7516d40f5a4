/*
 * Imports one file of another profiler. This runs in a confined worker, which can open nothing.
 *
 *     input -> filters -> formats -> an importer -> samples, frames -> windows -> a dump on the output
 *
 * 1. filters.c takes off gzip, zstd and UTF-16, as streams, so that a file of any size needs little memory.
 * 2. formats.c chooses the importer: by --from, by the first bytes, or by how each importer rates the first lines.
 * 3. The importer reads bytes (input.h), lines (lines.h) or JSON (json_stream.h), and delivers through import.h.
 * 4. windows.c sums what it delivers into windows, and writes each as it ends (model/window/dump.h).
 * 5. Last come the name indexes of the files that the frames refer to. The client opens those (code_files.h).
 *
 * The daemon trusts none of the dump, and checks it as it stores it (server/requests/import.c). A folder of traces
 * takes another way to the same kind of dump: see ctf/ctf.h.
 *
 * A new format is a file with an Importer, and its entry in formats.h and formats.c.
 */
#pragma once

#include "import/code_files.h"

/* Without the name of a format, the content tells. -EINVAL for an unknown name. */
int import_run(const char *format, int input_fd, const CodeFileOpener *opener, int output_fd, Error *error);
