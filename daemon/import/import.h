/* A file of some other profiler -> a dump. Each format is a constant table of callbacks, listed in import.c. */
#pragma once

#include "import/code_files.h"
#include "import/input.h"
#include "import/notes.h"
#include "model/sink.h"
#include "model/window.h"

/* What an importer reads from, and delivers to. */
typedef struct Import {
    Input input;
    CodeFiles files;

    /* For the importer to set. */
    SourceSet sources;
    uint64_t period_ns;
    bool has_wall_clock; /* if not, the last sample is dated by the file */
    int64_t wall_offset_ns;

    /* The rest is private. */
    int output_fd;
    Buffer output;
    uint64_t written, samples, latest_ns;
    Window *window;
    uint64_t lost[SOURCE_COUNT][LOSS_COUNT];
    StringArray notes;
    int failure;
} Import;

/* Samples come in the order of their times, on any clock. A failure is remembered, and ends the import. */
void import_add(Import *import, const Sample *sample);
void import_add_event(Import *import, const Sample *sample, ThreadEvent event);
void import_lose(Import *import, SourceId source, Loss loss, uint64_t samples);

/* The importer calls this last, while its types still exist. */
void import_finish_windows(Import *import);

#define import_note(import, ...) notes_add(&(import)->notes, __VA_ARGS__)

typedef struct Importer {
    const char *name;
    /* By the file's first bytes. */
    bool (*recognises)(Cursor head);
    /* -EBADMSG, with the cause and the place, for a file of which nothing can be kept. */
    int (*read)(Import *import, Error *error);
} Importer;

extern const Importer importer_perf;

/* Without the name of a format, the content tells. -EINVAL for an unknown name. */
int import_run(const char *format, int input_fd, const FileSupplier *supplier, int output_fd, Error *error);
