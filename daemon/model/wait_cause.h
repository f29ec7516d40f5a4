/* Who or what a wait was for, as its stored labels tell it. */
#pragma once

#include "model/labels.h"
#include "model/wait_reason.h"

/* For labels that have the wait's type, since those that were stored without a reason have only that. */
WaitReason wait_reason_of(Labels labels);

/* What tells two causes apart, or "" if nothing is known. */
const char *wait_cause_key(Labels labels);

/* Appends it in words, such as "reloader in reload_prices" or "payments at 10.0.0.7:5432". */
void wait_cause_describe(Buffer *out, Labels labels);
