/* The summary of a window that is still in memory. */
#pragma once

#include "model/summary.h"
#include "model/window/window.h"

/* Adds a snapshot's samples, points and processes. */
void window_summarise(const Window *window, Summary *summary);
