/* Runs a BPF task iterator on a reader thread, since it may have to wait for the ring or for a process's memory. */
#pragma once

#include "jobs/pool.h"

typedef struct Census Census;

/* `result` is 0 or a negative errno, and `cpu_ns` what it took. The census is gone by then. */
typedef void (*CensusDone)(void *context, int result, uint64_t cpu_ns);

int census_start(Pool *readers, int link_fd, CensusDone done, void *context, Census **ret);

/* It ends soon, and does not call back. */
void census_cancel(Census *census);
