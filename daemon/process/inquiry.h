/* A question about a process, of any kind, that the host has answered off the event loop. */
#pragma once

#include "base/buffer.h"
#include "jobs/contract.h"

/* The start of one allocation, which the host frees. */
typedef struct Inquiry {
    uint32_t pid;
    /* Appends one event. If it returns a descriptor, the output of a job on that is appended to the event. */
    int (*run)(struct Inquiry *inquiry, Buffer *answer);
    JobKind job;
    char argument[64];
} Inquiry;
