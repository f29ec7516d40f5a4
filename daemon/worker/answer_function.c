/* The answer to query --function. */
#include "export/function_view.h"
#include "query/profile/query.h"
#include "worker/answer.h"

/* So that the Done message fits into one frame. */
#define MOST_SOURCE_LINES 200

static int add_notes(const FunctionView *view, const char *text, Profile *profile)
{
    Quality *quality = &profile->quality;
    if (!view->is_found && profile->samples.count)
        return quality_add_note(quality, "no function here has '%.200s' in its name; profctl query shows the largest",
                                text);
    if (view->namesakes)
        return quality_add_note(quality, "'%.200s' also fits %zu lighter function%s; give more of the name for those",
                                text, view->namesakes, view->namesakes > 1 ? "s" : "");
    if (view->is_found && !view->lines.count)
        return quality_add_note(quality, "this function's lines are not known; they come from its debug information");
    return 0;
}

static int finish_text(const Profile *profile, const FunctionView *view, const IdArray *line_ends, Error *error)
{
    Profd__Done__SourceLine lines[MOST_SOURCE_LINES], *pointers[MOST_SOURCE_LINES];
    Profd__Done done = PROFD__DONE__INIT;
    done.source_lines = pointers;
    done.n_source_lines = MINIMUM(line_ends->count, MOST_SOURCE_LINES);
    for (size_t i = 0; i < done.n_source_lines; i++) {
        profd__done__source_line__init(&lines[i]);
        lines[i].path = (char *)function_view_name(view, &view->lines.items[i]);
        lines[i].line = view->lines.items[i].line;
        lines[i].data_offset = line_ends->items[i];
        pointers[i] = &lines[i];
    }
    return answer_finish_with_figures(&profile->quality, NULL, &done, error);
}

int answer_function(const Profd__QueryJob *job, PreopenedStore *store, Error *error)
{
    const Profd__Query *request = job->request->query;
    bool is_json = string_equal(request->format, "json");
    if (*request->format && !is_json && !string_equal(request->format, "top"))
        return error_set(error, -EINVAL, "--function is shown as text or json; for other formats, use --focus");
    if ((request->n_by && !*request->zoom) || request->invert)
        return error_set(error, -EINVAL, "--function takes neither --by nor --invert");

    AUTO(profile_free) Profile *profile = NULL;
    Query query = {.selection = selection_of(request->selection),
                   .flags = request,
                   .group_by = request->by,
                   .group_by_count = request->n_by,
                   .detail = DETAIL_LINES};
    int r = query_run(&query, store, &profile, error);
    if (r < 0)
        return r;
    SCOPED(function_view_release) FunctionView view = {0};
    if (function_view_build(profile, request->function, &view) < 0 || add_notes(&view, request->function, profile) < 0)
        return error_memory(error);
    r = answer_add_notes(job, &profile->quality, error);
    if (r < 0)
        return r;

    SCOPED(array_release) IdArray line_ends = {0};
    Export export = {.profile = profile, .flags = request, .out = stdout};
    r = is_json ? function_view_write_json(&export, &view) : function_view_write_text(&export, &view, &line_ends);
    if (r < 0)
        return error_memory(error);
    if (is_json)
        return answer_finish_with_figures(&profile->quality, quality_describe, PLAIN_DONE, error);
    return finish_text(profile, &view, &line_ends, error);
}
