/* What the triggers watch: each service's figures in a window of the history. */
#pragma once

#include "model/window/window.h"
#include "server/config/trigger_rule.h"

typedef struct ServiceSignals {
    double values[SIGNAL_COUNT];
    uint64_t size_bytes; /* 0 if it is not known */
} ServiceSignals;

/* A zeroed one is empty. */
typedef struct Signals {
    Interner names;
    ARRAY(ServiceSignals) services; /* for each of those */
    uint64_t end_ns;                /* of the window, on the monotonic clock */
} Signals;

void signals_release(Signals *signals);

/* Fills zeroed ones. Growth is that since `before`. 0 or -ENOMEM. */
int signals_measure(const Window *window, const Signals *before, Signals *signals);
