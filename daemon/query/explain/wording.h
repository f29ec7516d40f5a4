/* Puts an incident and its evidence into words. */
#pragma once

#include "model/answer/explanation.h"
#include "query/explain/evidence.h"

/* How the commands that show more are written. */
typedef struct CommandStyle {
    const char *program; /* profctl, with the flags that reach this store */
    int32_t utc_offset_s;
    bool is_for_people; /* a time of today then has no date */
} CommandStyle;

typedef struct Wording {
    const Trends *trends;
    CommandStyle style;
    int64_t now_ns;
    const bool *is_selected; /* for each subject, or NULL. A selected service's effects are always told */
} Wording;

/* Fills a zeroed one. 0 or -ENOMEM. */
int wording_explain(const Wording *wording, const Incident *incident, const Evidence *evidence, ExplainedIncident *ret);

/* Appends what an episode's subject did, such as "backup took 1.6 CPUs for 3 min, usually none". */
void wording_append_episode(const Trends *trends, const Episode *episode, Buffer *out);
