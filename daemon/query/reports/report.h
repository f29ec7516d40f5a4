/*
 * profctl report. Each report is a table, made by one file of this folder, which defines a ReportKind called
 * report_NAME. The list REPORTS in schema/choices.h makes it known, to this module and to profctl.
 */
#pragma once

#include "model/answer/table.h"
#include "query/select/selection.h"
#include "schema/choices.h"

typedef struct ReportRequest {
    SelectionRequest selection;
    const char *kind;
    char *const *group_by; /* or none for the kind's own */
    size_t group_by_count;
    size_t limit;           /* on the rows for groups; 0 for none */
    int64_t wakeup_cost_ns; /* see docs/waiting.md */
    bool with_lines, with_idle;
} ReportRequest;

#define REPORT_MOST_DEFAULT_LABELS 3

typedef struct ReportKind {
    char *default_by[REPORT_MOST_DEFAULT_LABELS]; /* what a row is without --by; those that are not needed are NULL */
    bool takes_lines;

    /*
     * Gives a zeroed report its table, its range and its quality. `by` has the labels that tell rows apart. The caller
     * checks the table for a want of memory.
     */
    int (*run)(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report,
               Error *error);
} ReportKind;

#define DECLARE_REPORT(name) extern const ReportKind report_##name;
REPORTS(DECLARE_REPORT)

/* Fills a zeroed report. -EINVAL if the request is at fault. */
int report_run(const ReportRequest *request, PreopenedStore *store, Report *report, Error *error);
