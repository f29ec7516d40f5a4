/* What an importer is, and what it reads from and delivers to. run.h explains the whole. */
#pragma once

#include "import/code_files.h"
#include "import/lines.h"
#include "import/notes.h"
#include "model/window/sink.h"
#include "model/window/window.h"

#define IMPORT_MAX_TYPES 512

/* Different stacks in one file. A query could not hold many more. */
#define IMPORT_MAX_STACKS 2000000

typedef struct ImportedType {
    ProfileType type;
    char name[101], unit[31];
    bool guesses_samples; /* the file has only sums, so the number of samples is read from their common divisor */
    uint64_t resolution;  /* 0, or what the file's values were multiplied by, which is no such divisor */
    uint64_t total;
} ImportedType;

/* What an importer reads from, and delivers to. */
typedef struct Import {
    Input input;
    Lines lines;
    CodeFiles files;

    /* For the importer to set. */
    SourceSet sources;
    WindowFlags window_flags;
    uint64_t period_ns;
    bool has_wall_clock; /* if not, the last sample is dated by the file */
    int64_t wall_offset_ns;
    int failure; /* the first one, which ends the import */

    /* Of the next sample of import_count. */
    Stack stack;
    Buffer labels;
    uint32_t pid;
    uint64_t time_ns;

    /* The rest is private. */
    int output_fd;
    Buffer output;
    uint64_t written, items, latest_ns;
    uint64_t covered_ns; /* or 0: the length of the stretch that the open window is for */
    Window *window;
    uint64_t lost[SOURCE_COUNT][LOSS_COUNT];
    StringArray notes;
    ARRAY(ImportedType *) types;
    Interner stack_hashes; /* of the windows so far */
    Interner frame_keys;
    ARRAY(Frame) frames;
    size_t modules;
    Buffer key;
    uint64_t skipped_lines, first_skipped_line;
} Import;

/* Items come in the order of their times, on any clock. */
void import_add(Import *import, const Sample *sample);
void import_add_event(Import *import, const Sample *sample, ThreadEvent event);
void import_add_span(Import *import, Track *track, const Span *span);
void import_add_point(Import *import, const Counter *counter, Point point);
void import_lose(Import *import, SourceId source, Loss loss, uint64_t samples);

/* Starts the recording at that time, and not with its first item. */
void import_begin(Import *import, uint64_t time_ns);

/* The samples that follow have no times of their own, and are spread over this stretch, or over an unknown one. */
void import_cover(Import *import, uint64_t start_ns, uint64_t duration_ns);
void import_cover_unknown(Import *import);

/* An importer whose types end with it calls this last. */
void import_finish_windows(Import *import);

/* Writes out what is in `output`. */
void import_flush(Import *import);

#define import_note(import, ...) notes_add(&(import)->notes, __VA_ARGS__)

/* The next line, unless the import has failed. */
static inline bool import_next_line(Import *import, Word *ret)
{
    return !import->failure && lines_next(&import->lines, ret);
}

/* The last line means nothing in this format. A note will say how many did not. */
static inline void import_skip_line(Import *import)
{
    if (!import->skipped_lines++)
        import->first_skipped_line = import->lines.number;
}

/* Refuses the file for what its last line has. */
#define import_refuse_line(import, error, format, ...)                                                                 \
    error_set(error, -EBADMSG, "line %llu: " format, (unsigned long long)(import)->lines.number, ##__VA_ARGS__)

typedef enum Confidence {
    CONFIDENCE_NONE,
    CONFIDENCE_AGAINST, /* a file with such a line is not of this format */
    CONFIDENCE_WEAK,    /* it counts only if nearly all lines are of this kind */
    CONFIDENCE_LIKELY,
    CONFIDENCE_CERTAIN, /* no other format has such a line */
    CONFIDENCE_COUNT,
} Confidence;

typedef struct Importer {
    const char *name;
    /* A format has one of these or both: by the file's first bytes, and by one of its first lines. */
    bool (*recognises)(Cursor head);
    Confidence (*rate_line)(Word line);
    bool is_in_logs; /* a few lines among many others are enough */
    /* -EBADMSG, with the cause and the place, for a file of which nothing can be kept. */
    int (*read)(Import *import, Error *error);
} Importer;
