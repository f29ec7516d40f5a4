/* Finishes the user stack of a sample: checks the frames that BPF has walked, and walks the copy of the rest. */
#pragma once

#include "decode/event.h"
#include "decode/unwind_table.h"

typedef enum UnwindOutcome {
    UNWOUND_WHOLE,
    UNWOUND_WAITING, /* for a mapping or a table: try again later */
    /* Why a stack is truncated: */
    UNWOUND_NO_RULE,
    UNWOUND_PAST_COPY,
    UNWOUND_NO_MAPPING,
    UNWOUND_NO_FILE,
    UNWOUND_TOO_DEEP,
    UNWOUND_FOREIGN,
    UNWOUND_REMAPPED,
    UNWOUND_STACK_SWITCH, /* an interpreter has switched stacks, so the outer frames are not the callers */
    UNWOUND_OUTCOME_COUNT,
} UnwindOutcome;

const char *unwind_outcome_name(UnwindOutcome outcome);

typedef enum CodeState {
    CODE_HAS_TABLE,
    CODE_GENERATED,   /* no ELF file is behind it: follow the frame pointer */
    CODE_UNAVAILABLE, /* its file is gone or unreadable */
    CODE_UNMAPPED,
    CODE_WAITING,
} CodeState;

typedef struct Code {
    CodeState state;
    Frame frame; /* unless waiting */
    const UnwindTable *table;
} Code;

typedef struct GeneratedFrame {
    uint64_t address;
    UnwindState *state; /* NULL if BPF has left the frame already */
    UnwindRead read;
    void *memory;
} GeneratedFrame;

typedef enum GeneratedStep {
    GENERATED_UNKNOWN,  /* nothing is pushed: follow the frame pointer */
    GENERATED_NAMED,    /* the frame is pushed: follow the frame pointer */
    GENERATED_STEPPED,  /* the frame is pushed, and the state is the caller's */
    GENERATED_STUCK,    /* the stack ends with what is pushed */
    GENERATED_IF_NAMED, /* between runtimes: a frame pointer is only to be expected where code was given names */
} GeneratedStep;

#define UNWIND_NO_ANCHOR SIZE_MAX

typedef struct CodeResolver {
    Code (*resolve)(struct CodeResolver *resolver, uint64_t address);
    /* Or NULL. */
    GeneratedStep (*step_generated)(struct CodeResolver *resolver, const GeneratedFrame *frame, Stack *stack);
    /* A result of the walk: the index in the stack of the frame that holds the sample's anchor, or UNWIND_NO_ANCHOR. */
    size_t anchor_frame;
    /* Or NULL. Another result, by the index in the stack at which each step began to push: the address of that step. */
    uint64_t *addresses;
} CodeResolver;

/* Pushes the user frames, innermost first. A caller whose address is in no executable mapping is not pushed. */
UnwindOutcome unwind_sample(const SampleRecord *sample, CodeResolver *resolver, Stack *stack);

/* The same for a frame, and the bytes from its stack pointer up. */
UnwindOutcome unwind_bytes(const UnwindState *state, Cursor bytes, CodeResolver *resolver, Stack *stack);

/* A copy has left the cache by the time it is read. Call this a little before, or each frame waits for memory. */
void unwind_prefetch(const SampleRecord *sample);
