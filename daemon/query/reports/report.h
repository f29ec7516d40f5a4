/* The reports: each is a table. */
#pragma once

#include "model/answer/table.h"
#include "query/select/selection.h"

typedef struct ReportRequest {
    SelectionRequest selection;
    const char *kind;
    char *const *group_by; /* or none for the kind's own */
    size_t group_by_count;
    size_t limit;           /* on the rows for groups; 0 for none */
    int64_t wakeup_cost_ns; /* see docs/waiting.md */
    bool with_lines;
} ReportRequest;

/* Fills a zeroed report. -EINVAL if the request is at fault. */
int report_run(const ReportRequest *request, PreopenedStore *store, Report *report, Error *error);
