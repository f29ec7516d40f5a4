/* A .NET assembly in a process's memory: its PE headers, and the names in its metadata (ECMA-335, partition II). */
#pragma once

#include "base/buffer.h"
#include "decode/runtimes/remote_memory.h"

#define DOTNET_MOST_SECTIONS 8

typedef enum DotnetImageForm {
    DOTNET_IMAGE_FLAT,   /* as in its file */
    DOTNET_IMAGE_LOADED, /* each section at its relative address */
} DotnetImageForm;

typedef struct DotnetSection {
    uint32_t start, size, file_offset; /* the start is a relative address */
    bool is_code;
} DotnetSection;

typedef struct DotnetTable {
    uint64_t address;
    uint32_t rows, row_bytes;
} DotnetTable;

typedef struct DotnetImage {
    RemoteMemory *memory;
    uint64_t base;
    DotnetImageForm form;
    DotnetSection sections[DOTNET_MOST_SECTIONS];
    uint32_t checksum;       /* of its contents: a reproducible build has that for a time stamp */
    uint32_t runtime_header; /* the relative address of its CLI header */

    /* Once its metadata has been opened. */
    uint64_t strings;
    DotnetTable types, methods, nestings;
    uint8_t string_bytes, type_bytes, method_bytes; /* of an index of each */
} DotnetImage;

/* Reads the headers. False if no assembly is there. */
bool dotnet_image_open(RemoteMemory *memory, uint64_t base, DotnetImageForm form, DotnetImage *ret);

/* Where a relative address lies in the process, or 0. */
uint64_t dotnet_image_address(const DotnetImage *image, uint64_t relative);

/* False if it is damaged, or in the uncompressed form of a program that is being edited. */
bool dotnet_image_open_metadata(DotnetImage *image);

/* Appends "Namespace.Outer+Inner.Method" for a row of the methods, from 1. False if there is none. */
bool dotnet_image_append_method(const DotnetImage *image, uint32_t row, Buffer *out);
