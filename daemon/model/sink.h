/* What a source delivers, and to whom. */
#pragma once

#include "model/labels.h"
#include "model/stack.h"

typedef struct ProfileType {
    const char *name, *unit;
} ProfileType;

extern const ProfileType profile_type_cpu;

/* Why samples are missing. */
typedef enum Loss {
    LOSS_RING_FULL,
    LOSS_NO_MEMORY,
    LOSS_NOT_STORED,
    LOSS_COUNT,
} Loss;

/* The name that is stored and shown. */
const char *loss_name(Loss loss);

/* A process, told apart from others that had its pid. */
typedef struct ProcessId {
    uint64_t start_ns;
    uint32_t pid;
} ProcessId;

typedef struct Sample {
    const ProfileType *type;
    uint64_t time_ns;
    uint64_t value;
    uint32_t skipped; /* samples that the CPU budget did not allow, and that the value includes */
    ProcessId process;
    Labels labels; /* without the pid */
    const Stack *stack;
} Sample;

/* Nothing passed to these outlives the call. */
typedef struct Sink {
    /* Samples come nearly in time order; one that waited for a file comes late. */
    void (*add)(struct Sink *sink, const Sample *sample);
    void (*lose)(struct Sink *sink, Loss loss, uint64_t samples);
    /* The clocks have reached these times. The first call comes before any sample. */
    void (*advance)(struct Sink *sink, uint64_t time_ns, int64_t wall_ns);
    /* Something that samples or names were waiting for has arrived. */
    void (*progress)(struct Sink *sink);
} Sink;
