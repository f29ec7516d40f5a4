/* A sample's labels, from what BPF read with it. Nothing is asked of the process, which may be gone. */
#pragma once

#include <time.h>

#include "base/interner.h"
#include "decode/event.h"
#include "model/labels.h"

/* A zeroed one is ready. */
typedef struct Labeler {
    Interner identities, label_sets; /* what samples said, and the labels made of it... */
    IdArray label_set_of;            /* ...for each identity */
    Buffer scratch;
    Buffer passwd;
    struct timespec passwd_changed;
} Labeler;

void labeler_release(Labeler *labeler);

/* The labels last until the next call. */
int labeler_label(Labeler *labeler, const SampleRecord *sample, Labels *ret);
