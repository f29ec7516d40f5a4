/*
 * The daemon's part for a runtime whose memory a worker reads (decode/runtimes/place_parser.h). What is at a place is
 * asked when a sample first needs it, and checked again for later ones. Meanwhile the sample waits.
 */
#pragma once

#include "decode/runtimes/place_event.h"
#include "process/runtimes/code_maker.h"

typedef struct Machine Machine;
typedef struct MachineProgram MachineProgram;

typedef struct VirtualMachine {
    RuntimeKind kind;
    const char *name;     /* in messages, with its article */
    const char *language; /* likewise */
    const char *module;   /* the file of its functions */

    /* The frame for a name that its service could not pay for. NULL if names are free, since files bound them. */
    const char *over_quota;
    bool has_namesakes; /* see decode/namesakes.h */

    /* For so long after it was read, a place is taken to be unchanged. */
    uint64_t trust_code_ns, trust_interpreted_ns;

    size_t extension_bytes; /* of what its module keeps for itself */

    /* Complains of MACHINE_UNKNOWN. It may be NULL. */
    void (*report_unknown)(Binaries *binaries, const MachineFacts *facts);
} VirtualMachine;

/* These serve a RuntimeModule. The description outlives the instance. */
Runtime *machine_create(const VirtualMachine *description);
void machine_free(Runtime *runtime);
void machine_ask(Runtime *runtime);
bool machine_feed(Runtime *runtime, const RuntimeRecord *record);
void machine_sweep(Runtime *runtime);

/* The module's own bytes, which start out zeroed. */
void *machine_extension(Runtime *runtime);

/*
 * NEW -> STARTING -> READABLE
 *  |        |           |
 *  +------> OPAQUE <----+
 *
 * NEW: its module has yet to introduce it.
 * STARTING: a worker has to complete its facts. It has not been asked yet, or the machine has yet to start.
 * OPAQUE: its structures are unknown, or profd may not read them. Its code is left to perf maps.
 */
typedef enum MachineState {
    MACHINE_NEW,
    MACHINE_STARTING,
    MACHINE_READABLE,
    MACHINE_OPAQUE,
} MachineState;

/* One sample of one process. */
typedef struct MachineVisit {
    Runtime *runtime;
    MachineProgram *program;
    Lookup *lookup;
} MachineVisit;

/* False if there are too many processes. */
bool machine_visit(Runtime *runtime, Lookup *lookup, MachineVisit *ret);

MachineState machine_state(const MachineVisit *visit);
const MachineFacts *machine_facts(const MachineVisit *visit);

/* Takes a new program to another state, with so many bytes of facts. */
void machine_introduce(const MachineVisit *visit, MachineState state, const void *facts, size_t size);

/*
 * Notes what a sample has lacked and BPF could have given, as bits of the module's own. Returns all that the process
 * has needed if BPF should be taught now, and otherwise 0: the samples that are on their way lack it too.
 */
uint32_t machine_note_needs(const MachineVisit *visit, uint32_t needs);

typedef struct MachinePlace {
    PlaceKey key;
    UnwindRule rule;
    PlaceStamp stamp;
    uint32_t count;
    Frame *frames; /* innermost first */

    /* The rest is private. */
    uint64_t read_ns; /* 0 until there is an answer */
    uint64_t round;   /* of the last question about it */
} MachinePlace;

/*
 * NULL if no frame can be there, or if that is not known yet. It sets the lookup's must_retry if the sample has to
 * wait. What it returns then is old, and only serves to find the sample's other questions.
 */
const MachinePlace *machine_look_up(const MachineVisit *visit, PlaceKey key);

static inline void machine_push_place(const MachinePlace *place, Stack *stack)
{
    for (uint32_t i = 0; i < place->count; i++)
        stack_push(stack, place->frames[i].file, place->frames[i].offset);
}

/* Ends a stack at a frame that cannot be left. Only a leaf is sure to be a frame at all. */
GeneratedStep machine_give_up(const MachineVisit *visit, const GeneratedFrame *frame, Stack *stack);

/* A machine whose frames are left by the rules of their places. */
typedef struct MachineStepper {
    CodeMaker maker;
    void (*introduce)(const MachineVisit *visit, const MakersFile *file);
    GeneratedStep (*step)(const MachineVisit *visit, const GeneratedFrame *frame, Stack *stack); /* if it is readable */
} MachineStepper;

/* Serves a RuntimeModule's `step`. */
GeneratedStep machine_step(Runtime *runtime, const MachineStepper *stepper, Lookup *lookup, const GeneratedFrame *frame,
                           Stack *stack);
