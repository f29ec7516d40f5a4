/* Messages on standard error: with the program's name on a terminal, with a priority when that is the journal. */
#pragma once

#include <syslog.h>

#include "base/macros.h"

/* Drops messages less urgent than `level`, a syslog priority. */
void log_set_level(int level);

/* Writes one line. Control characters and invalid UTF-8 are escaped, since file and process names end up here. */
void log_message(int level, const char *format, ...) PRINTF(2, 3);

/* For messages that any user can cause without end: it allows a burst, and then one a minute. A zeroed one is ready. */
typedef struct LogLimit {
    uint64_t quiet_until_ns;
} LogLimit;

/* Whether a message may be written now. If so, it is counted. */
bool log_limit_allows(LogLimit *limit);

#define log_error(...) log_message(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_message(LOG_DEBUG, __VA_ARGS__)
