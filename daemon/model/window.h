/* The samples of one stretch of time, summed by type, labels, process and stack. It holds its files by reference. */
#pragma once

#include "base/interner.h"
#include "model/sink.h"

/* Past this many, a window's further label sets are kept as service_name="other". */
#define WINDOW_MAX_LABEL_SETS 2000

typedef struct WindowFrame {
    uint32_t file, offset;
} WindowFrame;

typedef struct WindowKey {
    const ProfileType *type;
    uint64_t process_start_ns;
    uint32_t pid, labels, stack, padding;
} WindowKey;

typedef struct WindowEntry {
    WindowKey key;
    uint64_t value, samples;
} WindowEntry;

typedef struct WindowFile {
    CodeFile *file;
    Names *names; /* in a snapshot: the file's names at that moment */
} WindowFile;

typedef struct Window {
    uint64_t serial;          /* the same in every snapshot of one window */
    int64_t start_ns, end_ns; /* wall clock; only a snapshot has an end */
    uint64_t period_ns;
    uint64_t samples, skipped;
    uint64_t lost[LOSS_COUNT];
    ARRAY(WindowFile) files;
    ARRAY(WindowEntry) entries;
    Interner stacks;     /* of WindowFrame[], outermost first */
    Interner label_sets; /* of packed labels */
    Interner file_ids, entry_ids;
} Window;

Window *window_new(void);
void window_free(Window *window);
DEFINE_AUTO(Window, window_free);

int window_add(Window *window, const Sample *sample);

/* Lists a file even if no sample of this window has it, so that its better names reach the store. */
int window_add_file(Window *window, CodeFile *file, uint32_t *ret_index);

size_t window_memory(const Window *window);

/* A copy for another thread to read. Nothing can be added to it. Free it on this thread. */
int window_snapshot(const Window *window, Window **ret);
