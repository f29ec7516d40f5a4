/* Files that users may well try to import, and that profd does not read. */
#pragma once

#include "base/buffer.h"

/* By a file's first bytes: what it is and what to do about it, or NULL. */
const char *unsupported_describe(Cursor head);
