/*
 * What an import's worker hands the daemon. A file has windows, then the files that their frames are in, then notes. A
 * stream, which is stored as it comes, has windows without stacks, pauses and an end. Both are private to one build.
 * The reader trusts none of it.
 */
#pragma once

#include "base/map.h"
#include "model/window/window.h"

#define DUMP_MAX_TYPES 1024

/* A window's times are on the import's own clock: it starts at its serial, and ends at its end_ns. */
void dump_append_window(Buffer *out, const Window *window);

/* The ending: a file with its name index, which may be empty, for each one; and then the rest. */
void dump_append_file(Buffer *out, const CodeFile *file, const Buffer *names);
void dump_append_end(Buffer *out, const StringArray *notes, uint64_t files_at, int64_t wall_offset_ns);

/* A stream's times are since the epoch. A pause says that nothing follows for now. */
void dump_stream_window(Buffer *out, const Window *window);
void dump_stream_pause(Buffer *out);
void dump_stream_end(Buffer *out, const char *summary, const StringArray *notes);

/* The argument of a worker that writes a stream has these words, or none. */
#define DUMP_WORD_FOLLOW "follow"
#define DUMP_WORD_BABELTRACE "babeltrace"

/* A zeroed one is empty. It is used by one thread at a time. */
typedef struct Dump {
    const void *bytes;
    size_t size, dropped;
    Cursor rest; /* of the windows */
    int64_t wall_offset_ns;
    Map files;
    Interner type_names;
    ARRAY(struct DumpType *) types;
    StringArray notes;
    SourceSet sources; /* of the samples and tracks so far */

    /* Of a stream. */
    Buffer part;
    bool has_ended;
    char summary[512];
} Dump;

/* -EBADMSG if it is malformed. Release it in any case. */
int dump_open(int fd, Dump *dump);
void dump_release(Dump *dump);

/* Returns 1 with a snapshot, 0 at the end, or a failure. */
int dump_next(Dump *dump, Window **ret);

/* The same for a stream, which it waits for. 0 is also a pause; -EPIPE if it breaks off. */
int dump_receive(Dump *dump, int fd, Window **ret);
