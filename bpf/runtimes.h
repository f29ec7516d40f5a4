/*
 * What BPF, the daemon and the workers share about language runtimes. Apart from its two tables, it knows none of them.
 * daemon/process/runtimes/runtime.h explains the whole subsystem.
 */
#pragma once

#include "bpf/record.h"

/* The daemon's modules see each frame of generated code in this order. */
typedef enum RuntimeKind {
    RUNTIME_NONE,
    RUNTIME_CPYTHON,
    RUNTIME_HOTSPOT,
    RUNTIME_V8,
    RUNTIME_PERL,
    RUNTIME_PHP,
    RUNTIME_RUBY,
    RUNTIME_DOTNET,
    RUNTIME_GO,
    RUNTIME_LUAJIT,
    RUNTIME_ERLANG,
    RUNTIME_JIT, /* any that writes a perf map or a jitdump file. It is the fallback, and so stays last */
    RUNTIME_KIND_COUNT,
} RuntimeKind;

/* The runtimes whose frames BPF reads (see reader.h): the kind, the reader's prefix, and what it reads. */
#define EACH_RUNTIME_READER(X)                                                                                         \
    X(RUNTIME_CPYTHON, python, "Python's frames")                                                                      \
    X(RUNTIME_HOTSPOT, hotspot, "Java's deep stacks and virtual threads")                                              \
    X(RUNTIME_V8, v8, "JavaScript's frames")                                                                           \
    X(RUNTIME_PERL, perl, "Perl's frames")                                                                             \
    X(RUNTIME_PHP, php, "PHP's frames")                                                                                \
    X(RUNTIME_RUBY, ruby, "Ruby's frames")                                                                             \
    X(RUNTIME_GO, go, "Go's labels")

#define RUNTIME_BIT(kind) (1u << (kind))

#define RUNTIME_MAX_PROGRAMS 512
#define RUNTIME_LAYOUT_BYTES 120

/* How BPF reads the frames of one build of a runtime. */
typedef struct RuntimeLayout {
    __u16 runtime; /* a RuntimeKind */
    __u16 id;      /* tells a runtime's layouts apart; 0 if the build is not known */
    __u32 padding;
    __u8 bytes[RUNTIME_LAYOUT_BYTES]; /* only the runtime's own files know what they mean */
} RuntimeLayout;

/* The id of a program whose processes each have a layout of their own, under this key. */
#define RUNTIME_LAYOUT_OF_EACH_PROCESS 0xffff

static inline __u64 runtime_key_of_process(const SampleRecord *sample)
{
    return sample->program ^ sample->process_start_ns;
}

#define RUNTIME_MAX_LOOP_PARTS 8
#define RUNTIME_MAX_SYMBOLS 24

typedef struct RuntimeRange {
    __u32 start, end;
} RuntimeRange;

/* What a worker has learnt from a runtime's ELF file. All zeros for any other file. */
typedef struct RuntimeFacts {
    __u32 kind;
    char version[20];
    RuntimeLayout layout;
    RuntimeRange loop[RUNTIME_MAX_LOOP_PARTS]; /* the interpreter's function and its cold parts, as file offsets */
    __u32 symbols[RUNTIME_MAX_SYMBOLS];        /* like the file offsets of code: they count from the same address */
} RuntimeFacts;

#define RUNTIME_MAX_FRAMES 1024

/*
 * An interpreter's frame in a sample's tail is one word. From the top it has the key of its code, or 0 if that could
 * not be read; a flag; and a position in the code, which the runtime's module can turn into a line.
 */
#define RUNTIME_KEY_SHIFT 20
#define RUNTIME_ENTRY (1u << 19)         /* the interpreter's function was called for it */
#define RUNTIME_IS_CALLING RUNTIME_ENTRY /* the same flag in a tail without entries: a frame above it was left out */
#define RUNTIME_NO_POSITION (RUNTIME_ENTRY - 1)

/* Stands for a call of the interpreter that has no frame left, but may still run destructors. */
#define RUNTIME_EMPTY_CALL (1ull << RUNTIME_KEY_SHIFT | RUNTIME_ENTRY)

/* A reader sends a key's code again when it first meets it in each period of 2^this ns. */
#define RUNTIME_EPOCH_BITS 35

/* The start of every record of the kind RECORD_RUNTIME. The rest is the runtime's own. */
typedef struct RuntimeRecord {
    RecordHeader header;
    __u32 runtime, padding;
} RuntimeRecord;
