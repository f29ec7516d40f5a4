/*
 * An input as lines of UTF-8 (see base/encoding.h), without their ends, trailing blanks, colours and the prefixes of
 * logs.
 */
#pragma once

#include "import/input.h"
#include "import/log_prefix.h"

#define LINES_MAX_BYTES (4 * MIB)

/* Set the input, and zero the rest. */
typedef struct Lines {
    Input *input;
    uint64_t number;   /* of the last one, from 1 */
    int64_t logged_ns; /* the time in its prefix, or LOG_NO_TIME */
    bool is_unended;   /* the file ends in it */
    bool is_too_long;  /* the next one is, which ends the reading */
    char end;
    Buffer mended;
} Lines;

void lines_release(Lines *lines);

/* False at the end. The line lasts until the next call. One that a compressed stream breaks off in is left out. */
bool lines_next(Lines *lines, Word *ret);

/* Appends text as UTF-8, without a terminal's control sequences and the NULs of a serial line. */
void lines_mend(Word text, Buffer *out);
