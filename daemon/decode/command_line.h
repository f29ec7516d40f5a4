/*
 * The label `command`: what may be kept of a program's arguments. No pattern finds every secret, so this keeps only
 * words that are known to be none: the program, an interpreter's script, and the names of flags.
 */
#pragma once

#include "base/array.h"
#include "base/buffer.h"

#define COMMAND_MAX_BYTES 400

typedef enum CommandDetail {
    COMMANDS_NAMES,
    COMMANDS_WHOLE,
} CommandDetail;

typedef struct CommandPolicy {
    CommandDetail detail;
    StringArray kept_flags; /* whose values are no secrets, each with its dashes */
} CommandPolicy;

/* Appends the command of arguments that each end in NUL, except that the last may have been cut. */
void command_line_describe(const CommandPolicy *policy, const char *arguments, size_t size, Buffer *out);
