#include "model/ibs_metrics.h"

/* One op or fetch is added under several types, and counts as a sample under the first. */
#define FIRST(name) "ibs_" name, "count", SOURCE_IBS, COUNTS_EACH_SAMPLE
#define COUNTED(name) "ibs_" name, "count", SOURCE_IBS, COUNTS_NOTHING
#define TIMED(name) "ibs_" name, "cycles", SOURCE_IBS, COUNTS_NOTHING

const ProfileType ibs_types[IBS_METRIC_COUNT] = {
    [IBS_OPS] = {FIRST("ops")},
    [IBS_TAG_TO_RETIRE] = {TIMED("tag_to_retire")},
    [IBS_COMPLETION_TO_RETIRE] = {TIMED("completion_to_retire")},
    [IBS_BRANCHES] = {COUNTED("branches")},
    [IBS_MISPREDICTS] = {COUNTED("mispredicts")},
    [IBS_STORES] = {COUNTED("stores")},
    [IBS_LOADS] = {COUNTED("loads")},
    [IBS_L1_LOADS] = {COUNTED("l1_loads")},
    [IBS_L2_LOADS] = {COUNTED("l2_loads")},
    [IBS_L3_LOADS] = {COUNTED("l3_loads")},
    [IBS_DRAM_LOADS] = {COUNTED("dram_loads")},
    [IBS_REMOTE_LOADS] = {COUNTED("remote_loads")},
    [IBS_LOAD_MISSES] = {COUNTED("load_misses")},
    [IBS_LOAD_LATENCY] = {TIMED("load_latency")},
    [IBS_DTLB_MISSES] = {COUNTED("dtlb_misses")},
    [IBS_PAGE_WALKS] = {COUNTED("page_walks")},
    [IBS_FETCHES] = {FIRST("fetches")},
    [IBS_FETCH_LATENCY] = {TIMED("fetch_latency")},
    [IBS_FETCH_HITS] = {COUNTED("fetch_hits")},
    [IBS_FETCH_MISSES] = {COUNTED("fetch_misses")},
    [IBS_ITLB_MISSES] = {COUNTED("itlb_misses")},
};
