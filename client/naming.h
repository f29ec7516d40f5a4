/* What record and import share: the labels of a new recording, and the words about it at the end. */
#pragma once

#include "client/arguments.h"
#include "client/link.h"

typedef struct GivenLabels {
    ARRAY(Profd__Label) all;
    ARRAY(Profd__Label *) pointers;
} GivenLabels;

/* Fills a zeroed one from words such as NAME=VALUE, which it changes and points into. */
int given_labels_read(const Words *words, GivenLabels *labels, Error *error);
void given_labels_release(GivenLabels *labels);

/* Prints its quality figures, and the command that shows it: `view`, or a query if that is empty. */
void recording_summarise(Link *link, const Arguments *arguments, const char *verb, const char *name, const char *view);
