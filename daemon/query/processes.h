/* Reads the starts and ends of processes, for profctl ps and for the reports. */
#pragma once

#include "model/answer/table.h"
#include "model/process_log.h"
#include "query/select/selection.h"

/* A zeroed one is empty. */
typedef struct ProcessSet {
    Interner label_sets;
    ProcessRows rows; /* each key is one of those. A start whose end is in the range too is left out */
} ProcessSet;

void process_set_release(ProcessSet *set);

static inline Labels process_set_labels(const ProcessSet *set, const ProcessRow *row)
{
    return (Labels){interner_key(&set->label_sets, row->key), interner_key_size(&set->label_sets, row->key)};
}

/* Fills a zeroed set, and gives a report its range and its quality. The selector may have no type. */
int processes_read(const SelectionRequest *request, PreopenedStore *store, ProcessSet *set, Report *report,
                   Error *error);

void processes_note_oom_kill(Report *report, Labels victim);

/* Fills a zeroed report with the table of profctl ps. A limit of 0 is none. */
int processes_run(const SelectionRequest *request, size_t limit, PreopenedStore *store, Report *report, Error *error);
