/* report tasks for FreeRTOS's tables: each task's share of all of them, and how that varies from table to table. */
#pragma once

#include "query/reports/report.h"

/* As ReportKind.run. It returns 1, or 0 and leaves the report alone if the selection has no such tables. */
int task_tables_report(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report,
                       Error *error);
