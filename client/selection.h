/* The samples that a command is about, from its selector, its times, and the flags that are short for those. */
#pragma once

#include "base/buffer.h"
#include "client/arguments.h"

/* It points into itself. */
typedef struct ChosenSamples {
    Profd__Selection selection;
    int32_t utc_offset_s; /* at the range's end */
    Buffer selector;
} ChosenSamples;

/* `around` is a time or NULL, and stands for --around. Release it in any case. */
int chosen_samples_read(const Arguments *arguments, const char *selector, const char *around, ChosenSamples *chosen,
                        Error *error);
void chosen_samples_release(ChosenSamples *chosen);
