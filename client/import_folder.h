/* profctl import, for a folder: answers the worker's questions about its traces, and shows the progress. */
#pragma once

#include "client/link.h"

typedef struct FolderImport {
    const char *path;
    int folder_fd, socket_fd;
    bool follows;
} FolderImport;

/*
 * Serves the worker until profd has said Started, which it returns, and has more to say. When it follows a session,
 * that is after a signal to stop.
 */
int import_folder_serve(const FolderImport *import, Link *link, Profd__Response **ret_started, Error *error);
