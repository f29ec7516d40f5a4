/*
 * Computing that a second thread does meanwhile, one errand after another, in the order of their submission. For any
 * thread but the one that called errands_start, an errand is simply run at once.
 */
#pragma once

#include "base/macros.h"

/* Part of a larger object, which `run` may free. */
typedef struct Errand {
    void (*run)(struct Errand *errand);
    struct Errand *next;
} Errand;

/* Without one, a second thread would only wait its turn, and take time from other programs. */
bool errands_have_spare_cpu(void);

/*
 * At most once in a process. Returns whether the second thread could be made. It lasts as long as the process, and from
 * here on needs only futex and the calls for memory.
 */
bool errands_start(void);

/* All that the errand uses belongs to it, or to later errands, until errands_wait. */
void errand_submit(Errand *errand);

/* Does an errand now, unless the second thread has come to it. For one that needs nothing of those before it. */
void errand_take_back(Errand *errand);

/* Returns when all are done. Those that the second thread has not come to it does itself. */
void errands_wait(void);
