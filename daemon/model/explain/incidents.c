#include "model/explain/incidents.h"

/* Only the largest episodes are looked at, since joining them takes time in the square of their number. */
#define MOST_EPISODES 2000

/* A service explains another's wait for it only if its own episode has at least this share of that wait's loss. */
#define LEAST_BLOCKER_SHARE 0.1

/* From this use on, a lock is as likely to be an interpreter's own, which a busy thread holds. */
#define SATURATED_CPU_RATE 0.7e9

#define NO_LEADER UINT32_MAX

typedef struct Link {
    Episode episode;
    uint32_t leader; /* the index of the episode that it follows from */
    Role role;
    double claim;
} Link;

typedef ARRAY(Link) Links;

void incidents_release(Incidents *incidents)
{
    ARRAY_EACH(incident, incidents)
        array_release(&incident->parts);
    array_release(incidents);
}

const Episode *incident_own(const Incident *incident, Measure measure)
{
    ARRAY_EACH(part, &incident->parts)
        if (part->episode.measure == measure && part->role <= ROLE_OWN)
            return &part->episode;
    return NULL;
}

/* An event's step may be the one before its effects begin, or after they end. */
static bool coincide(const Episode *a, const Episode *b)
{
    bool has_event =
        measure_rules[a->measure].detection >= DETECT_EVENT || measure_rules[b->measure].detection >= DETECT_EVENT;
    StepRange reach = {a->steps.first - (has_event && a->steps.first > 0), a->steps.end + has_event};
    return steps_overlap(reach, b->steps);
}

/* An effect lies mostly within the time of its cause. */
static bool covers(const Episode *cause, const Episode *effect)
{
    StepRange both = steps_in_both(cause->steps, effect->steps);
    return 2 * (both.end - both.first) >= effect->steps.end - effect->steps.first;
}

static uint32_t root_of(const Links *links, uint32_t index)
{
    while (links->items[index].leader != NO_LEADER)
        index = links->items[index].leader;
    return index;
}

static void follow(Links *links, uint32_t index, uint32_t leader, Role role)
{
    if (leader == NO_LEADER || root_of(links, leader) == index)
        return;
    links->items[index].leader = leader;
    links->items[index].role = role;
}

static bool may_block(const Episode *cause, const Episode *wait)
{
    if (cause->subject != wait->partner || !covers(cause, wait))
        return false;
    if (wait->measure == MEASURE_RUNQUEUE_WAIT)
        return measure_rules[cause->measure].takes_cpu;
    return cause->measure != MEASURE_WAKEUPS && cause->loss >= LEAST_BLOCKER_SHARE * wait->loss;
}

/* The links are by falling loss, so the first that fits is the largest. */
static uint32_t find_blocker(const Links *links, const Episode *wait)
{
    for (uint32_t i = 0; i < links->count; i++)
        if (may_block(&links->items[i].episode, wait))
            return i;
    return NO_LEADER;
}

/* Outside of units, the children of a storm of forks are a service of their own. */
static uint32_t find_parent(const Links *links, const Episode *episode)
{
    for (uint32_t i = 0; i < links->count; i++) {
        const Episode *starts = &links->items[i].episode;
        if (starts->measure == MEASURE_STARTS && starts->partner == episode->subject && covers(starts, episode) &&
            episode->measure != MEASURE_CRASHES && episode->measure != MEASURE_OOM_KILLS &&
            episode->loss <= measure_rules[MEASURE_STARTS].claim * starts->excess)
            return i;
    }
    return NO_LEADER;
}

static void link_to_other_services(Links *links)
{
    for (uint32_t i = 0; i < links->count; i++) {
        const Episode *episode = &links->items[i].episode;
        if (measure_reason(episode->measure) != REASON_COUNT && episode->partner != NO_PARTNER)
            follow(links, i, find_blocker(links, episode), ROLE_EFFECT);
        if (links->items[i].leader == NO_LEADER)
            follow(links, i, find_parent(links, episode), ROLE_EFFECT);
    }
}

static bool are_of_one_subject(const Episode *a, const Episode *b)
{
    return a->subject == b->subject && measure_is_of_service(a->measure) == measure_is_of_service(b->measure);
}

/* A service that takes more CPU queues behind itself. */
static double claim_of(const Links *links, const Episode *episode)
{
    ARRAY_EACH(link, links) {
        const Episode *other = &link->episode;
        if (!are_of_one_subject(episode, other) || !covers(other, episode))
            continue;
        if (episode->measure == MEASURE_RUNQUEUE_WAIT && measure_rules[other->measure].takes_cpu)
            return 0;
        if (episode->measure == MEASURE_LOCK_WAIT && other->measure == MEASURE_CPU && other->rate >= SATURATED_CPU_RATE)
            return 0;
    }
    const MeasureRule *rule = &measure_rules[episode->measure];
    return episode->loss * rule->claim / rule->loss;
}

static bool outranks(const Links *links, uint32_t a, uint32_t b)
{
    double ours = links->items[a].claim, theirs = links->items[b].claim;
    return ours > theirs || (ours == theirs && a < b);
}

static void link_within_services(Links *links)
{
    ARRAY_EACH(link, links)
        link->claim = claim_of(links, &link->episode);
    for (uint32_t i = 0; i < links->count; i++) {
        uint32_t best = i;
        for (uint32_t k = 0; k < links->count && links->items[i].leader == NO_LEADER; k++) {
            const Episode *own = &links->items[i].episode, *other = &links->items[k].episode;
            if (are_of_one_subject(own, other) && coincide(own, other) && outranks(links, k, best))
                best = k;
        }
        if (best != i)
            follow(links, i, best, ROLE_OWN);
    }
}

static bool is_symptom_of(const Trends *trends, const Episode *symptom, const Episode *cause)
{
    if (!covers(cause, symptom))
        return false;
    if (symptom->measure == MEASURE_RUNQUEUE_WAIT)
        return measure_rules[cause->measure].takes_cpu || cause->measure == MEASURE_RUNQUEUE_WAIT;
    if (symptom->measure == MEASURE_DEVICE_BUSY)
        return cause->measure == MEASURE_GPU;
    return string_equal(trends_name(trends, symptom->subject), SERVICE_OF_KERNEL) && cause->subject != symptom->subject;
}

/* Of two longer run queues, the smaller joins the larger. */
static uint32_t find_companion(const Trends *trends, const Links *links, uint32_t index)
{
    uint32_t queue = NO_LEADER;
    for (uint32_t i = 0; i < links->count; i++) {
        const Episode *other = &links->items[i].episode;
        if (root_of(links, i) == index || !is_symptom_of(trends, &links->items[index].episode, other))
            continue;
        if (other->measure != MEASURE_RUNQUEUE_WAIT)
            return i;
        if (queue == NO_LEADER && i < index)
            queue = i;
    }
    return queue;
}

static void link_symptoms(const Trends *trends, Links *links)
{
    for (uint32_t i = 0; i < links->count; i++)
        if (links->items[i].leader == NO_LEADER)
            follow(links, i, find_companion(trends, links, i), ROLE_MEANWHILE);
}

/* The weakest link on its way to the cause. */
static Role role_of(const Links *links, uint32_t index)
{
    Role role = ROLE_CAUSE;
    uint32_t root = root_of(links, index);
    for (uint32_t at = index; at != root; at = links->items[at].leader)
        role = MAXIMUM(role, links->items[at].role);
    return role != ROLE_CAUSE && are_of_one_subject(&links->items[index].episode, &links->items[root].episode)
               ? ROLE_OWN
               : role;
}

static int add_incident(const Links *links, uint32_t root, Incidents *incidents)
{
    if (ARRAY_PUSH(incidents, (Incident){0}) < 0)
        return -ENOMEM;
    Incident *incident = &incidents->items[incidents->count - 1];
    if (ARRAY_PUSH(&incident->parts, (IncidentPart){links->items[root].episode, ROLE_CAUSE}) < 0)
        return -ENOMEM;
    for (uint32_t i = 0; i < links->count; i++) {
        if (root_of(links, i) != root)
            continue;
        const Link *link = &links->items[i];
        bool queues_behind_itself =
            link->episode.measure == MEASURE_RUNQUEUE_WAIT && link->claim == 0 && link->role == ROLE_OWN;
        incident->loss += queues_behind_itself ? link->episode.loss / 10 : link->episode.loss;
        if (i != root && ARRAY_PUSH(&incident->parts, (IncidentPart){link->episode, role_of(links, i)}) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int compare_episodes(const Episode *a, const Episode *b)
{
    return COMPARE(a->steps.first, b->steps.first) ?: COMPARE(a->subject, b->subject) ?: COMPARE(a->measure, b->measure);
}

static int by_loss_of_episode(const void *left, const void *right)
{
    const Episode *a = &((const Link *)left)->episode, *b = &((const Link *)right)->episode;
    return COMPARE(b->loss, a->loss) ?: compare_episodes(a, b);
}

static int by_loss(const void *left, const void *right)
{
    const Incident *a = left, *b = right;
    return COMPARE(b->loss, a->loss) ?: compare_episodes(incident_cause(a), incident_cause(b));
}

int incidents_make(const Trends *trends, const Episodes *episodes, Incidents *incidents)
{
    SCOPED(array_release) Links links = {0};
    ARRAY_EACH(episode, episodes)
        if (ARRAY_PUSH(&links, (Link){*episode, NO_LEADER, ROLE_CAUSE, 0}) < 0)
            return -ENOMEM;
    ARRAY_SORT(&links, by_loss_of_episode);
    links.count = MINIMUM(links.count, MOST_EPISODES);

    link_to_other_services(&links);
    link_within_services(&links);
    link_symptoms(trends, &links);
    for (uint32_t i = 0; i < links.count; i++)
        if (links.items[i].leader == NO_LEADER && add_incident(&links, i, incidents) < 0)
            return -ENOMEM;
    ARRAY_SORT(incidents, by_loss);
    return 0;
}
