/* Keeps the recordings that triggers have made within their share of the disk. For the writer thread. */
#pragma once

#include "base/macros.h"

/* Deletes the oldest of them, but never the one called `spared`. Returns whether they then fit. */
bool triggered_recordings_prune(const char *store, uint64_t max_bytes, const char *spared);
