/* The profctl command that records one service, as a window of the history has seen it. */
#pragma once

#include "model/window/window.h"
#include "server/config/trigger_rule.h"

typedef struct RecordOrder {
    const char *socket, *name, *service;
    const TriggerRule *rule;
    bool may_take_cgroups; /* a scope of pids does not have all that is in their cgroups */
} RecordOrder;

/* Whether the service has a living process, and is neither the kernel nor profd itself. */
bool record_command_can_reach(const Window *window, const char *service);

/* Appends its words, from the program's name on. 0 or -ENOMEM. */
int record_command_make(const Window *window, const RecordOrder *order, StringArray *words);
