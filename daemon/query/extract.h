/* profctl export: all that a selection has, as one segment. */
#pragma once

#include <stdio.h>

#include "model/answer/table.h"
#include "query/select/selection.h"

/* Writes the file, and gives a zeroed report its range and its quality. -EINVAL if the request is at fault. */
int extract_run(const SelectionRequest *request, PreopenedStore *store, FILE *out, Report *report, Error *error);
