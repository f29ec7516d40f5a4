#include "query/explain/explain.h"

#include "base/clock.h"
#include "base/saturate.h"
#include "query/explain/earlier_days.h"
#include "query/list.h"
#include "query/select/coverage.h"

/* What a range is compared with. It holds three runs of an hourly job. */
#define CONTEXT_BEFORE_NS (3 * NS_PER_HOUR)
#define CONTEXT_AFTER_NS NS_PER_HOUR
#define MOST_STEPS 2000

/* Once so many incidents have turned out to be daily, the others are told without a look at earlier days. */
#define MOST_DAILY 30
#define MOST_DAILY_NOTES 3

#define ONLY_HISTORY "{" LABEL_RECORDING "=\"\"}"

typedef struct Explaining {
    const ExplainRequest *request;
    PreopenedStore *store;
    Explanation *explanation;
    Trends trends;
    StepRange asked;
    bool *is_selected; /* for each subject; NULL without a selector */
    Incidents incidents;
    EarlierDays earlier_days;
} Explaining;

static void explaining_release(Explaining *explaining)
{
    trends_release(&explaining->trends);
    free(explaining->is_selected);
    incidents_release(&explaining->incidents);
    earlier_days_release(&explaining->earlier_days);
}

static int check_request(const ExplainRequest *request, Selector *selector, Error *error)
{
    if (request->limit > EXPLAIN_MOST_INCIDENTS)
        return error_set(error, -EINVAL, "--limit: explain tells at most %d findings", EXPLAIN_MOST_INCIDENTS);
    int r = selector_parse(request->selection.selector, selector, error);
    if (r < 0)
        return r;
    if (selector->types.count)
        return error_set(error, -EINVAL,
                         "'%.80s' is neither a time nor labels; write a time like 03:12, and labels like "
                         "'{service_name=\"%.80s\"}'",
                         selector->types.items[0], selector->types.items[0]);
    if (selects_recordings(selector))
        return error_set(error, -EINVAL, "explain reads the history; compare recordings with profctl diff");
    return 0;
}

typedef struct CoverageScan {
    Coverage coverage;
    Quality *quality;
} CoverageScan;

static void coverage_scan_release(CoverageScan *scan)
{
    coverage_release(&scan->coverage);
}

static int cover_segment(void *context, const SelectedSegment *segment, Error *error)
{
    CoverageScan *scan = context;
    return coverage_add(&scan->coverage, segment, scan->quality) < 0 ? error_memory(error) : 0;
}

/* Gives the explanation its range and its gaps. A store that is one file is explained whole. */
static int find_range(Explaining *explaining, Error *error)
{
    Explanation *explanation = explaining->explanation;
    SelectionRequest asked = explaining->request->selection;
    asked.selector = ONLY_HISTORY;
    if (!asked.since_ns && !asked.until_ns && !preopened_is_one_file(explaining->store))
        asked.since_ns = MAXIMUM(asked.now_ns - NS_PER_DAY, 1);
    SCOPED(selection_release) Selection selection = {0};
    int r = selection_make(&asked, explaining->store, false, &selection, error);
    if (r < 0)
        return r;

    SCOPED(coverage_scan_release) CoverageScan scan = {{.selection = &selection}, &explanation->quality};
    r = selection_each_segment(&selection, explaining->store, cover_segment, &scan, &explanation->quality, error);
    if (r < 0)
        return r;
    if (coverage_finish(&scan.coverage, asked.now_ns, &explanation->quality) < 0)
        return error_memory(error);
    explanation->range = scan.coverage.range;
    explanation->collected_ns = scan.coverage.collected_ns;
    return 0;
}

static int read_trends(Explaining *explaining, Error *error)
{
    TimeRange range = explaining->explanation->range;
    TrendsRequest request = {
        {MAXIMUM(range.start_ns - CONTEXT_BEFORE_NS, 0), saturated_sum(range.end_ns, CONTEXT_AFTER_NS)},
        MOST_STEPS,
        .is_for_judging = true};
    SCOPED(quality_release) Quality around = {0};
    int r = trends_read(&request, explaining->store, &explaining->trends, &around, error);
    if (r < 0)
        return r;
    ARRAY_EACH(note, &around.notes)
        if (quality_add_note(&explaining->explanation->quality, "%s", *note) < 0)
            return error_memory(error);
    explaining->asked = trends_steps_in(&explaining->trends, range);
    explaining->earlier_days = (EarlierDays){explaining->store, &explaining->trends, .range = range};
    return 0;
}

static int select_by_samples(Explaining *explaining, Error *error)
{
    TimeRange range = explaining->explanation->range;
    const SelectionRequest *asked = &explaining->request->selection;
    ListRequest list = {
        {asked->selector, range.start_ns, range.end_ns, asked->now_ns}, "values", .label = LABEL_SERVICE};
    SCOPED(table_release) Table names = {0};
    SCOPED(quality_release) Quality unused = {0};
    int r = list_run(&list, explaining->store, &names, &unused, error);
    for (uint32_t i = 0, id; r == 0 && i < names.texts.count; i++)
        if (interner_find(&explaining->trends.names, interner_key(&names.texts, i), interner_key_size(&names.texts, i),
                          &id))
            explaining->is_selected[id] = true;
    return r;
}

/* A selector chooses services, since summaries have no other labels. */
static int select_services(Explaining *explaining, const Selector *selector, Error *error)
{
    if (!selector->matchers.count)
        return 0;
    explaining->is_selected = calloc(explaining->trends.names.count + 1, sizeof *explaining->is_selected);
    if (!explaining->is_selected)
        return error_memory(error);
    int r = selector_goes_only_by(selector, LABEL_SERVICE)
                ? trends_select(&explaining->trends, selector, explaining->is_selected, error)
                : select_by_samples(explaining, error);
    if (r < 0 || memchr(explaining->is_selected, true, explaining->trends.names.count))
        return r;

    explaining->explanation->is_judged = false;
    if (quality_add_note(&explaining->explanation->quality,
                         "no service matches the selector; profctl list values " LABEL_SERVICE " shows them") < 0)
        return error_memory(error);
    return 0;
}

static bool concerns_selected(const Explaining *explaining, const Incident *incident)
{
    Measure measure = incident_cause(incident)->measure;
    if (!explaining->is_selected || measure == MEASURE_HEAT || measure == MEASURE_STEAL)
        return true;
    ARRAY_EACH(part, &incident->parts)
        if (explaining->is_selected[part->episode.subject])
            return true;
    return false;
}

static int note_daily(Explaining *explaining, const Incident *incident, DayCount count)
{
    SCOPED(buffer_release) Buffer text = {0};
    const Episode *cause = incident_cause(incident);
    wording_append_episode(&explaining->trends, cause, &text);
    ShortText date = date_format(trends_time_of(&explaining->trends, cause->steps).start_ns,
                                 explaining->request->style.utc_offset_s);
    if (text.failed)
        return -ENOMEM;
    return quality_add_note(&explaining->explanation->quality, "routine at %.5s, as on %u of %u earlier day%s: %.300s",
                            date.text + strlen("2026-12-25 "), count.alike, count.known, count.known > 1 ? "s" : "",
                            buffer_text(&text));
}

static int tell(Explaining *explaining, const Incident *incident, Error *error)
{
    const ExplainRequest *request = explaining->request;
    SCOPED(evidence_release) Evidence evidence = {0};
    int r =
        evidence_gather(&explaining->trends, incident, explaining->store, request->selection.now_ns, &evidence, error);
    if (r < 0)
        return r;

    Explanation *explanation = explaining->explanation;
    Wording wording = {&explaining->trends, request->style, request->selection.now_ns, explaining->is_selected};
    if (ARRAY_PUSH(&explanation->incidents, (ExplainedIncident){0}) < 0 ||
        wording_explain(&wording, incident, &evidence,
                        &explanation->incidents.items[explanation->incidents.count - 1]) < 0)
        return error_memory(error);
    return 0;
}

static int tell_largest(Explaining *explaining, Error *error)
{
    Explanation *explanation = explaining->explanation;
    size_t limit = explaining->request->limit ?: EXPLAIN_DEFAULT_LIMIT, daily = 0, untold = 0;
    ARRAY_EACH(incident, &explaining->incidents) {
        if (!concerns_selected(explaining, incident))
            continue;
        if (explanation->incidents.count == limit) {
            untold++;
            continue;
        }

        DayCount count = {0};
        int r = daily < MOST_DAILY ? earlier_days_count(&explaining->earlier_days, incident, &count, error) : 0;
        if (r < 0)
            return r;
        daily += is_daily(count);
        if (!is_daily(count))
            r = tell(explaining, incident, error);
        else if (daily <= MOST_DAILY_NOTES && note_daily(explaining, incident, count) < 0)
            r = error_memory(error);
        if (r < 0)
            return r;
    }
    if (daily > MOST_DAILY_NOTES &&
        quality_add_note(&explanation->quality, "routine too: %zu more", daily - MOST_DAILY_NOTES) < 0)
        return error_memory(error);
    if (untold &&
        quality_add_note(&explanation->quality, "%zu smaller finding%s left out; --limit or a selector shows more",
                         untold, untold > 1 ? "s are" : " is") < 0)
        return error_memory(error);
    return 0;
}

static int note_sources_off(const Explaining *explaining)
{
    static const struct {
        SourceId source;
        const char *subject;
    } needs[] = {{SOURCE_CPU, "CPU time"},
                 {SOURCE_WAKEUPS, "wakeups"},
                 {SOURCE_OFFCPU, "waiting"},
                 {SOURCE_MEMORY, "memory"},
                 {SOURCE_PROCESSES, "starts, crashes or OOM kills"}};
    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        double seconds = 0;
        for (uint32_t step = explaining->asked.first; step < explaining->asked.end; step++)
            seconds += explaining->trends.steps.items[step].seconds[needs[i].source];
        if (seconds * NS_PER_S < (double)explaining->explanation->collected_ns / 2 &&
            quality_add_note(&explaining->explanation->quality, "it could not see %s, since the source %s was %s",
                             needs[i].subject, source_name(needs[i].source), seconds > 0 ? "mostly off" : "off") < 0)
            return -ENOMEM;
    }
    return 0;
}

static int note_blind_spots(const Explaining *explaining)
{
    Explanation *explanation = explaining->explanation;
    Quality *quality = &explanation->quality;
    if (explaining->trends.steps.count <= EPISODE_LEAST_BASE_STEPS &&
        quality_add_note(quality, "the history has only %zu window%s around this time, too few to tell what is usual",
                         explaining->trends.steps.count, explaining->trends.steps.count > 1 ? "s" : "") < 0)
        return -ENOMEM;
    if (note_sources_off(explaining) < 0)
        return -ENOMEM;
    if (explanation->incidents.count || !explanation->is_judged)
        return 0;
    return quality_add_note(quality,
                            "it does not see what is always slow, what an event loop waits for, or other hosts; "
                            "profctl report waits and profctl query show the usual too");
}

int explain_run(const ExplainRequest *request, PreopenedStore *store, Explanation *explanation, Error *error)
{
    SCOPED(explaining_release) Explaining explaining = {request, store, .explanation = explanation};
    SCOPED(selector_release) Selector selector = {0};
    SCOPED(array_release) Episodes episodes = {0};
    int r = check_request(request, &selector, error);
    if (r < 0)
        return r;
    r = find_range(&explaining, error);
    if (r < 0)
        return r;
    if (!explanation->collected_ns)
        return quality_add_note(&explanation->quality,
                                "the history has nothing in this range; profctl list range shows what it has") < 0
                   ? error_memory(error)
                   : 0;

    r = read_trends(&explaining, error);
    if (r < 0)
        return r;
    explanation->is_judged = explaining.trends.steps.count > EPISODE_LEAST_BASE_STEPS;
    r = select_services(&explaining, &selector, error);
    if (r < 0)
        return r;
    if (episodes_find(&explaining.trends, explaining.asked, &episodes) < 0 ||
        incidents_make(&explaining.trends, &episodes, &explaining.incidents) < 0)
        return error_memory(error);
    r = tell_largest(&explaining, error);
    if (r < 0)
        return r;
    return note_blind_spots(&explaining) < 0 ? error_memory(error) : 0;
}
