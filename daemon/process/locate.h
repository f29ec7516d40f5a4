/* Looks at other processes: their maps and their files. Any of this may block, so it runs in an inquirer. */
#pragma once

#include <sys/stat.h>

#include "decode/event.h"
#include "jobs/inquiry.h"
#include "process/process_files.h"

#define LOCATE_MAX_TASKS 6

typedef struct FileRequest {
    InodeKey inode;
    uint64_t start, end, mapped_ns;
    /* The sampled thread, its process, and then ancestors, whose root directory outlives a short process. Or 0. */
    uint32_t tasks[LOCATE_MAX_TASKS];
    uint64_t known_version; /* a file still at this version is not read again... */
    FileId known_id;        /* ...and has this id */
    bool needs_descriptor;  /* even so */
} FileRequest;

/* These two return NULL if out of memory. The answer is a ScanEvent, which has no mappings if the process is gone. */
Inquiry *locate_maps_inquiry(Tenant tenant, uint32_t tid);

/* The answer is a FileEvent, with the file if it is ELF and either new or asked for. */
Inquiry *locate_file_inquiry(Tenant tenant, const FileRequest *request, const char *path);

extern const InquiryMethods locate_maps_methods, locate_file_methods;

/* A hash of a file's inode, size and times. */
uint64_t locate_version(const struct stat *status);

/* Reads a file's identity. */
int locate_identity(int fd, const struct stat *status, FileId *ret);

/* The length of a mapping's path without the kernel's " (deleted)". */
size_t mapped_path_length(const char *path);
