/* Tells which starts of processes are a service's restart, or the first run of a new build. */
#pragma once

#include "source/processes/lives.h"

/* Each sets the life's event. The first is for any life whose executable may have become known. */
void service_events_note_program(Lives *lives, Life *life);
void service_events_note_exec(Lives *lives, Life *life);

void service_events_note_end(Lives *lives, const Life *life, const char *exit);
void service_events_release(Lives *lives);
