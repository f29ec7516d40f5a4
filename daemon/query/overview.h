/* The first screen of the web page, from the history's summaries. */
#pragma once

#include "model/answer/overview.h"
#include "query/select/selection.h"

/* Fills a zeroed overview. The selector may go only by service_name. -EINVAL if the request is at fault. */
int overview_run(const SelectionRequest *request, PreopenedStore *store, Overview *overview, Error *error);
