/* Which of a sample's kernel frames are worth keeping when a hook took it, and not a clock. */
#pragma once

#include "decode/event.h"

typedef struct FrameSpan {
    size_t first, end;
} FrameSpan;

/*
 * Leaves out the frames of the hook itself and, from an interrupt's, those of whatever it interrupted. `kernel` may be
 * NULL; an interrupt then has no frames, since nothing tells where it began.
 */
FrameSpan hook_frames_span(const SampleRecord *sample, const Names *kernel);
