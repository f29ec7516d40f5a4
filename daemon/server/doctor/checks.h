/* The checks of profctl doctor that need no worker. None changes anything, and none takes a sample. */
#pragma once

#include "model/answer/findings.h"
#include "server/config/config.h"

/* What is being checked. */
typedef enum DoctorTarget {
    TARGET_SERVICE,        /* this process, which is collecting */
    TARGET_ABSENT_SERVICE, /* one that does not answer: this process stands in for it, with its caller's rights */
    TARGET_PRIVATE,        /* work with --db, for which only record has to collect */
} DoctorTarget;

/* The privileges, the kernel, and where names come from. Only a profd that does not collect loads anything for it. */
void check_machine(DoctorTarget target, const Config *config, Findings *findings);

/* What settings that have been parsed refer to: the scope, and the gateway's files. */
void check_config(const Config *config, const char *file, Findings *findings);

/* The store's place: its rights, its disk and its lock. It may block. Returns whether there are segments to verify. */
bool check_store(DoctorTarget target, const char *store, Findings *findings);
