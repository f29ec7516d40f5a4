/*
 * Notices a thread that is stuck. A thread says how long a step may take, and while any step is overdue the gateway
 * sends no heartbeat, so that profd replaces it. Any thread may use this.
 */
#pragma once

#include <sys/queue.h>

#include "base/macros.h"

/* Its members are private. */
typedef struct WatchedStep {
    LIST_ENTRY(WatchedStep) link;
    uint64_t deadline_ns;
} WatchedStep;

/* `timeout_ns` is the step's own timeout. It is overdue some time after that. */
void watchdog_begin(WatchedStep *step, int64_t timeout_ns);
void watchdog_extend(WatchedStep *step, int64_t more_ns);
void watchdog_end(WatchedStep *step);

bool watchdog_has_overdue_step(void);
