/* The answer of profctl explain. All its text is printable UTF-8. */
#pragma once

#include "model/answer/quality.h"

#define CHART_MOST_BARS 16

typedef struct ExplainedIncident {
    const char *kind;
    Buffer service, function; /* either may be empty */
    TimeRange range;
    double loss_s;
    Buffer headline;
    StringArray details; /* lines that go on from the headline */
    Buffer selector;     /* of the stacks that show it, or empty */
    Buffer next;         /* a command that shows more */
    Buffer recording;    /* the name of one that a trigger made of it, or empty */

    /* The rates before, in and after it. One that is negative is unknown. */
    double bars[CHART_MOST_BARS];
    size_t bar_count;
} ExplainedIncident;

/* A zeroed one is empty. */
typedef struct Explanation {
    TimeRange range;
    int64_t collected_ns;
    bool is_judged; /* there was enough history to tell what is usual */
    ARRAY(ExplainedIncident) incidents;
    Quality quality;
} Explanation;

void explained_incident_release(ExplainedIncident *incident);
void explanation_release(Explanation *explanation);
