#include "query/overview.h"

#include "base/clock.h"
#include "query/trends.h"

#define MOST_STEPS 360

/* From this length on, a step is an hour or more anyway. */
#define ROLLUPS_LEAST_NS (3 * NS_PER_DAY)

int overview_run(const SelectionRequest *request, PreopenedStore *store, Overview *overview, Error *error)
{
    SCOPED(selection_release) Selection selection = {0};
    int r = selection_make(request, store, false, &selection, error);
    if (r < 0)
        return r;
    if (selection.selector.types.count || !selector_goes_only_by(&selection.selector, LABEL_SERVICE))
        return error_set(error, -EINVAL, "an overview is selected by " LABEL_SERVICE " alone");

    TimeRange range = selection.range;
    TrendsRequest asked = {range, MOST_STEPS, .takes_rollups = range.end_ns - range.start_ns >= ROLLUPS_LEAST_NS};
    Trends *trends = &overview->trends;
    r = trends_read(&asked, store, trends, &overview->quality, error);
    if (r < 0)
        return r;
    overview->quality.selector = request->selector;

    AUTO(free) bool *is_selected = calloc(trends->names.count + 1, sizeof *is_selected);
    if (!is_selected)
        return error_memory(error);
    r = trends_select(trends, &selection.selector, is_selected, error);
    if (r < 0)
        return r;
    return overview_sum(overview, is_selected) < 0 ? error_memory(error) : 0;
}
