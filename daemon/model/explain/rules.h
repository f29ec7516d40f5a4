/* What counts as unusual in each measure, and how much it matters. docs/explain.md has the same table. */
#pragma once

#include "model/summary.h"

typedef enum Detection {
    DETECT_NOTHING,
    DETECT_RISE,   /* of a rate */
    DETECT_GROWTH, /* of a level */
    DETECT_EVENT,  /* each is worth a word, unless they are routine */
    DETECT_ALWAYS, /* even then */
} Detection;

/* Amounts are in the measure's own unit, and rates are for each second. */
typedef struct MeasureRule {
    const char *kind; /* of a finding */
    Detection detection;
    double least_ratio;              /* to the usual rate */
    double least_rate, least_amount; /* above the usual */
    double loss;                     /* the seconds that one unit is taken to lose. Findings are ranked by that */
    double claim;                    /* the seconds that it can explain. The largest claim in a service is the cause */
    bool takes_cpu;                  /* so others may queue behind it */
} MeasureRule;

extern const MeasureRule measure_rules[MEASURE_COUNT];
