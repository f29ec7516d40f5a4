/* Pyroscope's two plain routes, which Profiles Drilldown uses beside the calls. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/proto.h"
#include "base/when.h"
#include "gateway/exchange.h"
#include "gateway/proto_json.h"
#include "gateway/querier.h"

#define TIMELINE_STEPS 1000
#define TIMELINE_LEAST_STEP_S 10

typedef struct Rendering {
    Pyroscope__StacksRequest request;
    char type_id[512];
} Rendering;

/* The number of its digits tells whether a time since 1970 is in ns, us or ms. */
static int64_t units_per_ms(size_t digits)
{
    if (digits > 16)
        return NS_PER_MS;
    return digits > 13 ? NS_PER_US : 1;
}

/* A number is in seconds, or by its length in milliseconds, microseconds or nanoseconds. */
static int read_time(const Exchange *exchange, const char *name, const char *otherwise, int64_t *ret_ms, Error *error)
{
    const char *text = *exchange_parameter(exchange, name) ? exchange_parameter(exchange, name) : otherwise;
    size_t length = strlen(text);
    uint64_t number;
    int64_t ns = 0;
    if (length > 10 && text_parse_number(text, 0, INT64_MAX, &number) == 0)
        *ret_ms = (int64_t)number / units_per_ms(length);
    else if (when_parse_range(text, NULL, clock_wall_ns(), &ns, &(int64_t){0}, error) == 0)
        *ret_ms = (ns + NS_PER_MS - 1) / NS_PER_MS;
    else
        return error_set(error, -EINVAL,
                         "%s: '%.80s' is not a time; write it like now-1h, or as Unix seconds or milliseconds", name,
                         text);
    return 0;
}

static int read_side(const Exchange *exchange, const char *query_name, const char *from, const char *until,
                     Rendering *side, Error *error)
{
    const char *query = exchange_parameter(exchange, query_name), *nodes = exchange_parameter(exchange, "max-nodes");
    nodes = *nodes ? nodes : exchange_parameter(exchange, "maxNodes");
    uint64_t max_nodes = 0;
    if (*nodes && text_parse_number(nodes, 0, INT64_MAX, &max_nodes) < 0)
        return error_set(error, -EINVAL, "max-nodes: '%.80s' is no number of nodes", nodes);
    if (string_equal(exchange_parameter(exchange, "format"), "dot"))
        return error_set(error, -ENOSYS, "profd has no format dot; ask for pprof, and use pprof -dot");
    size_t length = strcspn(query, "{");
    snprintf(side->type_id, sizeof side->type_id, "%.*s", (int)length, query);
    pyroscope__stacks_request__init(&side->request);
    side->request.profile_typeid = side->type_id;
    side->request.label_selector = (char *)query + length;
    side->request.max_nodes = (int64_t)max_nodes;
    int r = read_time(exchange, from, "now-1h", &side->request.start, error);
    if (r < 0)
        return r;
    return read_time(exchange, until, "now", &side->request.end, error);
}

static void append_graph(const Pyroscope__FlameGraph *graph, Buffer *out)
{
    buffer_printf(out, "{\"version\":1,\"flamebearer\":{\"names\":[");
    for (size_t i = 0; i < graph->n_names; i++) {
        buffer_append(out, ",", i > 0);
        json_append_string(out, graph->names[i]);
    }
    buffer_printf(out, "],\"levels\":[");
    for (size_t i = 0; i < graph->n_levels; i++) {
        buffer_printf(out, "%s[", i ? "," : "");
        for (size_t at = 0; at < graph->levels[i]->n_values; at++)
            buffer_printf(out, "%s%" PRId64, at ? "," : "", graph->levels[i]->values[at]);
        buffer_printf(out, "]");
    }
    buffer_printf(out, "],\"numTicks\":%" PRId64 ",\"maxSelf\":%" PRId64 "}", graph->total, graph->max_self);
}

/* Leaves the object open. The type's id is one that the call has accepted. */
static int render(Exchange *exchange, QuerierCall *call, const void *request, const char *type_id, Error *error)
{
    SCOPED(buffer_release) Buffer packed = {0};
    Buffer *out = &exchange->reply;
    int r = call(request, exchange->deadline, &packed, error);
    if (r < 0)
        return r;
    AUTO(proto_free)
    Pyroscope__StacksResponse *response = pyroscope__stacks_response__unpack(NULL, packed.size, packed.bytes);
    if (packed.failed || !response || !response->flamegraph)
        return error_memory(error);
    char type[128] = "", unit[32] = "";
    bool is_cpu = sscanf(type_id, "%*[^:]:%127[^:]:%31[^:]", type, unit) == 2 && string_equal(type, "cpu");
    exchange->content_type = CONTENT_JSON;
    append_graph(response->flamegraph, out);
    buffer_printf(out, ",\"metadata\":{\"format\":\"%s\",\"name\":\"%s\",\"spyName\":\"\",\"sampleRate\":%d,\"units\":",
                  call == querier_diff ? "double" : "single", type, is_cpu ? (int)NS_PER_S : 100);
    json_append_string(out, is_cpu ? "samples" : unit);
    buffer_printf(out, "}");
    if (call == querier_diff)
        buffer_printf(out, ",\"leftTicks\":%" PRId64 ",\"rightTicks\":%" PRId64, response->flamegraph->leftticks,
                      response->flamegraph->rightticks);
    return 0;
}

static int append_timeline(Exchange *exchange, const Pyroscope__StacksRequest *stacks, Error *error)
{
    SCOPED(buffer_release) Buffer packed = {0};
    int64_t step_ms = MAXIMUM((stacks->end - stacks->start) / 1000 / TIMELINE_STEPS, TIMELINE_LEAST_STEP_S) * 1000;
    Pyroscope__SelectSeriesRequest request = PYROSCOPE__SELECT_SERIES_REQUEST__INIT;
    request.profile_typeid = stacks->profile_typeid;
    request.label_selector = stacks->label_selector;
    request.start = stacks->start;
    request.end = stacks->end;
    request.step = (double)step_ms / 1000;
    int r = querier_select_series(&request, exchange->deadline, &packed, error);
    if (r < 0)
        return r;
    AUTO(proto_free)
    Pyroscope__SelectSeriesResponse *response =
        pyroscope__select_series_response__unpack(NULL, packed.size, packed.bytes);
    if (packed.failed || !response)
        return error_memory(error);

    const Pyroscope__Series *series =
        response->n_series ? response->series[0] : &(Pyroscope__Series)PYROSCOPE__SERIES__INIT;
    int64_t first_ms = series->n_points ? series->points[0]->timestamp : stacks->start, next_ms = first_ms;
    buffer_printf(&exchange->reply,
                  ",\"timeline\":{\"startTime\":%" PRId64 ",\"durationDelta\":%" PRId64 ",\"samples\":[",
                  first_ms / 1000, step_ms / 1000);
    for (size_t i = 0; i < series->n_points; next_ms += step_ms)
        buffer_printf(&exchange->reply, "%s%.0f", next_ms > first_ms ? "," : "",
                      series->points[i]->timestamp <= next_ms ? series->points[i++]->value : 0);
    buffer_printf(&exchange->reply, "]}}");
    return 0;
}

int serve_render(Exchange *exchange, Error *error)
{
    Rendering side;
    int r = read_side(exchange, "query", "from", "until", &side, error);
    if (r < 0)
        return r;
    r = render(exchange, querier_select_stacks, &side.request, side.type_id, error);
    if (r < 0)
        return r;
    return append_timeline(exchange, &side.request, error);
}

int serve_render_diff(Exchange *exchange, Error *error)
{
    Rendering left, right;
    Pyroscope__DiffRequest request = PYROSCOPE__DIFF_REQUEST__INIT;
    request.left = &left.request;
    request.right = &right.request;
    int r = read_side(exchange, "leftQuery", "leftFrom", "leftUntil", &left, error);
    if (r == 0)
        r = read_side(exchange, "rightQuery", "rightFrom", "rightUntil", &right, error);
    if (r == 0)
        r = render(exchange, querier_diff, &request, right.type_id, error);
    buffer_printf(&exchange->reply, "}");
    return r;
}
