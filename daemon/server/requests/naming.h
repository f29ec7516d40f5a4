/* The name and the labels that a client gives a new recording. */
#pragma once

#include "schema/wire.h"
#include "store/write/target.h"

typedef struct Naming {
    char name[RECORDING_NAME_MAX + 1];
    bool is_given; /* if not, it is the time, and may get a number */
    Buffer labels;
} Naming;

void naming_release(Naming *naming);

/* Fills a zeroed one. `sources` have labels of their own, which cannot be set. -EINVAL if the request is at fault. */
int naming_read(const char *name, Profd__Label *const *labels, size_t label_count, SourceSet sources, Naming *naming,
                Error *error);

/* Gives the name for an attempt, from 0, after the last one's result. False if there is nothing more to try. */
bool naming_next(const Naming *naming, int attempt, int result, char name[RECORDING_NAME_MAX + 1]);
