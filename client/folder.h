/* Where an answer of several files goes. They are made with the caller's rights, and appear once all are whole. */
#pragma once

#include "base/array.h"
#include "base/error.h"

typedef struct Folder {
    const char *path;
    int fd, staging_fd; /* the files are written in a hidden folder inside */
    char *staging;
    StringArray names;
    bool is_new;
} Folder;

#define FOLDER_CLOSED ((Folder){.fd = -1, .staging_fd = -1})

/* It makes the folder if need be. Close it in any case. */
int folder_open(const char *path, Folder *folder, Error *error);

/* Answers each FileToWrite on `socket_fd`, until `link_fd` has something to read. */
int folder_serve(Folder *folder, int socket_fd, int link_fd, Error *error);
int folder_commit(Folder *folder, Error *error);

/* Discards what was not committed. */
void folder_close(Folder *folder);
