/*
 * A capture file: every event in the order in which the tracker saw it. It holds raw stack bytes, and is a facility for
 * tests and benchmarks. Its layout is that of this build, and is no promise.
 */
#pragma once

#include "base/error.h"
#include "process/tracker.h"

typedef struct Capture Capture;

/* Creating refuses an existing file. */
int capture_create(const char *path, Capture **ret, Error *error);
int capture_open(const char *path, Capture **ret, Error *error);
void capture_free(Capture *capture);
DEFINE_AUTO(Capture, capture_free);

/* `fd` is what goes to tracker_feed with the event. After a failure, which is logged, it does nothing. */
void capture_write(Capture *capture, const Event *event, int fd);

/* Feeds the next event. Binaries are opened by their paths. Returns 0 at the end, or 1. */
int capture_replay_next(Capture *capture, Tracker *tracker, Binaries *binaries, Error *error);
