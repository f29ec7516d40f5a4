/* What each source wants probed in a file, and what the probes then do. */
#pragma once

#include "bpf/uprobes.h"
#include "source/source.h"

typedef struct Wish {
    const char *name;
    WishKind kind;
    Action entry; /* for a timed function and the marks, it lacks the subject */
} Wish;

typedef ARRAY(Wish) Wishes;

/* Appends them. The names are the file's own, or constants. */
int wishes_list(const ProbedFile *file, SourceSet sources, Wishes *wishes);

/* A file is an allocator if it has malloc. Elsewhere operator new calls that one, whose probes see it. */
bool wish_is_malloc(const Wish *wish);
