/* Whose files a profile may be written to. In a shared directory, anyone can make a file of a name that they expect. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

/* True for this process's user, for root, and under sudo for the user who ran it. */
bool owner_is_trusted(uid_t owner);
