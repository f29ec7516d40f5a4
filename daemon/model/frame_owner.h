/* Whose code a frame is, judged by its file, its name and its source. People look for their own code first. */
#pragma once

#include "model/stack.h"

/* In the order of how much a frame says about what a program was doing. */
typedef enum FrameOwner {
    OWNED_BY_SCHEDULER, /* the kernel's code that every wakeup passes through */
    OWNED_BY_KERNEL,
    OWNED_BY_RUNTIME, /* the C library, an interpreter, or a language's standard library */
    OWNED_BY_LIBRARY, /* one that is installed for all programs, or as a package */
    OWNED_BY_APPLICATION,
} FrameOwner;

/* What is not known is "". */
typedef struct FrameOrigin {
    FileKind kind;
    const char *path, *function, *source;
} FrameOrigin;

FrameOwner frame_owner(const FrameOrigin *frame);

/* The part of a source's path that says whose it is, or "". It gives the same owner as the whole path. */
const char *source_telling_part(const char *source);

bool path_is_c_library(const char *path);
