#include "schema/request.h"

Profd__Selection **request_selection(Profd__Request *request)
{
    switch (request->command_case) {
    case PROFD__REQUEST__COMMAND_QUERY:
        return &request->query->selection;
    case PROFD__REQUEST__COMMAND_DIFF:
        return request->diff->query ? &request->diff->query->selection : NULL;
    case PROFD__REQUEST__COMMAND_SERIES:
        return request->series->query ? &request->series->query->selection : NULL;
    case PROFD__REQUEST__COMMAND_REPORT:
        return &request->report->selection;
    case PROFD__REQUEST__COMMAND_COUNTERS:
        return &request->counters->selection;
    case PROFD__REQUEST__COMMAND_PS:
        return &request->ps->selection;
    case PROFD__REQUEST__COMMAND_EXPLAIN:
        return &request->explain->selection;
    case PROFD__REQUEST__COMMAND_EXPORT:
        return &request->export->selection;
    case PROFD__REQUEST__COMMAND_OVERVIEW:
        return &request->overview->selection;
    case PROFD__REQUEST__COMMAND_SPANS:
        return &request->spans->selection;
    case PROFD__REQUEST__COMMAND_TIMELINE:
        return &request->timeline->selection;
    case PROFD__REQUEST__COMMAND_LIST:
        return &request->list->selection;
    default:
        return NULL;
    }
}
