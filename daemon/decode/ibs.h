/* The registers of an AMD IBS sample -> its metrics. Live and imported samples both come through here. */
#pragma once

#include "model/ibs_metrics.h"
#include "model/stack.h"

typedef enum IbsUnit {
    IBS_UNIT_NONE,
    IBS_UNIT_OP,
    IBS_UNIT_FETCH,
} IbsUnit;

typedef struct IbsSample {
    uint32_t present; /* a bit for each metric that it has */
    uint32_t values[IBS_METRIC_COUNT];
} IbsSample;

/* Whether the CPU is an early Zen 3, whose errata 1238 and 1293 make some fields wrong. */
bool ibs_has_errata(unsigned family, unsigned model);

/* `raw` is perf's raw field: the capabilities, then the registers. False for a sample that is not valid. */
bool ibs_decode(IbsUnit unit, bool has_errata, const void *raw, size_t size, IbsSample *ret);
