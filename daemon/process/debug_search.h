/* Answers a worker that asks for debug files, by looking where distributions and build systems put them. */
#pragma once

#include "base/array.h"
#include "jobs/inquiry.h"

typedef struct DebugSearch {
    const StringArray *directories; /* such as /usr/lib/debug */
    const char *binary_path;
    uint32_t task; /* the binary's path is in this task's root; 0 for profd's */
    uid_t owner;
    Tenant tenant;
} DebugSearch;

/* An inquiry that sends the worker its answer, on the socket that comes with it. NULL if out of memory. */
Inquiry *debug_search_inquiry(const DebugSearch *search, const JobQuestion *question);

/* One that answers with the first file in the directories that has the name of this build id. */
Inquiry *debug_search_inquiry_by_id(const StringArray *directories, const char *build_id);

extern const InquiryMethods debug_search_methods;
