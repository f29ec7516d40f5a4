#include "query/explain/earlier_days.h"

#include "base/clock.h"

/* A daily job may begin this much earlier or later. */
#define SLACK_NS (5 * NS_PER_MINUTE)

/* An episode of this length shows in hourly sums. */
#define LONG_EPISODE_NS (45 * NS_PER_MINUTE)

#define MOST_STEPS 1000

void earlier_days_release(EarlierDays *days)
{
    trends_release(&days->hours);
}

static TimeRange slot_of(TimeRange range, unsigned days_before)
{
    int64_t shift_ns = days_before * NS_PER_DAY;
    return (TimeRange){MAXIMUM(range.start_ns - SLACK_NS - shift_ns, 0),
                       MAXIMUM(range.end_ns - shift_ns, 0) + SLACK_NS};
}

static int read_hours(EarlierDays *days, Error *error)
{
    if (days->has_hours)
        return 0;
    days->has_hours = true;

    /* Whole hours are read from their roll-ups. */
    TimeRange range = {slot_of(days->range, EARLIER_DAYS).start_ns, slot_of(days->range, 1).end_ns};
    range.start_ns -= range.start_ns % NS_PER_HOUR;
    range.end_ns += NS_PER_HOUR - range.end_ns % NS_PER_HOUR;
    TrendsRequest request = {range, MOST_STEPS, .takes_rollups = true, .is_for_judging = true};
    SCOPED(quality_release) Quality unused = {0};
    return trends_read(&request, days->store, &days->hours, &unused, error);
}

static int find_recurrence(EarlierDays *days, const Episode *episode, unsigned days_before, Recurrence *ret,
                           Error *error)
{
    const char *subject = trends_name(days->today, episode->subject);
    TimeRange range = trends_time_of(days->today, episode->steps), slot = slot_of(range, days_before);
    SCOPED(trends_release) Trends own = {0};
    SCOPED(quality_release) Quality unused = {0};
    bool is_long = range.end_ns - range.start_ns >= LONG_EPISODE_NS;
    TrendsRequest request = {slot, MOST_STEPS, .is_for_judging = true, .subject = subject};
    int r = is_long ? read_hours(days, error) : trends_read(&request, days->store, &own, &unused, error);
    if (r < 0)
        return r;
    *ret = episode_recurs(episode, subject, is_long ? &days->hours : &own, slot);
    return 0;
}

static const Episode *largest_effect(const Incident *incident)
{
    ARRAY_EACH(part, &incident->parts)
        if (part->role == ROLE_EFFECT && measure_rules[part->episode.measure].detection == DETECT_RISE)
            return &part->episode;
    return NULL;
}

/* A nightly job is routine, but not the night on which it is deployed or dies. */
static bool has_event(const Incident *incident)
{
    return incident_own(incident, MEASURE_DEPLOYS) || incident_own(incident, MEASURE_CRASHES) ||
           incident_own(incident, MEASURE_OOM_KILLS);
}

int earlier_days_count(EarlierDays *days, const Incident *incident, DayCount *ret, Error *error)
{
    const Episode *cause = incident_cause(incident), *effect = largest_effect(incident);
    *ret = (DayCount){0};
    if (measure_rules[cause->measure].detection != DETECT_RISE || has_event(incident))
        return 0;

    /* Three days that agree decide it. */
    for (unsigned day = 1; day <= EARLIER_DAYS && ret->alike < 3 && ret->known - ret->alike < 3; day++) {
        Recurrence of_cause, of_effect = RECURRENCE_PRESENT;
        int r = find_recurrence(days, cause, day, &of_cause, error);
        if (r == 0 && effect && of_cause == RECURRENCE_PRESENT)
            r = find_recurrence(days, effect, day, &of_effect, error);
        if (r < 0)
            return r;
        ret->known += of_cause != RECURRENCE_UNKNOWN;
        ret->alike += of_cause == RECURRENCE_PRESENT && of_effect != RECURRENCE_ABSENT;
    }
    return 0;
}
