/* Looks at other processes: their maps and their files. Any of this may block, so it runs on a reader thread. */
#pragma once

#include <sys/stat.h>

#include "decode/event.h"

#define LOCATE_MAX_TASKS 6

typedef struct FileRequest {
    InodeKey inode;
    uint64_t start, end, mapped_ns;
    const char *path;
    /* The sampled thread, its process, and then ancestors, whose root directory outlives a short process. Or 0. */
    uint32_t tasks[LOCATE_MAX_TASKS];
    uint64_t known_version; /* a file still at this version is not read again... */
    FileId known_id;        /* ...and has this id */
    bool needs_descriptor;  /* even so */
} FileRequest;

/* Appends a ScanEvent, which has no mappings if the process is gone. */
void locate_maps(uint32_t pid, uint32_t tid, Buffer *out);

/* Appends a FileEvent. Returns a descriptor of the file if it is ELF and either new or asked for, and otherwise -1. */
int locate_file(const FileRequest *request, Buffer *out);

/* Opens a regular file for reading, never a device or a pipe. No link leads out of the root of `task` (0: profd's). */
int locate_in_root(uint32_t task, const char *path, struct stat *ret_status);

/* A hash of a file's inode, size and times. */
uint64_t locate_version(const struct stat *status);

/* Reads a file's identity. */
int locate_identity(int fd, const struct stat *status, FileId *ret);

/* The length of a mapping's path without the kernel's " (deleted)". */
size_t mapped_path_length(const char *path);
