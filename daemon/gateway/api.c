/* The routes that are profctl's commands with parameters for flags, and those for Prometheus and pprof. */
#include "base/clock.h"
#include "base/when.h"
#include "gateway/exchange.h"
#include "model/labels.h"
#include "schema/query_flags.h"

#define OF_SELECTION " selector since until format "

#define PPROF_DEFAULT_SECONDS 30
#define PPROF_MOST_SECONDS 600

/* A scraper makes a series of each set of labels, so it gets few. */
#define PPROF_DEFAULT_BY LABEL_SERVICE ",comm"

/* The parameters that a route takes. Each name has a space before and after it. */
typedef struct RouteParameters {
    const char *first;
    QueryFlagUse use; /* or 0. The query flags for it stand between the two lists */
    const char *last;
    const char *default_by; /* or NULL */
} RouteParameters;

/* It points into itself, and into the request. */
typedef struct ApiQuery {
    Profd__Query query;
    Profd__Selection selection;
    char *label_list;
    ARRAY(char *) labels;
} ApiQuery;

static void question_release(ApiQuery *question)
{
    free(question->label_list);
    array_release(&question->labels);
}

static char *parameter(const Exchange *exchange, const char *name, const char *otherwise)
{
    const char *value = exchange_parameter(exchange, name);
    return (char *)(*value ? value : otherwise);
}

static int read_switch(const Exchange *exchange, const char *name, protobuf_c_boolean *ret, Error *error)
{
    const char *text = parameter(exchange, name, "0");
    *ret = string_equal(text, "1") || string_equal(text, "true");
    if (*ret || string_equal(text, "0") || string_equal(text, "false"))
        return 0;
    return error_set(error, -EINVAL, "%s: '%.80s' is neither 1 nor 0", name, text);
}

static int read_range(const Exchange *exchange, const char *since, const char *until, Profd__Selection *selection,
                      Error *error)
{
    int r = when_parse_range(parameter(exchange, since, NULL), parameter(exchange, until, NULL), clock_wall_ns(),
                             &selection->since_ns, &selection->until_ns, error);
    if (r < 0)
        return error_set(error, r, "%s%s", string_after(since, "base") ? "base-" : "", error->message + strlen("--"));
    return 0;
}

static int read_labels(ApiQuery *question, const char *list, Error *error)
{
    question->label_list = strdup(list);
    if (!question->label_list)
        return error_memory(error);
    for (char *rest = question->label_list, *name; (name = strsep(&rest, ", "));)
        if (*name && ARRAY_PUSH(&question->labels, name) < 0)
            return error_memory(error);
    question->query.n_by = question->labels.count;
    question->query.by = question->labels.items;
    return 0;
}

static int check_names(const Exchange *exchange, const RouteParameters *route, Error *error)
{
    SCOPED(buffer_release) Buffer names = {0};
    buffer_printf(&names, "%s", route->first);
    for (size_t i = 0; i < query_flag_count; i++)
        if (query_flags[i].uses & route->use)
            buffer_printf(&names, "%s ", query_flag_parameter(&query_flags[i]));
    buffer_printf(&names, "%s", route->last);
    if (names.failed)
        return error_memory(error);
    return exchange_check_parameters(exchange, buffer_text(&names), error);
}

static int read_query_flag(const Exchange *exchange, const QueryFlag *flag, Profd__Query *query, Error *error)
{
    const char *name = query_flag_parameter(flag);
    char *text = parameter(exchange, name, NULL);
    protobuf_c_boolean is_given = text != NULL;
    if (query_flag_is_switch(flag)) {
        int r = read_switch(exchange, name, &is_given, error);
        if (r < 0)
            return r;
    }
    if (is_given && !query_flag_set(flag, text, query))
        return error_set(error, -EINVAL, QUERY_FLAG_BAD_NUMBER, name, text, flag->counted);
    return 0;
}

static int read_question(const Exchange *exchange, const RouteParameters *route, ApiQuery *question, Error *error)
{
    Profd__Query *query = &question->query;
    profd__query__init(query);
    profd__selection__init(&question->selection);
    query->selection = &question->selection;
    query->selection->selector = parameter(exchange, "selector", "");
    query->format = parameter(exchange, "format", "json");

    int r = check_names(exchange, route, error);
    if (r < 0)
        return r;
    r = read_range(exchange, "since", "until", query->selection, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < query_flag_count; i++) {
        if (!(query_flags[i].uses & route->use))
            continue;
        r = read_query_flag(exchange, &query_flags[i], query, error);
        if (r < 0)
            return r;
    }

    const char *text = parameter(exchange, "utc-offset", NULL);
    long offset_s = text ? strtol(text, NULL, 10) : local_utc_offset_s(query->selection->until_ns ?: clock_wall_ns());
    query->utc_offset_s = (int32_t)(offset_s % (NS_PER_DAY / NS_PER_S));
    return read_labels(question, parameter(exchange, "by", route->default_by ?: ""), error);
}

/* A page among the answers may run its script, but not as one of ours, which would have the token. */
static int relay(Exchange *exchange, const ProtobufCMessage *command, const char *format, Error *error)
{
    static const char *const types[][2] = {
        {"json", CONTENT_JSON},
        {"speedscope", CONTENT_JSON},
        {"flame", CONTENT_JSON},
        {"functions", CONTENT_JSON},
        {"svg", "image/svg+xml"},
        {"html", "text/html; charset=utf-8"},
        {"csv", "text/csv; charset=utf-8"},
        {"edges", "text/csv; charset=utf-8"},
        {"pprof", CONTENT_BINARY},
        {"plain-pprof", CONTENT_BINARY},
        {"levels", CONTENT_BINARY},
        {"proto", CONTENT_BINARY},
        {"prometheus", "text/plain; version=0.0.4; charset=utf-8"},
    };
    const char *type = CONTENT_TEXT;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (string_equal(types[i][0], format))
            type = types[i][1];
    exchange_add_header(exchange, "Content-Security-Policy", "sandbox allow-scripts");
    return exchange_relay(exchange, command, type, error);
}

int serve_export(Exchange *exchange, Error *error)
{
    static const RouteParameters route = {OF_SELECTION "by ", FOR_PROFILE | FOR_QUERY | FOR_PAGE,
                                          .last = "utc-offset "};
    SCOPED(question_release) ApiQuery question = {0};
    int r = read_question(exchange, &route, &question, error);
    if (r < 0)
        return r;
    return relay(exchange, &question.query.base, question.query.format, error);
}

int serve_diff(Exchange *exchange, Error *error)
{
    static const RouteParameters route = {OF_SELECTION "by ", FOR_PROFILE | FOR_PAGE,
                                          .last = "utc-offset base base-since base-until per "};
    SCOPED(question_release) ApiQuery question = {0};
    Profd__Selection base = PROFD__SELECTION__INIT;
    Profd__Diff diff = PROFD__DIFF__INIT;
    const char *per = parameter(exchange, "per", "second");
    base.selector = parameter(exchange, "base", "");
    diff.query = &question.query;
    diff.baseline = &base;
    diff.per_run = string_equal(per, "run");
    if (!diff.per_run && !string_equal(per, "second"))
        return error_set(error, -EINVAL, "per: '%.80s' is neither second nor run", per);
    int r = read_question(exchange, &route, &question, error);
    if (r < 0)
        return r;
    r = read_range(exchange, "base-since", "base-until", &base, error);
    if (r < 0)
        return r;
    return relay(exchange, &diff.base, question.query.format, error);
}

int serve_series(Exchange *exchange, Error *error)
{
    static const RouteParameters route = {OF_SELECTION "by ", FOR_SERIES, .last = "step counters "};
    SCOPED(question_release) ApiQuery question = {0};
    Profd__Series series = PROFD__SERIES__INIT;
    const char *step = parameter(exchange, "step", "1m");
    series.query = &question.query;
    if (duration_parse(step, &series.step_ns) < 0)
        return error_set(error, -EINVAL, "step: '%.80s' is no duration; give it with a unit, such as 30s", step);
    int r = read_question(exchange, &route, &question, error);
    if (r < 0)
        return r;
    r = read_switch(exchange, "counters", &series.counters, error);
    if (r < 0)
        return r;
    return relay(exchange, &series.base, question.query.format, error);
}

int serve_counters(Exchange *exchange, Error *error)
{
    static const RouteParameters route = {OF_SELECTION, .last = "points "};
    SCOPED(question_release) ApiQuery question = {0};
    Profd__Counters counters = PROFD__COUNTERS__INIT;
    int r = read_question(exchange, &route, &question, error);
    if (r < 0)
        return r;
    r = read_switch(exchange, "points", &counters.points, error);
    if (r < 0)
        return r;

    counters.selection = &question.selection;
    counters.format = question.query.format;
    counters.utc_offset_s = question.query.utc_offset_s;
    return relay(exchange, &counters.base, counters.format, error);
}

int serve_list(Exchange *exchange, Error *error)
{
    static const RouteParameters route = {OF_SELECTION, .last = "what label by "};
    SCOPED(question_release) ApiQuery question = {0};
    Profd__List list = PROFD__LIST__INIT;
    int r = read_question(exchange, &route, &question, error);
    if (r < 0)
        return r;

    list.what = parameter(exchange, "what", "");
    list.label = parameter(exchange, "label", "");
    list.selection = &question.selection;
    list.format = question.query.format;
    list.n_by = question.query.n_by;
    list.by = question.query.by;
    list.utc_offset_s = question.query.utc_offset_s;
    return relay(exchange, &list.base, list.format, error);
}

int serve_report(Exchange *exchange, Error *error)
{
    static const RouteParameters route = {OF_SELECTION "kind by ", FOR_REPORT, .last = "utc-offset "};
    SCOPED(question_release) ApiQuery question = {0};
    int r = read_question(exchange, &route, &question, error);
    if (r < 0)
        return r;

    const Profd__Query *flags = &question.query;
    Profd__Report report = PROFD__REPORT__INIT;
    report.kind = parameter(exchange, "kind", "");
    report.selection = &question.selection;
    report.format = flags->format;
    report.n_by = flags->n_by;
    report.by = flags->by;
    report.limit = flags->limit;
    report.lines = flags->lines;
    report.idle = flags->idle;
    report.utc_offset_s = flags->utc_offset_s;
    return relay(exchange, &report.base, report.format, error);
}

static const RouteParameters list_route = {OF_SELECTION, FOR_LISTS, .last = "utc-offset "};

/* The messages of these commands have the same four fields. */
#define SERVE_LIST(name, Message, INIT)                                                                                \
    int name(Exchange *exchange, Error *error)                                                                         \
    {                                                                                                                  \
        SCOPED(question_release) ApiQuery question = {0};                                                              \
        int r = read_question(exchange, &list_route, &question, error);                                                \
        if (r < 0)                                                                                                     \
            return r;                                                                                                  \
        Message message = INIT;                                                                                        \
        message.selection = &question.selection;                                                                       \
        message.format = question.query.format;                                                                        \
        message.limit = question.query.limit;                                                                          \
        message.utc_offset_s = question.query.utc_offset_s;                                                            \
        return relay(exchange, &message.base, message.format, error);                                                  \
    }

SERVE_LIST(serve_ps, Profd__Ps, PROFD__PS__INIT)
SERVE_LIST(serve_spans, Profd__Spans, PROFD__SPANS__INIT)
SERVE_LIST(serve_explain, Profd__Explain, PROFD__EXPLAIN__INIT)

int serve_overview(Exchange *exchange, Error *error)
{
    static const RouteParameters route = {" selector since until ", .last = ""};
    SCOPED(question_release) ApiQuery question = {0};
    int r = read_question(exchange, &route, &question, error);
    if (r < 0)
        return r;
    Profd__Overview overview = PROFD__OVERVIEW__INIT;
    overview.selection = &question.selection;
    return relay(exchange, &overview.base, "json", error);
}

static int relay_status(Exchange *exchange, char *format, Error *error)
{
    Profd__Status status = PROFD__STATUS__INIT;
    status.format = format;
    return relay(exchange, &status.base, format, error);
}

int serve_status(Exchange *exchange, Error *error)
{
    int r = exchange_check_parameters(exchange, " format ", error);
    if (r < 0)
        return r;
    return relay_status(exchange, parameter(exchange, "format", "json"), error);
}

int serve_metrics(Exchange *exchange, Error *error)
{
    return relay_status(exchange, "prometheus", error);
}

static int cut(const Exchange *exchange, int64_t *ret_ns, Error *error)
{
    SCOPED(answer_release) Answer answer = {0};
    int r =
        ask(&(Profd__Cut){PROTOBUF_C_MESSAGE_INIT(&profd__cut__descriptor)}.base, exchange->deadline, &answer, error);
    *ret_ns = r == 0 ? answer.done->time_ns : 0;
    return r;
}

/* The history's window is cut at both ends, so the profile is of just this time, at the history's rate and cost. */
int serve_pprof(Exchange *exchange, Error *error)
{
    static const RouteParameters route = {" seconds selector by ", FOR_SCRAPE, .last = "debug ",
                                          .default_by = PPROF_DEFAULT_BY};
    SCOPED(question_release) ApiQuery question = {0};
    Profd__Selection *selection = &question.selection;
    const char *text = parameter(exchange, "seconds", NULL);
    uint64_t seconds = PPROF_DEFAULT_SECONDS;
    if (text && text_parse_number(text, 1, PPROF_MOST_SECONDS, &seconds) < 0)
        return error_set(error, -EINVAL,
                         "seconds: '%.80s' is no whole number from 1 to %d; /api/v1/export has the past", text,
                         PPROF_MOST_SECONDS);
    uint64_t end_ns = clock_monotonic_ns() + seconds * NS_PER_S;
    exchange->deadline.time_ns += seconds * NS_PER_S;
    watchdog_extend(&exchange->watched, (int64_t)seconds * NS_PER_S);
    int r = read_question(exchange, &route, &question, error);
    if (r < 0)
        return r;

    r = cut(exchange, &selection->since_ns, error);
    if (r < 0)
        return r;
    r = deadline_sleep(exchange->deadline, end_ns, error);
    if (r < 0)
        return r;
    r = cut(exchange, &selection->until_ns, error);
    if (r < 0)
        return r;
    question.query.format = "pprof";
    return relay(exchange, &question.query.base, question.query.format, error);
}
