/* Makes a symbol file (store/symbol_files.h) of a debug file: a worker reads it, and the writer thread keeps it. */
#pragma once

#include "server/config/config.h"
#include "server/services.h"
#include "store/symbol_files.h"

/* The caller sets the first four, and keeps it until `done` or until it has cancelled it. */
typedef struct SymbolFileJob {
    const Services *services;
    const Config *config;
    const char *expected_build; /* or NULL for a file that the user adds */
    void (*done)(struct SymbolFileJob *job);

    int result;
    Error error;
    Names *names; /* on success */

    char directory[PATH_MAX];
    int input_fd, output_fd;
    Job *job;
    Task keeping;
} SymbolFileJob;

/* Takes over `fd`. On failure `done` is not called. */
int symbol_file_job_start(SymbolFileJob *job, int fd);

/* Frees what it holds, and ends its worker. False, and nothing is done, if it is being kept: `done` follows then. */
bool symbol_file_job_release(SymbolFileJob *job);
