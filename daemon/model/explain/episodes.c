#include "model/explain/episodes.h"

#include <assert.h>
#include <math.h>

#include "model/diff/statistics.h"

/* How much further above the usual an episode lies than the highest of the other stretches. */
#define MARGIN 2

/*
 * The margin for a rise whose base holds fewer than this many stretches of its length. Of n jobs with exponential
 * lengths, the longest is twice the next with a chance of 2/n, and three times with one of about 6/n^2.
 */
#define SHORT_BASE_STRETCHES 100
#define SHORT_BASE_MARGIN 3

/* With a base of these lengths, one and then two of the other stretches are passed over. */
#define SECONDS_TO_SKIP_ONE 300
#define SECONDS_TO_SKIP_TWO 1800

#define MOST_EPISODES_OF_TREND 3

/* The search starts from the highest single step, and then from stretches that are this many times as long. */
#define SEED_GROWTH 4

/* Events that are at most this many steps apart make one episode. */
#define EVENT_GAP_STEPS 3

/* A rise of a level begins where it has made this share of its way. */
#define GROWTH_FOOT 0.05

/* Growth that fills a whole memory limit counts as the loss of this many seconds. */
#define LOSS_OF_FULL_LIMIT 60

/* A service that has just appeared has no usual waits, and may well spend its life in one. */
#define NEWCOMER_WAIT_WEIGHT 0.05

typedef struct Stretch {
    StepRange steps;
    double rate;
} Stretch;

/* The search in one trend. */
typedef struct Search {
    const Trends *trends;
    const Trend *trend;
    const MeasureRule *rule;
    StepRange asked;
    Curve curve;
    StepRange found[MOST_EPISODES_OF_TREND];
    size_t found_count;
    Stretch *stretches; /* these two have room for one for each step */
    double *rates;
} Search;

static void search_release(Search *search)
{
    curve_release(&search->curve);
    free(search->stretches);
    free(search->rates);
}

static uint32_t step_count(const Search *search)
{
    return (uint32_t)search->trends->steps.count;
}

static uint32_t length_of(StepRange steps)
{
    return steps.end - steps.first;
}

static bool is_free(const Search *search, StepRange steps)
{
    for (size_t i = 0; i < search->found_count; i++)
        if (steps_overlap(steps, search->found[i]))
            return false;
    return true;
}

static double median_rate(Search *search, StepRange steps)
{
    size_t count = 0;
    for (uint32_t step = steps.first; step < steps.end; step++)
        if (curve_seconds(&search->curve, one_step(step)) > 0)
            search->rates[count++] = curve_rate(&search->curve, one_step(step));
    return count ? median_of(search->rates, count) : 0;
}

static double excess_over(const Search *search, StepRange steps, double rate)
{
    return curve_amount(&search->curve, steps) - rate * curve_seconds(&search->curve, steps);
}

/* The stretch of that length in the asked range that has most above a rate. It is empty if none has any. */
static StepRange find_seed(const Search *search, uint32_t length, double rate)
{
    StepRange best = {0};
    double most = 0;
    for (StepRange steps = {search->asked.first, search->asked.first + length}; steps.end <= search->asked.end;
         steps.first++, steps.end++) {
        double excess = excess_over(search, steps, rate);
        if (excess > most && is_free(search, steps)) {
            most = excess;
            best = steps;
        }
    }
    return best;
}

/* The stretch around a step that has most above a rate. */
static StepRange widen(const Search *search, uint32_t step, double rate)
{
    StepRange best = one_step(step);
    for (StepRange tried = best; tried.first > 0 && is_free(search, one_step(tried.first - 1));) {
        tried.first--;
        if (excess_over(search, tried, rate) > excess_over(search, best, rate))
            best = tried;
    }
    for (StepRange tried = best; tried.end < step_count(search) && is_free(search, one_step(tried.end));) {
        tried.end++;
        if (excess_over(search, tried, rate) > excess_over(search, best, rate))
            best = tried;
    }
    return best;
}

static uint32_t highest_step(const Search *search, StepRange steps, double rate)
{
    uint32_t best = steps.first;
    for (uint32_t step = steps.first; step < steps.end; step++)
        if (excess_over(search, one_step(step), rate) > excess_over(search, one_step(best), rate))
            best = step;
    return best;
}

/* A step belongs to an episode if it has a quarter of its height, so one that the episode began in mostly does. */
static StepRange outline(const Search *search, StepRange seed, double usual)
{
    uint32_t middle = highest_step(search, seed, usual);
    StepRange steps = seed;
    for (int round = 0; round < 2; round++)
        steps = widen(search, middle, usual + (curve_rate(&search->curve, steps) - usual) / 4);
    return steps;
}

typedef struct Baseline {
    double usual, highest;
    bool is_short;
} Baseline;

/* The steps beside an episode may have its beginning and its end, and so are no part of its base. */
static StepRange with_edges(const Search *search, StepRange steps)
{
    bool is_short = step_count(search) - length_of(steps) < EPISODE_LEAST_BASE_STEPS + 2;
    return is_short ? steps : (StepRange){steps.first - (steps.first > 0), MINIMUM(steps.end + 1, step_count(search))};
}

static size_t list_stretches(Search *search, StepRange left_out, uint32_t length, double least_seconds)
{
    size_t count = 0;
    for (StepRange steps = {0, length}; steps.end <= step_count(search); steps.first++, steps.end++) {
        if (curve_seconds(&search->curve, steps) < least_seconds || steps_overlap(steps, left_out) ||
            !is_free(search, steps))
            continue;
        search->stretches[count] = (Stretch){steps, curve_rate(&search->curve, steps)};
        search->rates[count] = search->stretches[count].rate;
        count++;
    }
    return count;
}

/* The rate of the highest stretch, once `skipped` of them and all that touch those have been passed over. */
static double highest_rate(Stretch *stretches, size_t count, int skipped)
{
    Stretch top = {0};
    for (int round = 0; round <= skipped && count; round++) {
        top = stretches[0];
        for (size_t i = 1; i < count; i++)
            if (stretches[i].rate > top.rate)
                top = stretches[i];

        StepRange touched = {top.steps.first - (top.steps.first > 0), top.steps.end + 1};
        size_t kept = 0;
        for (size_t i = 0; i < count; i++)
            if (!steps_overlap(stretches[i].steps, touched))
                stretches[kept++] = stretches[i];
        count = kept;
    }
    return top.rate;
}

/* False if there is too little else to compare with. A short base is cut into shorter stretches, which swing more. */
static bool find_baseline(Search *search, StepRange steps, Baseline *ret)
{
    StepRange left_out = with_edges(search, steps);
    uint32_t base_steps = step_count(search) - length_of(left_out);
    uint32_t length = MAXIMUM(MINIMUM(length_of(steps), base_steps / 4), 1);
    double step_seconds = curve_seconds(&search->curve, steps) / length_of(steps);
    size_t count = list_stretches(search, left_out, length, fmax(length * step_seconds / 4, 1e-3));
    if (count < EPISODE_LEAST_BASE_STEPS)
        return false;

    double seconds =
        curve_seconds(&search->curve, (StepRange){0, step_count(search)}) - curve_seconds(&search->curve, left_out);
    ret->usual = median_of(search->rates, count);
    ret->highest =
        highest_rate(search->stretches, count, (seconds >= SECONDS_TO_SKIP_ONE) + (seconds >= SECONDS_TO_SKIP_TWO));
    ret->highest = fmax(ret->highest, ret->usual);
    ret->is_short = count < (size_t)SHORT_BASE_STRETCHES * length;
    return true;
}

static bool is_large(const MeasureRule *rule, double rate, double usual)
{
    return rate >= rule->least_ratio * usual && rate - usual >= rule->least_rate;
}

static bool stands_out(double rate, Baseline baseline)
{
    double margin = baseline.is_short ? SHORT_BASE_MARGIN : MARGIN;
    return rate - baseline.usual >= margin * (baseline.highest - baseline.usual);
}

/* The one that leads in steps which together have over half of the amount. */
static uint32_t find_partner(const Trend *trend, StepRange steps)
{
    uint32_t leader = NO_PARTNER;
    double lead = 0, of_leader = 0, total = 0;
    size_t first = ARRAY_FIRST_PAST(&trend->points, point, point->step >= steps.first);
    size_t end = ARRAY_FIRST_PAST(&trend->points, point, point->step >= steps.end);
    for (const TrendPoint *point = trend->points.items + first; point < trend->points.items + end; point++) {
        lead += point->partner == leader ? point->amount : -point->amount;
        if (lead < 0) {
            leader = point->partner;
            lead = -lead;
        }
    }
    for (const TrendPoint *point = trend->points.items + first; point < trend->points.items + end; point++) {
        total += point->amount;
        of_leader += point->partner == leader ? point->amount : 0;
    }
    return of_leader > total / 2 ? leader : NO_PARTNER;
}

static Episode make_episode(const Search *search, StepRange steps, double usual)
{
    const Trend *trend = search->trend;
    uint32_t before = steps.first - MINIMUM(steps.first, 2);
    Episode episode = {.subject = trend->subject,
                       .partner = find_partner(trend, steps),
                       .measure = trend->measure,
                       .steps = steps,
                       .seconds = curve_seconds(&search->curve, steps),
                       .rate = curve_rate(&search->curve, steps),
                       .usual = usual,
                       .excess = excess_over(search, steps, usual),
                       .was_absent = !trends_have_subject_in(search->trends, trend->subject, before)};
    episode.loss = search->rule->loss * excess_over(search, steps_in_both(steps, search->asked), usual);
    if (episode.was_absent && measure_reason(trend->measure) != REASON_COUNT)
        episode.loss *= NEWCOMER_WAIT_WEIGHT;
    return episode;
}

/* What was there when the history began may be a service that has stopped since, so only a rise that was seen counts.
 */
static bool judge_rise(Search *search, StepRange steps, Episode *ret)
{
    const MeasureRule *rule = search->rule;
    Baseline baseline;
    if (curve_seconds(&search->curve, (StepRange){0, steps.first}) <= 0 || !find_baseline(search, steps, &baseline))
        return false;
    double rate = curve_rate(&search->curve, steps), excess = excess_over(search, steps, baseline.usual);
    double asked_excess = excess_over(search, steps_in_both(steps, search->asked), baseline.usual);
    if (!is_large(rule, rate, baseline.usual) || excess < rule->least_amount || !stands_out(rate, baseline) ||
        asked_excess < fmin(rule->least_amount, excess / 2))
        return false;
    *ret = make_episode(search, steps, baseline.usual);
    return true;
}

/* The largest one that rises from about that rate. */
static bool find_rise(Search *search, double usual, Episode *ret)
{
    const MeasureRule *rule = search->rule;
    StepRange judged = {0};
    bool has_found = false;
    for (uint32_t length = 1; length <= length_of(search->asked); length *= SEED_GROWTH) {
        StepRange seed = find_seed(search, length, usual);
        if (!length_of(seed) || !is_large(rule, curve_rate(&search->curve, seed), usual))
            break;
        StepRange steps = outline(search, seed, usual);
        if (steps.first == judged.first && steps.end == judged.end)
            continue;
        judged = steps;

        Episode episode;
        if (excess_over(search, steps, usual) < rule->least_amount || !judge_rise(search, steps, &episode))
            continue;
        if (!has_found || episode.excess > ret->excess)
            *ret = episode;
        has_found = true;
    }
    return has_found;
}

/* Whether even its highest step is no rise above its lowest, which spares the search for medians. */
static bool is_steady(const Search *search)
{
    double lowest = INFINITY, highest = 0;
    for (uint32_t step = 0; step < step_count(search); step++) {
        if (curve_seconds(&search->curve, one_step(step)) <= 0)
            continue;
        double rate = curve_rate(&search->curve, one_step(step));
        lowest = MINIMUM(lowest, rate);
        highest = MAXIMUM(highest, rate);
    }
    return !is_large(search->rule, highest, lowest);
}

/* A change that has lasted for most of the time is the median, and shows only against the beginning. */
static int find_rises(Search *search, Episodes *episodes)
{
    double median = median_rate(search, (StepRange){0, step_count(search)});
    double early = median_rate(search, (StepRange){0, MAXIMUM(step_count(search) / 4, 1)});
    bool has_shifted = is_large(search->rule, median, early);
    Episode episode;
    while (search->found_count < MOST_EPISODES_OF_TREND &&
           (find_rise(search, median, &episode) || (has_shifted && find_rise(search, early, &episode)))) {
        search->found[search->found_count++] = with_edges(search, episode.steps);
        if (ARRAY_PUSH(episodes, episode) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* What has gone on for as long as the history has nothing to stand out from. Only a loop of crashes is told even so. */
static bool is_routine(Search *search, StepRange steps, double *ret_usual)
{
    Baseline baseline = {0};
    bool has_base = find_baseline(search, steps, &baseline);
    double rate = curve_rate(&search->curve, steps);
    *ret_usual = baseline.usual;
    if (!has_base)
        return search->trend->measure != MEASURE_CRASHES && steps.first < EVENT_GAP_STEPS &&
               length_of(steps) > EPISODE_LEAST_BASE_STEPS;
    return !stands_out(rate, baseline) || !is_large(search->rule, rate, baseline.usual);
}

static int find_events(Search *search, Episodes *episodes)
{
    const TrendPoint *point = search->trend->points.items, *end = point + search->trend->points.count;
    while (point < end) {
        StepRange steps = one_step(point->step);
        for (point++; point < end && point->step < steps.end + EVENT_GAP_STEPS; point++)
            steps.end = point->step + 1;

        double usual = 0;
        if (curve_amount(&search->curve, steps_in_both(steps, search->asked)) <= 0)
            continue;
        if (search->rule->detection == DETECT_EVENT && is_routine(search, steps, &usual))
            continue;
        if (ARRAY_PUSH(episodes, make_episode(search, steps, usual)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool has_level(const Search *search, uint32_t step)
{
    return curve_seconds(&search->curve, one_step(step)) > 0;
}

static double level_at(const Search *search, uint32_t step)
{
    return curve_rate(&search->curve, one_step(step));
}

/* Goes back from a peak for as long as the level has not been higher, and then forward to where it left the lowest. */
static StepRange rise_to(const Search *search, uint32_t peak, double *ret_low)
{
    double top = level_at(search, peak), low = top;
    uint32_t lowest = peak;
    for (uint32_t step = peak; step-- > 0 && low > 0;) {
        if (!has_level(search, step))
            continue;
        double level = level_at(search, step);
        if (level - low > (top - low) / 2 && level > low * search->rule->least_ratio)
            break;
        if (level <= low) {
            low = level;
            lowest = step;
        }
    }

    uint32_t foot = lowest;
    for (uint32_t step = lowest; step < peak; step++)
        if (has_level(search, step) && level_at(search, step) <= low + GROWTH_FOOT * (top - low))
            foot = step;
    *ret_low = low;
    return (StepRange){MINIMUM(foot + 1, peak), peak + 1};
}

static double limit_at(const Search *search, uint32_t step)
{
    const Trend *limits = trends_find(search->trends, search->trend->subject, MEASURE_LIMIT);
    const TrendPoint *point = limits ? trend_point_at(limits, step) : NULL;
    return point ? point->amount : 0;
}

static Episode make_growth(const Search *search, uint32_t peak)
{
    double low;
    Episode episode = make_episode(search, rise_to(search, peak, &low), 0);
    episode.rate = level_at(search, peak);
    episode.usual = low;
    episode.excess = episode.rate - low;
    episode.limit = limit_at(search, peak);
    episode.loss = search->rule->loss * episode.excess;
    if (episode.limit > 0)
        episode.loss = fmax(episode.loss, LOSS_OF_FULL_LIMIT * episode.excess / episode.limit);
    return episode;
}

/* Its level just before the asked range, or at the start of that. */
static double level_on_entry(const Search *search)
{
    for (uint32_t step = search->asked.first; step-- > 0;)
        if (has_level(search, step))
            return level_at(search, step);
    return level_at(search, search->asked.first);
}

/* The highest level outside of a rise and the plateau after it, but for those that are passed over; or -1. */
static double other_peak(Search *search, const Episode *growth)
{
    StepRange own = growth->steps;
    while (own.end < step_count(search) &&
           (!has_level(search, own.end) || level_at(search, own.end) > growth->usual + growth->excess / 2))
        own.end++;

    /* Each other peak is as wide as this one. */
    size_t count = list_stretches(search, own, 1, 1e-3);
    for (size_t i = 0; i < count; i++) {
        StepRange *steps = &search->stretches[i].steps;
        steps->first -= MINIMUM(steps->first, length_of(growth->steps) / 2);
    }
    double seconds =
        curve_seconds(&search->curve, (StepRange){0, step_count(search)}) - curve_seconds(&search->curve, own);
    int skipped = (seconds >= SECONDS_TO_SKIP_ONE) + (seconds >= SECONDS_TO_SKIP_TWO);
    return count ? highest_rate(search->stretches, count, skipped) : -1;
}

static int find_growth(Search *search, Episodes *episodes)
{
    uint32_t peak = search->asked.first;
    for (uint32_t step = peak; step < search->asked.end; step++)
        if (level_at(search, step) > level_at(search, peak))
            peak = step;
    double top = level_at(search, peak);
    if (top < search->rule->least_amount)
        return 0;

    Episode growth = make_growth(search, peak);
    bool is_still_growing = top - level_on_entry(search) >= growth.excess / length_of(growth.steps) / 2 ||
                            growth.steps.first >= search->asked.first;
    if (growth.excess < search->rule->least_amount || !is_large(search->rule, top, growth.usual) || !is_still_growing)
        return 0;
    double other = other_peak(search, &growth);
    if (other < 0 || !stands_out(top, (Baseline){.usual = growth.usual, .highest = fmax(other, growth.usual)}))
        return 0;
    return ARRAY_PUSH(episodes, growth);
}

static int search_begin(Search *search, const Trends *trends, StepRange asked)
{
    assert(asked.end <= trends->steps.count);
    *search = (Search){.trends = trends, .asked = asked};
    search->stretches = calloc(trends->steps.count + 1, sizeof *search->stretches);
    search->rates = calloc(trends->steps.count + 1, sizeof *search->rates);
    return search->stretches && search->rates ? 0 : -ENOMEM;
}

static int search_turn_to(Search *search, const Trend *trend)
{
    search->trend = trend;
    search->rule = &measure_rules[trend->measure];
    search->found_count = 0;
    return curve_fill(&search->curve, search->trends, trend);
}

/* Most trends are too small to matter, even if all of them were unusual. */
static bool may_matter(const Trends *trends, const Trend *trend, StepRange asked)
{
    const MeasureRule *rule = &measure_rules[trend->measure];
    SourceId source = measure_source(trend->measure);
    size_t first = ARRAY_FIRST_PAST(&trend->points, point, point->step >= asked.first);
    for (size_t i = first; i < trend->points.count && trend->points.items[i].step < asked.end; i++) {
        const TrendPoint *point = &trend->points.items[i];
        if (point->amount >= rule->least_rate * trends->steps.items[point->step].seconds[source])
            return rule->detection != DETECT_NOTHING;
    }
    return false;
}

static int search_trend(Search *search, const Trend *trend, Episodes *episodes)
{
    if (search_turn_to(search, trend) < 0)
        return -ENOMEM;
    if (search->rule->detection == DETECT_RISE)
        return is_steady(search) ? 0 : find_rises(search, episodes);
    if (search->rule->detection == DETECT_GROWTH)
        return find_growth(search, episodes);
    return find_events(search, episodes);
}

int episodes_find(const Trends *trends, StepRange asked, Episodes *episodes)
{
    SCOPED(search_release) Search search;
    if (search_begin(&search, trends, asked) < 0)
        return -ENOMEM;
    ARRAY_EACH(trend, &trends->all)
        if (may_matter(trends, trend, asked) && search_trend(&search, trend, episodes) < 0)
            return -ENOMEM;
    return 0;
}

bool episode_of_growth_until(const Trends *trends, uint32_t subject, uint32_t step, Episode *ret)
{
    const Trend *sizes = trends_find(trends, subject, MEASURE_SIZE);
    SCOPED(search_release) Search search;
    if (search_begin(&search, trends, one_step(step)) < 0 || !sizes || search_turn_to(&search, sizes) < 0)
        return false;
    uint32_t peak = step > 0 && level_at(&search, step - 1) > level_at(&search, step) ? step - 1 : step;
    *ret = make_growth(&search, peak);
    return ret->excess > 0;
}

Recurrence episode_recurs(const Episode *episode, const char *subject, const Trends *other, TimeRange slot)
{
    SCOPED(curve_release) Curve curve = {0};
    const Trend none = {.measure = episode->measure}, *trend = NULL;
    uint32_t id;
    if (interner_find(&other->names, subject, strlen(subject), &id))
        trend = trends_find(other, id, episode->measure);
    if (curve_fill(&curve, other, trend ?: &none) < 0)
        return RECURRENCE_UNKNOWN;

    Recurrence verdict = RECURRENCE_UNKNOWN;
    StepRange all = trends_steps_in(other, slot);
    for (StepRange steps = {all.first, all.first}; steps.first < all.end; steps.first++) {
        while (steps.end < all.end && (steps.end <= steps.first || curve_seconds(&curve, steps) < episode->seconds))
            steps.end++;

        /* In an hourly sum, a short episode drowns in the swings of the usual amount. */
        double seconds = curve_seconds(&curve, steps), usual = episode->usual * seconds;
        if (seconds < episode->seconds / 2 || (seconds > 2 * episode->seconds && usual / 5 > episode->excess))
            continue;
        if (curve_amount(&curve, steps) - usual >= episode->excess / 2)
            return RECURRENCE_PRESENT;
        verdict = RECURRENCE_ABSENT;
    }
    return verdict;
}
