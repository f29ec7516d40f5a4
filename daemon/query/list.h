/* What a store holds: its types, labels, a label's values, or its recordings. */
#pragma once

#include "model/table.h"
#include "query/selection.h"

typedef struct ListRequest {
    SelectionRequest selection;
    const char *what, *label;
} ListRequest;

/* Fills an empty table, and adds notes to `quality`. -EINVAL if the request is at fault. */
int list_run(const ListRequest *request, SealedStore *store, Table *table, Quality *quality, Error *error);
