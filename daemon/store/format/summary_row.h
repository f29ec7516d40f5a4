/* The table of summaries. Failures are the database's. */
#pragma once

#include "model/summary.h"
#include "store/format/database.h"

void summary_row_insert(Database *database, int64_t window_id, const Summary *summary);

/* Replaces `cells`, and adds their subjects to `names`. False if the window has no summary, and on a failure. */
bool summary_row_read(Database *database, int64_t window_id, Interner *names, SummaryCells *cells);
