/* What may be wrapped around a file: gzip, zstd and UTF-16. */
#pragma once

#include "import/input.h"

/* Before anything is read. It takes off every layer that the first bytes show. */
int filters_unwrap(Input *input, Error *error);
