/* How Go lays out a function's frame. Each architecture has a file. */
#pragma once

#include "binary/go/rules.h"

#include ARCH_CODE_HEADER

/* Emits the rules for a function's code, given the size of its frame along it. */
int go_frames_emit(const GoFunction *function, const ArchCode *code, const GoRuns *runs, CfiEmit emit, void *context);
