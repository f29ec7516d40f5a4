/* What a worker does to itself before it reads anything untrusted. */
#pragma once

#include "base/error.h"
#include "jobs/contract.h"

/*
 * Becomes the given user if it is root, caps memory and output, and allows only the system calls that compute and that
 * use descriptors it already has. Any other fails with EPERM. There is no way back.
 */
int confine(const JobLimits *limits, uid_t uid, gid_t gid, Error *error);
