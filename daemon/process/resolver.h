/* From an address in a sample to the code there. What it lacks it asks the host for, and the answer is an event. */
#pragma once

#include "base/log.h"
#include "decode/unwinder.h"
#include "process/binaries.h"
#include "process/locate.h"
#include "process/process_table.h"

/* The machine, as far as unwinding needs it. A replay has none: its answers are in the capture already. */
typedef struct Host {
    /* Sends an ImageEvent before it returns, if modules or BPF programs have changed. */
    void (*check_loaded_kernel)(struct Host *host);
    /* Takes over the inquiry, which may be NULL. It is answered by one event, unless this returns false. */
    bool (*inquire)(struct Host *host, Inquiry *inquiry);
    /* Has BPF read a runtime's frames in every process that runs this program. */
    void (*teach_layout)(struct Host *host, uint64_t program, const RuntimeLayout *layout);
} Host;

typedef struct Runtimes Runtimes;

/* Files that stand for code without one, and notes on a stack. */
typedef enum StandIn {
    STAND_IN_GENERATED,
    STAND_IN_UNMAPPED,
    STAND_IN_KERNEL,
    STAND_IN_TRUNCATED,
    STAND_IN_EXEC,
    STAND_IN_EXIT,
    STAND_IN_COUNT,
} StandIn;

typedef struct Resolver {
    Host *host;
    Binaries *binaries;
    const ProcessTable *processes;
    bool is_urgent; /* see BinarySource */
    uint64_t now_ns;
    uint64_t hurried_ns; /* when a sample last needed what only a running process can tell */
    Map inodes;
    LogLimit log_limit;
    CodeFile *stand_ins[STAND_IN_COUNT];
    Binary *images[IMAGE_KIND_COUNT];
} Resolver;

/* One sample's progress through the resolver. */
typedef struct Lookup {
    CodeResolver code;
    Resolver *resolver;
    const SampleRecord *sample;
    AddressSpace *space; /* at the time of the sample; NULL if that is not known */
    bool must_finish;    /* nothing is waited for */
    bool must_retry;     /* a runtime awaits an answer, and has the walk go on only to find its other questions */
    uint8_t scans_tried;
    Runtimes *runtimes;
    size_t first_generated_frame; /* its index in the stack, or SIZE_MAX */
} Lookup;

/* Completes a resolver whose first four members are set. */
int resolver_init(Resolver *resolver);
void resolver_release(Resolver *resolver);

/* Each takes over `fd`, which is -1 or the file that the event is about. */
void resolver_apply_file(Resolver *resolver, const FileEvent *event, int fd);
void resolver_apply_image(Resolver *resolver, const ImageEvent *event, int fd);

/* Forgets what it knows of files that have long been unused. */
void resolver_sweep(Resolver *resolver);

Lookup lookup_begin(Resolver *resolver, const SampleRecord *sample, AddressSpace *space);

/* Any of the process's mappings whose path is wanted, or NULL. False if that has to wait. The lookup has a space. */
bool lookup_find_mapping(Lookup *lookup, bool (*is_wanted)(const char *path), Mapping **ret);

/* The code at a mapping's start. */
Code lookup_code_of(const Lookup *lookup, Mapping *mapping);

/* Pushes the kernel frames. False if they have to wait. */
bool lookup_kernel_frames(Lookup *lookup, Stack *stack);

/* The frame of one address, in user or kernel code, once its file has names. False if that has to wait. */
bool lookup_exact_frame(Lookup *lookup, uint64_t address, Frame *ret);

/* Asks at once for every file that the stack seems to pass through: they may be gone before the walk gets there.
 * The lookup has a space. */
void lookup_prefetch(Lookup *lookup);
