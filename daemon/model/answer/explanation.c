#include "model/answer/explanation.h"

void explained_incident_release(ExplainedIncident *incident)
{
    Buffer *texts[] = {&incident->service,  &incident->function, &incident->headline,
                       &incident->selector, &incident->next,     &incident->recording};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_release(texts[i]);
    strings_release(&incident->details);
}

void explanation_release(Explanation *explanation)
{
    ARRAY_EACH(incident, &explanation->incidents)
        explained_incident_release(incident);
    array_release(&explanation->incidents);
    quality_release(&explanation->quality);
}
