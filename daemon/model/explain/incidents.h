/*
 * Joins episodes into incidents, each of which has one cause and its effects. An incident is one finding of explain.
 *
 * 1. A wait belongs to the incident of the service that blocked it, if that had one.
 * 2. The other episodes of one service belong together where they overlap. The one with the largest claim leads.
 * 3. An incident that can only be a symptom, such as a longer run queue or a busy kernel thread, joins the largest
 * other one of its time. Nothing proves that link, so it is told as "meanwhile".
 */
#pragma once

#include "model/explain/episodes.h"

typedef enum Role {
    ROLE_CAUSE,
    ROLE_OWN,       /* another episode of the cause's service */
    ROLE_EFFECT,    /* another service's, which was blocked by this one */
    ROLE_MEANWHILE, /* another's, at the same time */
} Role;

typedef struct IncidentPart {
    Episode episode;
    Role role;
} IncidentPart;

typedef struct Incident {
    ARRAY(IncidentPart) parts; /* the cause, and then the others by falling loss */
    double loss;               /* of them all */
} Incident;

typedef ARRAY(Incident) Incidents;

void incidents_release(Incidents *incidents);

/* Fills a zeroed list, by falling loss. 0 or -ENOMEM. */
int incidents_make(const Trends *trends, const Episodes *episodes, Incidents *incidents);

static inline const Episode *incident_cause(const Incident *incident)
{
    return &incident->parts.items[0].episode;
}

/* The episode of that measure in the cause's own service, or NULL. */
const Episode *incident_own(const Incident *incident, Measure measure);
