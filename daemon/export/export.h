/* The formats that a profile can be written in. Each is one file here and one line in export.c. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "model/calltree.h"

typedef struct ExportOptions {
    bool with_lines;
    size_t limit; /* 0 for the format's default */
    int32_t utc_offset_s;
} ExportOptions;

typedef struct Export {
    const Profile *profile;
    const CallTree *tree; /* NULL for a format that keeps labels */
    ExportOptions options;
    FILE *out;
} Export;

typedef struct Exporter {
    const char *name;
    bool keeps_labels;  /* it writes samples with all their labels unless they are grouped, and needs no call tree */
    bool shows_quality; /* where a person reading standard output sees it */
    bool limits_tree;   /* the limit is on the call tree's nodes */
    size_t default_limit;
    int (*write)(const Export *export); /* 0 or -ENOMEM; the caller checks the stream */
} Exporter;

extern const Exporter exporter_top, exporter_tree, exporter_folded, exporter_pprof, exporter_csv, exporter_json,
    exporter_html, exporter_processes;

/* An empty name is the default format. -EINVAL for an unknown one. */
int exporter_find(const char *name, const Exporter **ret, Error *error);

int export_profile(const Exporter *exporter, const Profile *profile, ExportOptions options, FILE *out);
