/* The names that a request may choose among, for both profctl's help and the worker that answers. */
#pragma once

#include <stddef.h>

/* X(NAME) for each report. daemon/query/reports/NAME.c defines report_NAME. */
#define REPORTS(X) X(waits) X(memory) X(pressure) X(wakeups) X(power) X(tasks) X(gpu) X(pmu) X(ibs) X(heap)

/* The last two are not in the store, and the daemon itself lists them. */
#define LIST_CHOICES "types, labels, values LABEL, series, range, recordings, events or gpu-counters"

typedef struct ChoiceList {
    char text[256];
} ChoiceList;

/* The names of the reports, as in "a, b or c". */
ChoiceList report_choices(void);
