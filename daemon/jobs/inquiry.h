/*
 * A question about another process's files or memory, and how it travels to an inquirer and back.
 *
 * An inquirer is profd itself, started under the name INQUIRER_NAME. The daemon writes an Inquiry to the start of the
 * file in memory that is the inquirer's descriptor 0, and sends an InquiryHeader on the socket that is its descriptor
 * 3. The inquirer writes the answer to the same file, and sends an InquiryReply. Each may carry one descriptor.
 */
#pragma once

#include "base/buffer.h"
#include "jobs/contract.h"
#include "jobs/tenant.h"

#define INQUIRER_NAME "profd-inquirer"
#define INQUIRER_FILE_FD 0
#define INQUIRER_SOCKET_FD 3

#define INQUIRY_ARGUMENT_SIZE 64

/* process/inquiry_kinds.c has the code of each. */
typedef enum InquiryKind {
    INQUIRY_MAPS,
    INQUIRY_FILE,
    INQUIRY_DEBUG_FILES,
    INQUIRY_JIT,
    INQUIRY_MEMORY,
    INQUIRY_KIND_COUNT,
} InquiryKind;

/* The start of one allocation of `size` bytes. It is copied to another process, so it holds no pointer. */
typedef struct Inquiry {
    InquiryKind kind;
    uint32_t size;
    Tenant tenant;
    char subject[256]; /* the file that it waits for, for messages; empty for the memory of the tenant's process */
    int reply_fd;      /* in the inquirer: the descriptor that came with it, or -1 */
    bool has_job;      /* a worker reads the file that comes with the answer, and its output is appended to that */
    JobKind job;
    char argument[INQUIRY_ARGUMENT_SIZE]; /* of that job; set by the inquirer */
    uint32_t worker_uid, worker_gid;      /* whom a worker that the inquirer starts becomes; see memory_workers.h */
    uint64_t worker_cpu_ns;               /* what that has used for this inquiry; set by the inquirer */
} Inquiry;

/* What the inquirer runs for one kind. */
typedef struct InquiryMethods {
    /* Appends the answer. Returns a file that goes with it, or -1. It may block for ever. */
    int (*run)(Inquiry *inquiry, Buffer *answer);
    /* In the daemon: appends the answer which says that nothing could be found out. NULL if that is empty. */
    void (*give_up)(const Inquiry *inquiry, Buffer *answer);
} InquiryMethods;

typedef struct InquiryHeader {
    uint32_t size;
} InquiryHeader;

typedef struct InquiryReply {
    int code; /* 0 or a negative errno */
    uint64_t size, cpu_ns, worker_cpu_ns;
    char argument[INQUIRY_ARGUMENT_SIZE];
} InquiryReply;

/* A zeroed inquiry of `size` bytes in all. NULL if out of memory. */
void *inquiry_new(InquiryKind kind, size_t size, Tenant tenant);

/* Replaces the content of the file between the two, and reads it. */
int inquiry_file_write(int fd, const void *bytes, size_t size);
int inquiry_file_read(int fd, size_t size, Buffer *into);

/* The life of an inquirer. It returns when the daemon is gone. */
void inquirer_serve(const InquiryMethods *const kinds[INQUIRY_KIND_COUNT]);
