/* Where an answer's data goes: standard output, or a file that is replaced only once the whole answer has come. */
#pragma once

#include "base/error.h"

typedef struct Output {
    int fd;
    const char *path;        /* NULL for standard output */
    char *temporary, *final; /* while a regular file is being written */
} Output;

/* `path` may be NULL or "-". `db` is the store that was named, or NULL. See output_target.h for what is refused. */
int output_open(const char *path, const char *db, Output *ret, Error *error);
int output_write(Output *output, const void *bytes, size_t size, Error *error);
int output_commit(Output *output, Error *error);

/* Discards what was not committed. */
void output_close(Output *output);

/* The format that a file's ending stands for: "" for the default one, NULL if the ending is unknown. */
const char *output_format_of(const char *path);

/* Whether the data for this path, which may be NULL or "-", would go to a terminal. */
bool output_is_terminal(const char *path);
