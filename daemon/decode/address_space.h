/*
 * A process's executable mappings. A space is shared, by a forked child or by a sample that is waiting, and is copied
 * when one holder changes it. There is no record of unmapping: a new mapping replaces what it overlaps.
 */
#pragma once

#include "base/array.h"
#include "bpf/runtimes.h"
#include "decode/event.h"

/* Twice the kernel's default limit on all of a process's mappings. */
#define ADDRESS_SPACE_MAX_REGIONS 131072

/* Unmapped regions pile up. With this many more than the last scan found, it is time to start over from a new one. */
#define ADDRESS_SPACE_MAX_GROWTH 4096

typedef struct Mapping {
    unsigned references;
    uint64_t start, end, offset, time_ns;
    InodeKey inode;
    CodeFile *file;    /* once it is known; the mapping holds a reference */
    bool is_generated; /* no ELF file is behind it, and `file` is a stand-in */
    bool is_unsettled; /* it has taken the place of a file's code, and may be a copy of it. Only a scan can tell */
    bool lacks_frame_pointers; /* it is generated code that BPF must not walk; set by its runtime's module */
    RuntimeKind maker;         /* the runtime whose module has claimed its generated code, or RUNTIME_NONE */
    uint32_t ruled_out_makers; /* the RUNTIME_BIT of each whose module has found that the code is not its own */
    uint64_t missing_ns;       /* when its file last could not be found */
    char path[];
} Mapping;

/* The part of a mapping that nothing has replaced. */
typedef struct Region {
    uint64_t start, end;
    Mapping *mapping;
} Region;

typedef ARRAY(Region) Regions;

/*
 * UNSCANNED <-> SCANNING -> SCANNED
 *
 * A scan goes back to UNSCANNED if its process has gone or has called exec. Another fork may still serve.
 */
typedef enum OriginState {
    ORIGIN_UNSCANNED,
    ORIGIN_SCANNING,
    ORIGIN_SCANNED,
} OriginState;

/*
 * What a process had mapped before it was watched. That is read from /proc when a sample first needs it, once for the
 * process and all its forks, through any of them that still runs.
 */
typedef struct Origin {
    unsigned references;
    uint32_t founder; /* the first process that had it */
    OriginState state;
    uint32_t scanning_pid; /* these two count while it is SCANNING */
    uint64_t scanning_since_ns;
    Regions regions; /* until the scan, none, or those that were known when the space was doubted */
} Origin;

typedef struct AddressSpace {
    unsigned references;
    Origin *origin; /* NULL if the space was watched from its exec */
    Regions regions;
} AddressSpace;

/* An empty space; and that of a process which was not watched until now. NULL if out of memory. */
AddressSpace *address_space_new(void);
AddressSpace *address_space_new_unknown(uint32_t pid);

/* Like the second, but what was known serves until the scan, which may come too late: the process may be gone. */
AddressSpace *address_space_new_doubted(uint32_t pid, const AddressSpace *known);

AddressSpace *address_space_ref(AddressSpace *space);
void address_space_unref(AddressSpace *space);

/* May replace *space by a copy. -E2BIG past either limit. */
int address_space_map(AddressSpace **space, const MapEvent *map);

/* Whether this is anonymous memory where a file's code was: a program may have moved that to huge pages. */
bool address_space_may_be_moved_code(const AddressSpace *space, const MapEvent *map);

/* Has addresses in this mapping count as unknown until the scan, in a space that has just been doubted. */
int address_space_unsettle(AddressSpace *space, const MapEvent *map);

/* Fills the origin from a scan of a process that has this space, leaving out what was mapped since. */
int address_space_fill_origin(AddressSpace *space, const ScanEvent *scan);

Mapping *address_space_find(const AddressSpace *space, uint64_t address);
