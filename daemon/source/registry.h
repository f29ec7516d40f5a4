/* Every kind of source. A new one is a folder beside these, and a line in registry.c. */
#pragma once

#include "source/source.h"

#define SOURCE_MAX_KINDS 32

/* In the order of their opening, and ending with NULL. */
extern const SourceKind *const source_kinds[];

/* Fills a list that ends with NULL. A replay does not know which sources ran, so a tracker always gets them all. */
void source_list_handlers(const EventHandlerKind *handlers[SOURCE_MAX_KINDS + 1]);
