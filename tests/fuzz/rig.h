/*
 * What targets work with. run.py names two folders in the environment: FUZZ_FIXTURES has files that never change, and
 * FUZZ_SCRATCH is this process's own.
 */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "base/buffer.h"

/* The wall clock stands at 2026-12-25 03:13:00 UTC, a minute into the store of the fixtures. */
#define FUZZ_NOW_NS ((int64_t)1798168380 * 1000000000)

/* A finding that no sanitizer would see. */
#define REQUIRE(condition)                                                                                             \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fprintf(stderr, "%s:%d: this does not hold: %s\n", __FILE__, __LINE__, #condition);                        \
            abort();                                                                                                   \
        }                                                                                                              \
    } while (0)

typedef struct Path {
    char text[PATH_MAX];
} Path;

Path fixture_path(const char *name);
Path scratch_path(const char *name);

static inline size_t size_of(Cursor bytes)
{
    return (size_t)(bytes.end - bytes.at);
}

static inline Cursor bytes_in(const Buffer *buffer)
{
    return cursor_over(buffer_text(buffer), buffer->size);
}

/* A copy with a NUL after it and no room to spare, so that the sanitizer sees a read past its end. */
char *text_of(Cursor bytes);

/* A file in memory, with a fixed date. */
int file_of(Cursor bytes);

/* Makes a file, or replaces its content. */
void write_file(const char *path, Cursor bytes);

/* Takes off what comes before the next "\n--8<--\n", or else all. */
Cursor take_part(Cursor *input);

/* Reads a text to its end, for the sanitizer to see. */
void touch_text(const char *text);

/* While seeds are tried, keeps what a parser has made of one as a seed for another target. */
void keep_as_seed(const char *target, Cursor bytes);
