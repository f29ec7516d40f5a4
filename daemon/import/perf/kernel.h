/* The kernel's code in a perf.data file. It has names only if the same kernel is running here. */
#pragma once

#include "decode/address_space.h"
#include "import/perf/header.h"

/* A mapping with room for an empty path. Its inode is the number of its file. */
typedef union NamelessMap {
    MapEvent map;
    char bytes[sizeof(MapEvent) + 1];
} NamelessMap;

/* Set the first two members, and zero the rest. */
typedef struct PerfKernel {
    Import *import;
    const PerfHeader *header;
    AddressSpace *modules;
    ImportedFile *core, *unknown, *loaded;
    ShortText anchor; /* a symbol, and where it was */
    uint64_t anchor_address;
    uint64_t core_end, core_origin;
    bool has_looked, is_same_boot;
    Buffer symbols, module_list;
} PerfKernel;

void perf_kernel_release(PerfKernel *kernel);

/* Takes a mapping of the kernel or of a module. `build_id` may be empty. */
int perf_kernel_map(PerfKernel *kernel, const MapEvent *map, const char *path, const char *build_id);

/* No address is kept, only offsets. Without memory, its file is NULL. */
Frame perf_kernel_frame(PerfKernel *kernel, uint64_t address);

/* Whether the file was made under the kernel that is running. */
bool perf_kernel_is_running(PerfKernel *kernel);
