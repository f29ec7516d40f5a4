/* Reads "key = value" lines, however an editor saved them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define CONFIG_FILE_MAX_BYTES MIB
#define CONFIG_LINE_MAX_BYTES 8192

typedef int (*ConfigVisit)(void *context, const char *key, const char *value, Error *error);

/* Stops at the first fault, and puts the file and the line in front of its message. */
int config_file_read(const char *path, ConfigVisit visit, void *context, Error *error);

/* Fills an empty buffer with any such file, as UTF-8 with LF for line ends. `what` it is, is for messages. */
int config_text_read(const char *path, const char *what, Buffer *text, Error *error);
