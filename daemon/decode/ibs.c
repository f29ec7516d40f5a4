#include "decode/ibs.h"

#include "base/buffer.h"

#define BIT(word, number) ((word) >> (number)&1)
#define BITS(word, first, count) ((uint32_t)((word) >> (first)) & ((1u << (count)) - 1))

enum {
    CAPS_ZEN4 = 11,
    CAPS_NEW_DTLB = 19,
};

enum {
    OP_ENABLED = 17,
    OP_VALID = 18,
    DATA_MISPREDICTED = 36,
    DATA_BRANCH = 37,
    DATA2_OTHER_NODE = 4,
    DATA3_LOAD = 0,
    DATA3_STORE = 1,
    DATA3_L1_TLB_MISS = 2,
    DATA3_L2_TLB_MISS = 3,
    DATA3_L1_MISS = 7,
    DATA3_UNCACHEABLE = 14,
    DATA3_JOINED_MISS = 16,
    DATA3_LINEAR_VALID = 17,
    DATA3_PHYSICAL_VALID = 18,
    DATA3_L2_MISS = 20,
    DATA3_PREFETCH = 21,
};

enum {
    FETCH_ENABLED = 48,
    FETCH_VALID = 49,
    FETCH_COMPLETED = 50,
    FETCH_CACHE_MISS = 51,
    FETCH_L1_TLB_MISS = 55,
};

#define SOURCE_DRAM 3
#define SOURCE_DEVICE 7

bool ibs_has_errata(unsigned family, unsigned model)
{
    return family == 0x19 && model < 0x10;
}

static void put(IbsSample *sample, IbsMetric metric, uint32_t value)
{
    if (metric < IBS_METRIC_COUNT) {
        sample->present |= 1u << metric;
        sample->values[metric] = value;
    }
}

static void count_if(IbsSample *sample, IbsMetric metric, bool condition)
{
    put(sample, condition ? metric : IBS_METRIC_COUNT, 1);
}

/* For a load that missed L2. Any cache of the same node counts as L3. IBS_METRIC_COUNT for none of the classes. */
static IbsMetric class_of_source(uint32_t source, bool is_zen4, bool is_other_node)
{
    if (source == SOURCE_DRAM)
        return is_other_node ? IBS_REMOTE_LOADS : IBS_DRAM_LOADS;
    if (source == 2 || (source == 1 && is_zen4))
        return IBS_L3_LOADS;
    return source == (is_zen4 ? 5 : 4) ? IBS_REMOTE_LOADS : IBS_METRIC_COUNT;
}

static void decode_load(uint64_t caps, uint64_t data2, uint64_t data3, bool has_errata, IbsSample *sample)
{
    bool is_zen4 = BIT(caps, CAPS_ZEN4);
    bool is_spoilt = has_errata && (BIT(data3, DATA3_JOINED_MISS) || BIT(data3, DATA3_PREFETCH));
    uint32_t high_source_bits = is_zen4 ? BITS(data2, 6, 2) << 3 : 0;
    uint32_t source = is_spoilt ? 0 : BITS(data2, 0, 3) | high_source_bits;
    if (BIT(data3, DATA3_UNCACHEABLE) && source != SOURCE_DEVICE)
        return;
    if (!BIT(data3, DATA3_L1_MISS))
        return put(sample, IBS_L1_LOADS, 1);

    /* Nothing waits for a prefetch. */
    if (!BIT(data3, DATA3_PREFETCH)) {
        put(sample, IBS_LOAD_MISSES, 1);
        put(sample, IBS_LOAD_LATENCY, BITS(data3, 32, 16));
    }
    if (!is_spoilt)
        put(sample,
            BIT(data3, DATA3_L2_MISS) ? class_of_source(source, is_zen4, BIT(data2, DATA2_OTHER_NODE)) : IBS_L2_LOADS,
            1);
}

/* The registers keep what earlier samples left in them, so each field is read only for the ops that set it. */
static bool decode_op(Cursor *raw, uint64_t caps, bool has_errata, IbsSample *sample)
{
    uint64_t control = cursor_fixed(raw, 8);
    cursor_take(raw, 8); /* the address, which the sample has too */
    uint64_t data = cursor_fixed(raw, 8), data2 = cursor_fixed(raw, 8), data3 = cursor_fixed(raw, 8);
    put(sample, IBS_OPS, 1);
    put(sample, IBS_COMPLETION_TO_RETIRE, BITS(data, 0, 16));
    put(sample, IBS_TAG_TO_RETIRE, BITS(data, 16, 16));
    count_if(sample, IBS_BRANCHES, BIT(data, DATA_BRANCH));
    count_if(sample, IBS_MISPREDICTS, BIT(data, DATA_BRANCH) && BIT(data, DATA_MISPREDICTED));

    bool is_load = BIT(data3, DATA3_LOAD), is_store = !is_load && BIT(data3, DATA3_STORE);
    bool has_translation = (is_load || is_store) && BIT(data3, DATA3_LINEAR_VALID) &&
                           (!BIT(caps, CAPS_NEW_DTLB) || BIT(data3, DATA3_PHYSICAL_VALID));
    count_if(sample, IBS_LOADS, is_load);
    count_if(sample, IBS_STORES, is_store);
    count_if(sample, IBS_DTLB_MISSES, has_translation && BIT(data3, DATA3_L1_TLB_MISS));
    count_if(sample, IBS_PAGE_WALKS, has_translation && BIT(data3, DATA3_L1_TLB_MISS) && BIT(data3, DATA3_L2_TLB_MISS));
    if (is_load)
        decode_load(caps, data2, data3, has_errata, sample);
    return BIT(control, OP_ENABLED) && BIT(control, OP_VALID);
}

static bool decode_fetch(Cursor *raw, bool has_errata, IbsSample *sample)
{
    uint64_t control = cursor_fixed(raw, 8);
    put(sample, IBS_FETCHES, 1);
    put(sample, IBS_FETCH_LATENCY, BITS(control, 32, 16));
    count_if(sample, IBS_FETCH_MISSES, !has_errata && BIT(control, FETCH_CACHE_MISS));
    count_if(sample, IBS_FETCH_HITS, !has_errata && !BIT(control, FETCH_CACHE_MISS) && BIT(control, FETCH_COMPLETED));
    count_if(sample, IBS_ITLB_MISSES, BIT(control, FETCH_L1_TLB_MISS));
    return BIT(control, FETCH_ENABLED) && BIT(control, FETCH_VALID);
}

bool ibs_decode(IbsUnit unit, bool has_errata, const void *raw, size_t size, IbsSample *ret)
{
    Cursor bytes = cursor_over(raw, size);
    IbsSample sample = {0};
    uint64_t caps = cursor_fixed(&bytes, 4);
    bool is_valid =
        unit == IBS_UNIT_OP ? decode_op(&bytes, caps, has_errata, &sample) : decode_fetch(&bytes, has_errata, &sample);
    if (!is_valid || bytes.failed)
        return false;
    *ret = sample;
    return true;
}
