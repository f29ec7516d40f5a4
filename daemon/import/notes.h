/* What the user should know about an import. */
#pragma once

#include "base/array.h"

/* The same text is kept once, and only the first 20 are kept. */
void notes_add(StringArray *notes, const char *format, ...) PRINTF(2, 3);
