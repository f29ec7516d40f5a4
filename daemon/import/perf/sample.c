#include "import/perf/sample.h"

#define BRANCH_HAS_INDEX (1u << 17)
#define BRANCH_HAS_COUNTERS (1u << 19)
#define READ_HAS_LOST (1u << 4)

static uint64_t word_if(Cursor *cursor, uint64_t is_there)
{
    uint64_t word = 0;
    if (is_there && cursor->end - cursor->at >= 8) {
        memcpy(&word, cursor->at, 8);
        cursor->at += 8;
    } else if (is_there)
        cursor->failed = true;
    return word;
}

static Cursor take_words(Cursor *cursor, uint64_t count)
{
    return cursor_take(cursor, 8 * MINIMUM(count, UINT32_MAX));
}

static unsigned count_of(uint64_t present, uint64_t fields)
{
    return (unsigned)__builtin_popcountll(present & fields);
}

/* The id is in the same place for all events: first with IDENTIFIER, and in other records last. */
static const PerfEvent *event_of(const PerfHeader *header, bool is_sample, Cursor body)
{
    if (header->events.count <= 1)
        return header->events.items;
    uint64_t fields = header->events.items->attributes.sample_type, words = (uint64_t)(body.end - body.at) / 8;
    uint64_t before = count_of(fields, PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
    uint64_t after = count_of(fields, PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
    uint64_t place = 0, id = 0;
    if (!(fields & PERF_SAMPLE_IDENTIFIER))
        place = is_sample ? before : after;
    if (fields & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID) && place < words)
        memcpy(&id, is_sample ? body.at + 8 * place : body.end - 8 * (place + 1), sizeof id);
    const PerfEvent *event = perf_header_event(header, id);
    if (event)
        return event;
    return id && is_sample ? NULL : header->events.items;
}

bool perf_record_time(const PerfHeader *header, uint32_t type, Cursor body, uint64_t *ret_ns,
                      const PerfEvent **ret_event)
{
    bool is_sample = type == PERF_RECORD_SAMPLE;
    const PerfEvent *event = *ret_event = event_of(header, is_sample, body);
    if (!event || !(event->attributes.sample_type & PERF_SAMPLE_TIME) ||
        (!is_sample && !event->attributes.sample_id_all))
        return false;
    uint64_t fields = event->attributes.sample_type;
    uint64_t place = count_of(fields, PERF_SAMPLE_IDENTIFIER |
                                          (is_sample ? PERF_SAMPLE_IP | PERF_SAMPLE_TID
                                                     : PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));
    if (place >= (uint64_t)(body.end - body.at) / 8)
        return false;
    memcpy(ret_ns, is_sample ? body.at + 8 * place : body.end - 8 * (place + 1), sizeof *ret_ns);
    return *ret_ns < (uint64_t)1 << 61;
}

static void skip_counts(Cursor *body, uint64_t format)
{
    uint64_t members = format & PERF_FORMAT_GROUP ? word_if(body, 1) & UINT32_MAX : 1;
    take_words(body, count_of(format, PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING) +
                         members * (1 + count_of(format, PERF_FORMAT_ID | READ_HAS_LOST)));
}

static Cursor take_branches(Cursor *body, uint64_t kinds)
{
    uint64_t count = word_if(body, 1);
    count = MINIMUM(count, UINT32_MAX);
    word_if(body, kinds & BRANCH_HAS_INDEX);
    Cursor branches = take_words(body, 3 * count);
    if (kinds & BRANCH_HAS_COUNTERS)
        take_words(body, count);
    return branches;
}

static Cursor take_stack(Cursor *body)
{
    uint64_t size = word_if(body, 1);
    Cursor copied = cursor_take(body, size);
    return cursor_take(&copied, word_if(body, size));
}

/* The fields are not in the order of their bits. Those after the weight are of no use here. */
bool perf_sample_parse(const PerfHeader *header, Cursor body, PerfSample *ret)
{
    PerfSample sample = {.event = event_of(header, true, body)};
    if (!sample.event)
        return false;
    const struct perf_event_attr *attributes = &sample.event->attributes;
    uint64_t fields = attributes->sample_type;
    word_if(&body, fields & PERF_SAMPLE_IDENTIFIER);
    sample.address = word_if(&body, fields & PERF_SAMPLE_IP);
    uint64_t task = word_if(&body, fields & PERF_SAMPLE_TID);
    sample.pid = (uint32_t)task;
    sample.tid = (uint32_t)(task >> 32);
    sample.time_ns = word_if(&body, fields & PERF_SAMPLE_TIME);
    take_words(&body, count_of(fields, PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
    sample.cpu = (uint32_t)word_if(&body, fields & PERF_SAMPLE_CPU);
    sample.period = word_if(&body, fields & PERF_SAMPLE_PERIOD);
    if (fields & PERF_SAMPLE_READ)
        skip_counts(&body, attributes->read_format);
    sample.chain = take_words(&body, word_if(&body, fields & PERF_SAMPLE_CALLCHAIN));
    if (fields & PERF_SAMPLE_RAW)
        sample.raw = cursor_take(&body, cursor_fixed(&body, 4));
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        sample.branches = take_branches(&body, attributes->branch_sample_type);
    sample.register_abi = word_if(&body, fields & PERF_SAMPLE_REGS_USER);
    if (sample.register_abi)
        sample.registers = take_words(&body, count_of(attributes->sample_regs_user, UINT64_MAX));
    if (fields & PERF_SAMPLE_STACK_USER)
        sample.stack = take_stack(&body);
    sample.weight = word_if(&body, fields & PERF_SAMPLE_WEIGHT_TYPE);
    sample.weight &= fields & PERF_SAMPLE_WEIGHT ? UINT64_MAX : UINT32_MAX;
    *ret = sample;
    return !body.failed && !sample.stack.failed;
}
