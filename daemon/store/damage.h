/*
 * A segment of the history that is found damaged is set aside: it is never written again, and queries read of it what
 * they can. An empty file beside it says so, also after a restart, until the segment is replaced or repaired.
 */
#pragma once

#include "base/array.h"

/* For a segment that is closed. */
int damage_mark(const char *path);
bool damage_is_marked(const char *path);

/* Appends a message, with its fix, for each segment of a directory that is set aside. */
int damage_list_problems(const char *directory, StringArray *problems);
