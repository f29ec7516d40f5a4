/*
 * Lets a library that opens files by their paths read one trace, in a process that may open none. The seccomp filter
 * turns each such system call into SIGSYS, and this answers it with what the folder's opener gives.
 */
#pragma once

#include "import/ctf/trace_files.h"

/* Where the trace seems to be. */
#define FILE_VIEW_PATH "/trace"

/* Call it before the process is confined. */
int file_view_prepare(void);

/* Shows these files, which last meanwhile, under their base names; or with NULL none. */
void file_view_show(const TraceOpener *opener, const StringArray *paths);

/* Fails if one of the files could not be opened since then. The library may pass over that in silence. */
int file_view_check(Error *error);
