/* perf.data, as a file or as a pipe. Each event becomes a profile type, unless it has a decoder. */
#include <stdio.h>

#include "base/clock.h"
#include "decode/perf_record.h"
#include "import/formats.h"
#include "import/perf/ibs.h"
#include "import/perf/stacks.h"

/* For events whose samples hold a precise address and raw registers, which stand for several types. */
typedef struct PerfDecoder {
    const ProfileType *(*type_of)(const PerfHeader *header, const PerfEvent *event); /* NULL for other events */
    void (*add)(Import *import, const PerfHeader *header, const PerfSample *fields, Sample *sample);
} PerfDecoder;

static const PerfDecoder decoders[] = {
    {perf_ibs_type_of, perf_ibs_add},
};

/* What an event's samples count for. */
typedef struct PerfEventMeaning {
    const ProfileType *type;    /* NULL until its first sample */
    const PerfDecoder *decoder; /* or NULL */
    EventType own, weight;
} PerfEventMeaning;

typedef struct Perf {
    Import *import;
    PerfHeader header;
    PerfTasks tasks;
    PerfStacks stacks;
    PerfEventMeaning meanings[PERF_MAX_EVENTS];
    bool has_cpu;
} Perf;

static void perf_free(Perf *perf)
{
    perf_tasks_release(&perf->tasks);
    perf_header_release(&perf->header);
    free(perf);
}
DEFINE_AUTO(Perf, perf_free);

/* Old pipes name no events. */
static void describe(const PerfEvent *event, char *name, size_t capacity)
{
    static const char *const generic[][8] = {
        [PERF_TYPE_HARDWARE] = {"cycles", "instructions", "cache-references", "cache-misses", "branches",
                                "branch-misses", "bus-cycles", "stalled-cycles-frontend"},
        [PERF_TYPE_SOFTWARE] = {"cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations",
                                "minor-faults", "major-faults", "alignment-faults"}};
    const struct perf_event_attr *attributes = &event->attributes;
    if (*event->name || (attributes->type < COUNT_OF(generic) && attributes->config < COUNT_OF(*generic)))
        snprintf(name, capacity, "%.80s", *event->name ? event->name : generic[attributes->type][attributes->config]);
    else
        snprintf(name, capacity, "type%u-%llx", attributes->type, attributes->config);
}

static const PerfDecoder *decoder_of(const Perf *perf, const PerfEvent *event)
{
    for (size_t i = 0; i < COUNT_OF(decoders); i++)
        if (decoders[i].type_of(&perf->header, event))
            return &decoders[i];
    return NULL;
}

static bool is_taken(const Perf *perf, const PerfEventMeaning *meaning)
{
    for (const PerfEventMeaning *other = perf->meanings; other < perf->meanings + perf->header.events.count; other++)
        if (other != meaning && other->type && string_equal(other->type->name, meaning->own.name))
            return true;
    return false;
}

/* Two events must not share a type, which would count everything twice. */
static void give_type(Perf *perf, const PerfEvent *event, PerfEventMeaning *meaning)
{
    char name[128], numbered[160];
    describe(event, name, sizeof name);
    event_type_make(name, perf_counts_time(&event->attributes), &meaning->own);
    for (int number = 2; is_taken(perf, meaning); number++) {
        snprintf(numbered, sizeof numbered, "%s/%d", name, number);
        event_type_make(numbered, perf_counts_time(&event->attributes), &meaning->own);
    }
    snprintf(numbered, sizeof numbered, "%s latency", meaning->own.name + strlen("pmu_"));
    event_type_make(numbered, false, &meaning->weight);
    meaning->weight.type.unit = "cycles";
    meaning->type = &meaning->own.type;
    if (perf_counts_time(&event->attributes) && !perf->has_cpu) {
        meaning->type = &profile_type_cpu;
        perf->has_cpu = true;
    }
}

static PerfEventMeaning *meaning_of(Perf *perf, const PerfEvent *event)
{
    PerfEventMeaning *meaning = &perf->meanings[event - perf->header.events.items];
    if (meaning->type)
        return meaning;
    meaning->decoder = decoder_of(perf, event);
    if (meaning->decoder)
        meaning->type = meaning->decoder->type_of(&perf->header, event);
    else
        give_type(perf, event, meaning);
    perf->import->sources |=
        SOURCE_BIT(meaning->type->source) | (meaning->type == &profile_type_cpu ? SOURCE_BIT(SOURCE_EVENTS) : 0);
    return meaning;
}

static uint64_t period_of(const PerfSample *sample)
{
    const struct perf_event_attr *attributes = &sample->event->attributes;
    if (attributes->sample_type & PERF_SAMPLE_PERIOD)
        return sample->period;
    if (!attributes->freq)
        return attributes->sample_period;
    return perf_counts_time(attributes) && attributes->sample_freq ? NS_PER_S / attributes->sample_freq : 1;
}

static void add_plain(Perf *perf, const PerfEventMeaning *meaning, const PerfSample *fields, Sample *sample)
{
    Import *import = perf->import;
    import_add(import, sample);
    if (sample->type == &profile_type_cpu) {
        import->period_ns = sample->value;
        sample->type = &profile_type_event;
        uint64_t duration_ns = MINIMUM(sample->value, sample->time_ns);
        import_add_event(import, sample,
                         (ThreadEvent){(int64_t)(sample->time_ns - duration_ns), (int64_t)duration_ns, THREAD_SAMPLED,
                                       fields->tid, .cpu = fields->cpu});
    } else if (fields->weight) {
        sample->type = &meaning->weight.type;
        sample->value = fields->weight & UINT32_MAX;
        import_add(import, sample);
    }
}

static int take_sample(Perf *perf, const PerfRecord *record)
{
    PerfSample fields;
    if (!perf_sample_parse(&perf->header, record->body, &fields) || period_of(&fields) >> 48) {
        import_lose(perf->import, perf->has_cpu ? SOURCE_CPU : SOURCE_PMU, LOSS_INVALID, 1);
        import_note(perf->import, "some samples are damaged or of no listed event, and are left out");
        return 0;
    }
    const PerfEventMeaning *meaning = meaning_of(perf, fields.event);
    PerfTask *process = perf_tasks_get(&perf->tasks, fields.pid), *thread = perf_tasks_get(&perf->tasks, fields.tid);
    if (!process || !thread)
        return -ENOMEM;
    perf_stacks_make(&perf->stacks, process->space, &fields, record->misc, meaning->decoder != NULL);
    Sample sample = {.type = meaning->type,
                     .time_ns = record->time_ns,
                     .value = period_of(&fields),
                     .process.pid = fields.pid == UINT32_MAX ? 0 : fields.pid,
                     .labels = perf_task_labels(thread, process),
                     .stack = &perf->stacks.stack};
    if (meaning->decoder)
        meaning->decoder->add(perf->import, &perf->header, &fields, &sample);
    else
        add_plain(perf, meaning, &fields, &sample);
    return thread->labels.failed ? -ENOMEM : 0;
}

static SourceId source_of(const Perf *perf, const PerfEvent *event)
{
    const PerfDecoder *decoder = decoder_of(perf, event);
    if (decoder)
        return decoder->type_of(&perf->header, event)->source;
    if (perf_counts_time(&event->attributes) || (perf->has_cpu && event->attributes.type == PERF_TYPE_SOFTWARE))
        return SOURCE_CPU;
    return SOURCE_PMU;
}

/* At its end, perf 6 repeats the ring's losses as lost samples without a time. */
static void take_loss(Perf *perf, const PerfRecord *record)
{
    Cursor body = record->body;
    const PerfEvent *event;
    uint64_t time_ns = 0;
    bool is_summary = perf_record_time(&perf->header, record->type, body, &time_ns, &event) && !time_ns;
    cursor_take(&body, record->type == PERF_RECORD_LOST ? 8 : 0);
    uint64_t count = cursor_fixed(&body, 8) & UINT32_MAX;
    if (!event || (is_summary && record->type == PERF_RECORD_LOST_SAMPLES))
        return;
    import_lose(perf->import, source_of(perf, event), record->type == PERF_RECORD_LOST ? LOSS_RING_FULL : LOSS_INVALID,
                count);
}

static void on_record(void *context, const PerfRecord *record)
{
    Perf *perf = context;
    int r = record->type == PERF_RECORD_SAMPLE ? take_sample(perf, record) : perf_tasks_apply(&perf->tasks, record);
    if (record->type == PERF_RECORD_LOST || record->type == PERF_RECORD_LOST_SAMPLES)
        take_loss(perf, record);
    if (record->type == PERF_RECORD_THROTTLE)
        import_note(perf->import, "the kernel held back some of perf's sampling, so the totals are too low");
    if (!perf->import->failure)
        perf->import->failure = r;
}

static int perf_read(Import *import, Error *error)
{
    AUTO(perf_free) Perf *perf = calloc(1, sizeof *perf);
    if (!perf)
        return error_memory(error);
    perf->import = import;
    perf->tasks = (PerfTasks){MAP_KEYED_BY(uint32_t), {import, .header = &perf->header}};
    if (perf_stacks_init(&perf->stacks, &perf->tasks.kernel) < 0)
        return error_memory(error);
    int r = perf_header_read(import, &perf->header, error);
    if (r < 0)
        return r;
    r = perf_records_read(import, &perf->header, on_record, perf, error);
    if (r < 0)
        return r;
    import->has_wall_clock = perf->header.has_clock;
    import->wall_offset_ns = perf->header.wall_offset_ns;
    if (perf->stacks.has_chains)
        import_note(import,
                    "its call chains follow frame pointers, and lack callers in code without those; perf record "
                    "--call-graph dwarf avoids that");
    if (perf->stacks.has_branch_calls)
        import_note(import, "its callers come from the CPU's branch records, which hold only the innermost calls; a "
                            "stack that is not seen to reach its root is under " MARKER_TRUNCATED);
    import_finish_windows(import);
    return 0;
}

static bool perf_recognises(Cursor head)
{
    return head.end - head.at >= 8 && (memcmp(head.at, "PERFILE2", 8) == 0 || memcmp(head.at, "2ELIFREP", 8) == 0 ||
                                       memcmp(head.at, "PERFFILE", 8) == 0);
}

const Importer importer_perf = {"perf", .recognises = perf_recognises, .read = perf_read};
