/*
 * What an inquirer and a JOB_MEMORY worker say to each other, on the stream socket that is the worker's
 * JOB_QUESTION_FD.
 *
 * The inquirer sends a MemoryRequestHeader, with a descriptor that reads a process's memory, and then the request. The
 * worker closes that descriptor, and sends a MemoryReplyHeader and then its output. It ends when a receive fails.
 */
#pragma once

#include "base/buffer.h"

#define MEMORY_MAX_MESSAGE_BYTES (16 * MIB)

typedef struct MemoryRequestHeader {
    uint32_t parser; /* a RuntimeKind */
    uint32_t size;
} MemoryRequestHeader;

typedef struct MemoryReplyHeader {
    uint32_t size;
} MemoryReplyHeader;
