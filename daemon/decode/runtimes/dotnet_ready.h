/* The code that was compiled into a .NET assembly ahead of time, as the runtime's readytorun-format.md describes it. */
#pragma once

#include "decode/runtimes/dotnet_image.h"

/* A method, or one of its handlers of exceptions. These are relative addresses. */
typedef struct DotnetFunction {
    uint32_t start, end, unwind_data;
} DotnetFunction;

typedef struct ReadySection {
    uint64_t address;
    uint32_t size;
} ReadySection;

typedef struct ReadyImage {
    DotnetImage image;
    ReadySection functions, entries, instances;
    uint32_t *methods; /* for each function, once one has been asked for: see ready_image_method */
} ReadyImage;

/* Finds the image by the start of the mapping of its code. False if there is none, or it has no such code. */
bool ready_image_open(RemoteMemory *memory, uint64_t code_start, ReadyImage *ret);
void ready_image_release(ReadyImage *ready);

/* The index of the function at an address, or -1. */
int64_t ready_image_find(const ReadyImage *ready, uint64_t address, DotnetFunction *ret);

/* The row of a function's method in the image's metadata, or 0 if it has none there. */
uint32_t ready_image_method(ReadyImage *ready, size_t index);
