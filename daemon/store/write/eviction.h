/*
 * Keeps a dictionary's memory level while programs come and go. A file that has not been seen for a while leaves the
 * mirror, with its locations and the stacks through them. Their rows stay. If it comes back it gets new ones, and is
 * kept.
 */
#pragma once

#include "store/write/dictionary.h"

/* Call it between windows. It seldom does anything, and without memory it does nothing. */
void evict_stale_files(Dictionary *dictionary);
