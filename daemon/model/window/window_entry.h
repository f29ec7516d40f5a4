/* What a window sums its samples by, and the sums. */
#pragma once

#include "base/array.h"
#include "model/profile_type.h"
#include "model/stack.h"

typedef struct WindowFrame {
    uint32_t file, offset;
} WindowFrame;

typedef struct WindowFile {
    CodeFile *file;
    Names *names; /* in a snapshot: the file's names at that moment */
} WindowFile;

typedef ARRAY(WindowFile) WindowFiles;

typedef struct WindowKey {
    const ProfileType *type;
    uint64_t process_start_ns;
    uint32_t pid, labels, stack;
    uint32_t is_remainder : 1;
    uint32_t blame : 31; /* 1 more than its id in the window, or 0 */
} WindowKey;

typedef struct WindowEntry {
    WindowKey key;
    uint64_t value, samples, others;
} WindowEntry;

typedef ARRAY(WindowEntry) WindowEntries;
