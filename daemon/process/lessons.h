/* The layouts that BPF has been taught, so that a later session knows those programs from its first sample. */
#pragma once

#include "base/array.h"
#include "bpf/runtimes.h"

typedef struct Lesson {
    uint64_t program;
    RuntimeLayout layout;
} Lesson;

/* The oldest comes first. A zeroed one is empty. */
typedef ARRAY(Lesson) Lessons;

/* Adds or replaces one. It keeps as many as BPF does, and without memory it does nothing. */
void lessons_add(Lessons *lessons, const Lesson *lesson);
