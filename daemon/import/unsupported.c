#include "import/unsupported.h"

#include "import/json_stream.h"
#include "import/lines.h"

/* A text's first line may follow a banner of this many. */
#define BANNER_MOST_LINES 10

#define FROM_GO "fetch it without ?debug=, which gives pprof"
#define THROUGH_PPROF "convert it with: pprof -proto PROGRAM FILE"
#define GPERFTOOLS_CPU "it is a CPU profile of gperftools; " THROUGH_PPROF

typedef struct Signature {
    const char *bytes;
    size_t size;
    const char *description;
} Signature;

#define SIGNATURE(bytes, description)                                                                                  \
    {                                                                                                                  \
        bytes, sizeof(bytes) - 1, description                                                                          \
    }

static const Signature file_starts[] = {
    SIGNATURE("\3757zXZ", "it is packed with xz; unpack it first"),
    SIGNATURE("BZh", "it is packed with bzip2; unpack it first"),
    SIGNATURE("PK\3\4", "it is a zip archive; unpack it first"),
    SIGNATURE("\177ELF", "it is a program; import the profile, and give this with --elf"),
    SIGNATURE("SQLite format 3", "it is a database; if it is profd's, read it with --db"),
    SIGNATURE("FLR\0", "it is a JFR recording of Java Flight Recorder; convert it to pprof or to collapsed stacks, as "
                       "async-profiler's jfrconv does"),
    /* The words 0, 3 and 0, of eight bytes or of four. */
    SIGNATURE("\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", GPERFTOOLS_CPU),
    SIGNATURE("\0\0\0\0\3\0\0\0\0\0\0\0", GPERFTOOLS_CPU),
    SIGNATURE("Nettrace", "it is a trace of .NET; convert it with: dotnet-trace convert --format speedscope"),
    SIGNATURE("gmon\1\0\0\0", "it is gprof's gmon.out, which has no stacks; record the program with profctl record"),
};

static const Signature line_starts[] = {
    SIGNATURE("goroutine profile: total ", "it is a goroutine profile in Go's text form; " FROM_GO),
    SIGNATURE("threadcreate profile: total ", "it is a thread profile in Go's text form; " FROM_GO),
    SIGNATURE("--- mutex:", "it is a mutex profile in Go's text form; " FROM_GO),
    SIGNATURE("--- contention", "it is a contention profile in the text form of Go or gperftools; " THROUGH_PPROF),
    SIGNATURE("Sampling at ", "it is the output of bcc's profile; run that with -f, which gives folded stacks"),
    SIGNATURE("heap_v2/", "it is a heap profile of jemalloc; convert it with: jeprof --collapsed PROGRAM FILE"),
};

static const char *find_signature(const Signature *signatures, size_t count, Word text)
{
    for (size_t i = 0; i < count; i++)
        if (text.size >= signatures[i].size && memcmp(text.at, signatures[i].bytes, signatures[i].size) == 0)
            return signatures[i].description;
    return NULL;
}

static const char *describe_line(Word line)
{
    if (!word_cut_start(&line, "heap profile:"))
        return find_signature(line_starts, COUNT_OF(line_starts), line);
    if (word_find(line, "@ heap/"))
        return "it is a heap profile in Go's text form; " FROM_GO;
    return "it is a heap profile of gperftools; " THROUGH_PPROF;
}

static const char *describe_text(Cursor head)
{
    Input held = input_over(head);
    SCOPED(lines_release) Lines lines = {.input = &held};
    Word line;
    while (lines.number < BANNER_MOST_LINES && lines_next(&lines, &line)) {
        const char *description = describe_line(line);
        if (description)
            return description;
    }
    return NULL;
}

static const char *describe_json(Cursor head)
{
    switch (json_format_of(head)) {
    case JSON_FIREFOX:
        return "it is a profile of the Firefox Profiler, as samply also writes; import the perf.data that it was made "
               "from, if there is one, or export it from speedscope, which reads Firefox's own";
    case JSON_HEAP_SNAPSHOT:
        return "it is a heap snapshot of V8, which has objects and no stacks; make a .heapprofile with node "
               "--heap-prof";
    default:
        return NULL;
    }
}

const char *unsupported_describe(Cursor head)
{
    Word bytes = word_between((const char *)head.at, (const char *)head.end);
    const char *description = find_signature(file_starts, COUNT_OF(file_starts), bytes);
    if (!description)
        description = describe_text(head);
    if (!description)
        description = describe_json(head);
    return description;
}
