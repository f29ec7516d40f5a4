/* Follows the lives of processes, and makes rows, counters and samples of them. */
#pragma once

#include "process/event_handler.h"

extern const EventHandlerKind process_handler;

typedef enum PageChoice {
    PAGES_UNCHECKED,  /* and now and then the others of a process that has changed */
    PAGES_OF_CHANGED, /* all those of the processes that have changed since they were last listed */
} PageChoice;

/* Appends a PagesEvent for each process that has such pages, with their addresses and no findings yet. */
void process_handler_list_pages(EventHandler *handler, PageChoice choice, uint64_t now_ns, Buffer *events);
