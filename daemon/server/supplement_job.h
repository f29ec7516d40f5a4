/* Makes a supplement (store/supplements.h) of one debug file: a worker reads it, and the writer thread keeps the
 * result. */
#pragma once

#include "server/config.h"
#include "server/session.h"
#include "store/supplements.h"

/* The caller sets the first four, and keeps it until `done` or until it has cancelled it. */
typedef struct SupplementJob {
    const Services *services;
    const Config *config;
    const char *expected_build; /* or NULL for a file that the user adds */
    void (*done)(struct SupplementJob *job);

    int result;
    Error error;
    Names *names; /* on success */

    char directory[PATH_MAX];
    int input_fd, output_fd;
    Job *job;
    Task keeping;
} SupplementJob;

/* Takes over `fd`. On failure `done` is not called. */
int supplement_job_start(SupplementJob *job, int fd);

/* Frees what it holds, and ends its worker. False, and nothing is done, if it is being kept: `done` follows then. */
bool supplement_job_release(SupplementJob *job);
