/* Has a worker look into a store's segments, which the root process may not do. */
#pragma once

#include "jobs/job.h"
#include "model/answer/findings.h"

typedef enum StoreDepth {
    STORE_FORMATS,  /* it fails unless each is a segment that this profd can read */
    STORE_CONTENTS, /* it verifies each, and has findings */
} StoreDepth;

/* Set the first three members, and zero the rest. */
typedef struct StoreJob {
    StoreDepth depth;
    Findings *findings; /* to add to; NULL for STORE_FORMATS */
    void (*done)(struct StoreJob *job, int result, const Error *error);
    Job *job; /* NULL unless it is under way */
    int input_fd;
} StoreJob;

/* `store` must last until `done`, which is called later unless this fails. */
int store_job_start(StoreJob *job, Jobs *jobs, const char *store, Error *error);

/* Without calling `done`. It need not be under way. */
void store_job_cancel(StoreJob *job);
