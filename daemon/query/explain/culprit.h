/* The function, and for a wait the cause, that a rise in one service's profile comes from. */
#pragma once

#include "model/profile_type.h"
#include "query/select/selection.h"

typedef struct CulpritRequest {
    const ProfileType *type;
    const char *selector;     /* without a type */
    TimeRange during, before; /* the second may be empty */
    int64_t now_ns;
} CulpritRequest;

/* A zeroed one names nothing. Shares are of the rise. */
typedef struct Culprit {
    Buffer function, cause;
    double function_share, cause_share;
    double function_rate, function_usual; /* the function's value for each second, during the rise and before it */
} Culprit;

void culprit_release(Culprit *culprit);

/* Fills a zeroed one. It names no function where there are too few samples, or the rise is spread widely. */
int culprit_find(const CulpritRequest *request, PreopenedStore *store, Culprit *culprit, Error *error);
