/*
 * What an import's worker hands the daemon: windows, then the files that their frames are in, then notes. It is private
 * to one build. The reader trusts none of it.
 */
#pragma once

#include "base/map.h"
#include "model/window.h"

#define DUMP_MAX_TYPES 1024

/* A window's times are on the import's own clock: it starts at its serial, and ends at its end_ns. */
void dump_append_window(Buffer *out, const Window *window);

/* The ending: a file with its name index, which may be empty, for each one; and then the rest. */
void dump_append_file(Buffer *out, const CodeFile *file, const Buffer *names);
void dump_append_end(Buffer *out, const StringArray *notes, uint64_t files_at, int64_t wall_offset_ns);

/* A zeroed one is empty. It is used by one thread at a time. */
typedef struct Dump {
    const void *bytes;
    size_t size;
    Cursor rest; /* of the windows */
    int64_t wall_offset_ns;
    Map files;
    Interner type_names;
    ARRAY(ProfileType *) types;
    StringArray notes;
} Dump;

/* -EBADMSG if it is malformed. Release it in any case. */
int dump_open(int fd, Dump *dump);
void dump_release(Dump *dump);

/* Returns 1 with a snapshot, 0 at the end, or a failure. */
int dump_next(Dump *dump, Window **ret);
