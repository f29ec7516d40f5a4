/* What is summed of AMD's IBS samples. Each metric is a profile type, and a mean is one sum over another. */
#pragma once

#include "model/profile_type.h"

typedef enum IbsMetric {
    IBS_OPS,
    IBS_TAG_TO_RETIRE,
    IBS_COMPLETION_TO_RETIRE,
    IBS_BRANCHES,
    IBS_MISPREDICTS,
    IBS_STORES,
    IBS_LOADS,
    IBS_L1_LOADS,
    IBS_L2_LOADS,
    IBS_L3_LOADS,
    IBS_DRAM_LOADS,
    IBS_REMOTE_LOADS,
    IBS_LOAD_MISSES, /* the loads that have a latency */
    IBS_LOAD_LATENCY,
    IBS_DTLB_MISSES,
    IBS_PAGE_WALKS,
    IBS_FETCHES,
    IBS_FETCH_LATENCY,
    IBS_FETCH_HITS, /* a fetch is neither this nor a miss if it was abandoned, or if the CPU cannot tell */
    IBS_FETCH_MISSES,
    IBS_ITLB_MISSES,
    IBS_METRIC_COUNT,
} IbsMetric;

extern const ProfileType ibs_types[IBS_METRIC_COUNT];
