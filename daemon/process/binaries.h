/*
 * The files that samples were seen in, for all collectors together.
 *
 * A binary is known by its content and its owner (FileId), and not by its path. So all the containers of one image
 * share one binary, and a file that is replaced becomes a new one. Root never parses it. Confined workers make these
 * from it, one after the other, and each result is checked once and then searched in place:
 *
 * 1. The unwind table. Samples wait for it, since no stack can be walked through the file without it.
 * 2. A name index of its symbols, unless the cache on disk (index_cache.h) has a full index already.
 * 3. A name index with lines and inlined functions, from DWARF. That is costly, so a large file has to earn it by being
 *    sampled, unless a recording needs it. It replaces the first index, and goes into the cache.
 *
 *     IDLE -> WORKING -> IDLE            a job, for any of the three
 *     IDLE -> LOOKING_UP -> IDLE         the cache, once, before the job for symbols
 *
 * Each return to IDLE starts the next step that is due. If none is, the file is closed, since even a handle pins a
 * mount and a deleted file. When a later step falls due, binary_wants_file says so, and the resolver finds the file
 * again through a process that has it mapped. A failed job is tried again in the same way after a pause: an hour if the
 * file was at fault, and from seconds up if the machine was.
 *
 * The kernel's code has only step 2, from kallsyms. Names without a file, such as [anon] or a runtime's function, are
 * binaries too, which are always IDLE. Every frame's CodeFile is thus the start of a Binary.
 *
 * Mappings and windows hold references to the CodeFile. A binary without any is freed by a later sweep.
 */
#pragma once

#include "base/array.h"
#include "decode/event.h"
#include "decode/unwind_table.h"
#include "jobs/job.h"
#include "process/index_cache.h"
#include "process/lessons.h"

typedef struct Binaries Binaries;

typedef enum BinaryState {
    BINARY_IDLE,
    BINARY_LOOKING_UP,
    BINARY_WORKING,
} BinaryState;

typedef struct Binary {
    CodeFile file;
    UnwindTable *table;
    bool table_pending;  /* for the kernel, which has none: its names are */
    uint64_t sampled_ns; /* in samples that ended in it or passed through it; counted by the user */
    uint64_t last_hit;   /* the user's mark of the last of them */

    /* The rest is private. */
    Binaries *binaries;
    BinaryState state;
    int fd;
    uint32_t task;
    Tenant tenant;
    bool is_urgent;
    uint8_t failures;        /* of its jobs, in a row */
    uint32_t function_bytes; /* 0 for a file */
    uint64_t retry_ns, idle_since_ns;
    JobKind job_kind;
    Job *job;            /* while it is WORKING */
    IndexLookup *lookup; /* while it is LOOKING_UP */
    bool is_looked_up;
} Binary;

/* All of these outlive the Binaries. */
typedef struct BinariesOptions {
    Jobs *jobs;
    Pool *readers;
    IndexCache cache;
    const StringArray *debug_directories;
} BinariesOptions;

typedef struct BinaryListener {
    /* A job has ended, well or not. */
    void (*changed)(struct BinaryListener *listener);
} BinaryListener;

Binaries *binaries_new(const BinariesOptions *options);
void binaries_free(Binaries *binaries);

int binaries_listen(Binaries *binaries, BinaryListener *listener);
void binaries_unlisten(Binaries *binaries, BinaryListener *listener);

/* A binary stays while its file has references, and otherwise at least until the next binaries_sweep. */
Binary *binaries_get(Binaries *binaries, const FileId *id);

typedef struct BinarySource {
    FileId id;
    const char *path;
    uint32_t task;  /* in whose root the path is; 0 for profd's */
    bool is_urgent; /* read the lines at once, however few samples it has */
    Tenant tenant;
} BinarySource;

/* Takes over `fd` and starts whatever the binary still needs. NULL if it is new and too many are waiting already. */
Binary *binaries_add(Binaries *binaries, const BinarySource *source, int fd);

/* The same for the kernel's code, with `fd` reading like /proc/kallsyms. */
Binary *binaries_add_kernel(Binaries *binaries, const FileId *id, bool loaded, int fd);

/* A file of which only the name is known. NULL if out of memory. */
Binary *binaries_named(Binaries *binaries, FileKind kind, const char *path);

/* A function that a user's runtime has named, in which an offset is a line. NULL if there is no room for it. */
CodeFile *binaries_function(Binaries *binaries, const char *module, uint32_t uid, const char *name, const char *source);

/* Whether binaries_add would now start something for it. */
bool binary_wants_file(const Binary *binary, bool is_urgent);

/* The CPU time of the workers, apart from those for urgent files. */
uint64_t binaries_spent_ns(const Binaries *binaries);

/* While frugal, only urgent files have their lines read. */
void binaries_set_frugal(Binaries *binaries, bool is_frugal);

/* Whether any job is queued or running. */
bool binaries_are_busy(const Binaries *binaries);

/* Frees binaries that have long been unused. */
void binaries_sweep(Binaries *binaries);

/* Those of all sessions. */
Lessons *binaries_lessons(Binaries *binaries);

/* Adds a complaint, unless it is known. */
void binaries_report(Binaries *binaries, const char *format, ...) PRINTF(2, 3);

/* The latest complaints about files, oldest first. */
const StringArray *binaries_problems(const Binaries *binaries);
