/*
 * Has a runtime's parser (worker/work_memory.c) answer a question about a process's memory. An inquirer opens the
 * memory, which needs root, and passes it unread to a confined worker (jobs/memory_workers.h).
 */
#pragma once

#include "decode/runtimes/payload.h"
#include "jobs/inquiry.h"

/* The answer is a MemoryAnswer. `request` is what the parser gets. NULL if out of memory, now or for the request. */
Inquiry *memory_inquiry_new(RuntimeKind runtime, ProgramKey program, const Buffer *request);

extern const InquiryMethods memory_inquiry_methods;
