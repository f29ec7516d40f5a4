/* What terminals and loggers put before each line. */
#pragma once

#include "import/words.h"

#define LOG_NO_TIME (-1)

/* Takes all such prefixes off. Returns the time of day or the uptime in the last that has one, or LOG_NO_TIME. */
int64_t log_prefix_cut(Word *line);
