/* What -o may write to. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/error.h"

typedef enum OutputKind {
    OUTPUT_NEW_FILE,
    OUTPUT_OWN_FILE,     /* its replacement keeps its owner and its mode */
    OUTPUT_FOREIGN_FILE, /* another user made it first, so its replacement takes nothing from it */
    OUTPUT_STREAM,       /* a device, a pipe or an inherited descriptor, which is written in place */
} OutputKind;

typedef struct OutputTarget {
    OutputKind kind;
    char path[PATH_MAX]; /* where its links lead */
    struct stat status;  /* of a file that exists */
} OutputTarget;

/*
 * Looks at what `path` names now. It fails for any part of a store, whether that is `db` (or NULL) or another, and for
 * a link or a named pipe of another user.
 */
int output_target_inspect(const char *path, const char *db, OutputTarget *ret, Error *error);

/* Fails if the shell has made standard output a segment, as >> does. */
int output_target_check_stdout(Error *error);
