/*
 * Language runtimes: how the frames of interpreted and generated code get into stacks.
 *
 * A runtime is first recognised by its ELF file. The worker that makes the file's unwind table also fills in its
 * RuntimeFacts (binary/runtimes/). From there, a runtime takes one of three ways, by where its frames can be found.
 *
 * 1. An interpreter keeps its frames in its heap, where they are gone a moment after the sample. So BPF reads them.
 *
 *        first samples: native frames only -> the module sees the runtime's file in a stack
 *                       -> the host puts the file's RuntimeLayout into BPF's map, under the sample's program
 *        later samples: the runtime's reader (bpf/reader.h) adds a tail of frames, and sends new code as events
 *                       -> the tail takes the place of the interpreter's native frames (interleave.h)
 *
 *    interpreter.h does all of the daemon's part, given a short description of the runtime. Go's labels come the same
 * way.
 *
 * 2. A virtual machine keeps its frames on the native stack, and describes its code in memory that outlasts them. Its
 *    module steps through those frames in the sample's copy of the stack. For a place that it does not know, it has
 *    the sample wait, and asks a confined worker, which parses the process's memory. machine.h does most of that.
 *    BPF helps with what would be gone by then: the functions of V8's frames, and a virtual thread's frozen callers.
 *
 * 3. Any other compiler may name its code in a perf map or a jitdump file (jit.c). Its frames need frame pointers.
 *
 * These hold for all three:
 * - Whatever a module learns comes as an EVENT_RUNTIME that is tagged with its kind, so a capture replays without the
 *   process. The runtime's validator (decode/runtimes/validators.c) has checked the event before the module sees it.
 * - A process may lie in any way, and must harm only its own profile. So every table has a bound, new names are charged
 *   to their service (name_quota.h), and a build that is not known gives native frames and one complaint.
 * - A function is a CodeFile of its own, in which an offset is a line. The store and the queries know no runtime.
 * - A sample may be walked many times while it waits. `finish` is called only for a walk that is complete.
 */
#pragma once

#include "decode/runtimes/payload.h"
#include "process/resolver.h"
#include "process/runtimes/code_cache.h"
#include "process/runtimes/name_quota.h"

/* The start of a module's own, larger state. Each tracker has one for each module, and they share what it points to. */
typedef struct Runtime {
    Resolver *resolver;
    NameQuota *quota;
    CodeCache *codes;
} Runtime;

/* A line of the table in runtimes.c. Each member may be NULL, but for the first two. */
typedef struct RuntimeModule {
    Runtime *(*create)(void); /* NULL if out of memory */
    void (*free)(Runtime *runtime);

    /* See CodeResolver. The first module that knows the frame has it. */
    GeneratedStep (*step)(Runtime *runtime, Lookup *lookup, const GeneratedFrame *frame, Stack *stack);

    /* Ends a stack for which `step` has said GENERATED_IF_NAMED, if no later module has a name for the frame. */
    const char *unnamed_code;

    /* Changes a stack whose user frames, from `first`, have been walked. It is called only if the runtime has a
     * part in it. Returns what its outcome is then. It may leave the stack as it is, and return UNWOUND_WAITING. */
    UnwindOutcome (*finish)(Runtime *runtime, Lookup *lookup, Stack *stack, size_t first, UnwindOutcome outcome);

    /* Sends the questions that samples have raised. */
    void (*ask)(Runtime *runtime);

    /* Takes a valid event of this runtime. Returns whether samples may have been waiting for it. */
    bool (*feed)(Runtime *runtime, const RuntimeRecord *record);

    /* Forgets what is old. It is called every few seconds. */
    void (*sweep)(Runtime *runtime);
} RuntimeModule;

/* Of a frame's file. Its kind is RUNTIME_NONE for most. */
static inline const RuntimeFacts *runtime_facts_of(const CodeFile *file)
{
    static const RuntimeFacts none;
    const UnwindTable *table = CONTAINER_OF(file, Binary, file)->table;
    return table ? table->runtime : &none;
}

/* A function as its runtime names it. */
typedef struct RuntimeFunction {
    const char *module, *name, *source;
    uint32_t first_line;
    NameOrigin origin;
} RuntimeFunction;

/* On whose account a name is kept. */
typedef struct NamePayer {
    uint64_t service; /* see labeler_service_key */
    uint32_t uid;
    char process_name[SAMPLE_NAME_SIZE];
} NamePayer;

NamePayer name_payer_of(const SampleRecord *sample);

/*
 * Finds or makes the file that stands for a function. -EDQUOT if the name is new and the
 * service has used up its quota, and -ENOMEM if there is no room for it.
 */
int runtime_function_file(const Runtime *runtime, const NamePayer *payer, const RuntimeFunction *function,
                          CodeFile **ret);

/* Pushes a frame that is shown as this text, and counts as having no name. */
void runtime_push_stand_in(const Runtime *runtime, const char *text, Stack *stack);

/* The index of the outermost frame from `first` on that is in this runtime's file, or the stack's count. */
size_t runtime_find_frame(RuntimeKind kind, const Stack *stack, size_t first);

/* A runtime that has a reader in BPF. */
typedef struct ReaderTeacher {
    const char *name, *known_versions; /* in messages */
    uint64_t program, time_ns;         /* of the last lesson */
    LogLimit log_limit;
} ReaderTeacher;

/*
 * Whether a sample's tail was read with the layout of this file, which is the runtime's. If not, BPF is taught that for
 * the sample's program, or there is a complaint that the build is not known.
 */
bool runtime_check_layout(const Runtime *runtime, ReaderTeacher *teacher, const SampleRecord *sample,
                          const CodeFile *file);

/* Says that a runtime's file is of a version or a build that profd does not know. */
void runtime_report_unknown(const Runtime *runtime, const CodeFile *file, const char *name, const char *known_versions);

/* The start of what a module keeps for one process. */
typedef struct RuntimeProgram {
    ProgramKey key;
    uint64_t used_ns;
    uint64_t asked_ns; /* the module sets it to 0 when the answer comes */
} RuntimeProgram;

/* Finds it, or adds a zeroed one of `size` bytes. NULL if there are too many. */
void *runtime_program(const Runtime *runtime, Map *programs, ProgramKey key, size_t size);

/* Whether it has ended, or has long been unused. */
bool runtime_program_is_over(const Runtime *runtime, const RuntimeProgram *program);

/* Whether an answer is on its way. */
bool runtime_program_awaits(const Runtime *runtime, const RuntimeProgram *program);

/* Takes over `inquiry`, which may be NULL. Returns whether an answer will come. */
bool runtime_program_ask(const Runtime *runtime, RuntimeProgram *program, Inquiry *inquiry);
