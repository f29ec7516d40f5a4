/* What a store holds: its types, labels, a label's values, its series, its range of time, or its recordings. */
#pragma once

#include "model/answer/table.h"
#include "query/select/selection.h"

typedef struct ListRequest {
    SelectionRequest selection;
    const char *what, *label;
    char *const *by; /* the labels that tell series apart; all without any */
    size_t by_count;
} ListRequest;

/* Fills an empty table, and adds notes to `quality`. -EINVAL if the request is at fault. */
int list_run(const ListRequest *request, PreopenedStore *store, Table *table, Quality *quality, Error *error);
