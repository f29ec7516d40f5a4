/*
 * Limits how fast one thread can make new label sets by renaming itself, as some do for each request. Otherwise it
 * would use up its service's share, and a main thread, whose name is the process's, would make a service of each name.
 */
#pragma once

#include "decode/event.h"

typedef struct RenameLimit RenameLimit;

/* NULL if out of memory. */
RenameLimit *rename_limit_new(void);
void rename_limit_free(RenameLimit *limit);

/*
 * Past the limit, the thread becomes "other", and the process goes by the first name that it was seen with. Labels that
 * it replaces last until the next call. 0 or -ENOMEM.
 */
int rename_limit_apply(RenameLimit *limit, const SampleRecord *record, Labels *labels);
