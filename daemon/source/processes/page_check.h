/* Finds out whether sampled pages are still there, on a reader thread, since that takes their process's lock. */
#pragma once

#include "base/buffer.h"
#include "jobs/pool.h"

typedef struct PageCheck PageCheck;

/* The events have their findings, and those of processes that have ended are missing. The check is gone by then. */
typedef void (*PageCheckDone)(void *context, const Buffer *events, uint64_t cpu_ns);

/* Takes over the buffer, which holds PagesEvents. NULL without memory. */
PageCheck *page_check_start(Pool *readers, Buffer *events, PageCheckDone done, void *context);

/* It does not call back. It takes NULL. */
void page_check_cancel(PageCheck *check);
