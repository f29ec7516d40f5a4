/* Finding files in sysfs, and making gauges of them. */
#pragma once

#include <limits.h>

#include "source/polling/gauge.h"

typedef struct Path {
    char text[PATH_MAX];
} Path;

Path path_of(const char *format, ...) PRINTF(1, 2);

/* See gauge_read_text. */
ShortText sysfs_text(const char *directory, const char *name);

/* The value of KEY=VALUE in a directory's uevent file, or empty. */
ShortText sysfs_uevent(const char *directory, const char *key);

/* Fills `paths` with the entries that have a digit after `prefix`; with an empty prefix, all of them. */
void sysfs_list(const char *directory, const char *prefix, StringArray *paths);

/* Where some gauges' files are, and their labels: those of `more`, and up to two others. */
typedef struct GaugeDirectory {
    Gauges *gauges;
    const char *directory;
    const char *labels[2][2];
    Labels more;
} GaugeDirectory;

/* Both return whether the file is there. */
bool place_add(GaugeDirectory place, const GaugeType *type, const char *name);
bool place_add_input(GaugeDirectory place, const GaugeType *type, const char *name, GaugeInput input);
