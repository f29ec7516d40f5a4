/* Has a worker find the sites in each file of a recording, and makes one plan of their answers. */
#pragma once

#include <sys/stat.h>

#include "source/uprobes/plan.h"

typedef struct SearchedFile {
    struct SiteSearch *site_search;
    struct stat status;
    ProbeSpecs probe_specs;
    Buffer argument;
    Job *job;
    Error refusal; /* why a guess is left out */
} SearchedFile;

/* Its user zeroes it, and sets the first two members. */
typedef struct SiteSearch {
    const SourceSetup *setup;
    /* Called once, after the start has returned. It may release the site search. */
    void (*done)(struct SiteSearch *site_search, int result, const Error *error);
    ARRAY(SearchedFile) files;
    size_t answers;
    Plan plan;
} SiteSearch;

int site_search_start(SiteSearch *site_search, Error *error);
void site_search_release(SiteSearch *site_search);
