/* The routes that are profctl's commands with parameters for flags, and those for Prometheus and pprof. */
#include "base/clock.h"
#include "base/when.h"
#include "gateway/exchange.h"
#include "model/labels.h"

#define OF_SELECTION " selector since until format "
#define OF_QUERY OF_SELECTION "by focus ignore limit "
#define OF_PROFILE OF_QUERY "lines invert "

#define PPROF_DEFAULT_SECONDS 30
#define PPROF_MOST_SECONDS 600

/* A scraper makes a series of each set of labels, so it gets few. */
#define PPROF_DEFAULT_BY LABEL_SERVICE ",comm"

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
    return r < 0
               ? error_set(error, r, "%s%s", string_after(since, "base") ? "base-" : "", error->message + strlen("--"))
               : 0;
}

static int read_labels(ApiQuery *question, const char *list, Error *error)
{
    if (!(question->label_list = strdup(list)))
        return error_memory(error);
    for (char *rest = question->label_list, *name; (name = strsep(&rest, ", "));)
        if (*name && ARRAY_PUSH(&question->labels, name) < 0)
            return error_memory(error);
    question->query.n_by = question->labels.count;
    question->query.by = question->labels.items;
    return 0;
}

static int read_question(const Exchange *exchange, const char *names, const char *by, ApiQuery *question, Error *error)
{
    Profd__Query *query = &question->query;
    profd__query__init(query);
    profd__selection__init(query->selection = &question->selection);
    query->selection->selector = parameter(exchange, "selector", "");
    query->format = parameter(exchange, "format", "json");
    query->focus = parameter(exchange, "focus", "");
    query->ignore = parameter(exchange, "ignore", "");
    uint64_t limit = 0;
    const char *text = parameter(exchange, "limit", NULL);
    if (text && text_parse_number(text, 1, UINT32_MAX, &limit) < 0)
        return error_set(error, -EINVAL, "limit: '%.80s' is no number of rows; give a whole number from 1", text);
    query->limit = (uint32_t)limit;
    int r = exchange_check_parameters(exchange, names, error) ?: read_range(exchange, "since", "until", query->selection, error)
                ?: read_switch(exchange, "lines", &query->lines, error) ?: read_switch(exchange, "invert", &query->invert, error);
    text = parameter(exchange, "utc-offset", NULL);
    long offset_s = text ? strtol(text, NULL, 10) : local_utc_offset_s(query->selection->until_ns ?: clock_wall_ns());
    query->utc_offset_s = (int32_t)(offset_s % (NS_PER_DAY / NS_PER_S));
    return r ?: read_labels(question, parameter(exchange, "by", by), error);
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
        type = string_equal(types[i][0], format) ? types[i][1] : type;
    exchange_add_header(exchange, "Content-Security-Policy", "sandbox allow-scripts");
    return exchange_relay(exchange, command, type, error);
}

int serve_export(Exchange *exchange, Error *error)
{
    SCOPED(question_release) ApiQuery question = {0};
    return read_question(exchange, OF_PROFILE "utc-offset ", "", &question, error)
               ?: relay(exchange, &question.query.base, question.query.format, error);
}

int serve_diff(Exchange *exchange, Error *error)
{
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
    return read_question(exchange, OF_PROFILE "utc-offset base base-since base-until per ", "", &question, error)
               ?: read_range(exchange, "base-since", "base-until", &base, error)
               ?: relay(exchange, &diff.base, question.query.format, error);
}

int serve_series(Exchange *exchange, Error *error)
{
    SCOPED(question_release) ApiQuery question = {0};
    Profd__Series series = PROFD__SERIES__INIT;
    const char *step = parameter(exchange, "step", "1m");
    series.query = &question.query;
    if (duration_parse(step, &series.step_ns) < 0)
        return error_set(error, -EINVAL, "step: '%.80s' is no duration; give it with a unit, such as 30s", step);
    return read_question(exchange, OF_QUERY "step counters ", "", &question, error)
               ?: read_switch(exchange, "counters", &series.counters, error)
               ?: relay(exchange, &series.base, question.query.format, error);
}

int serve_counters(Exchange *exchange, Error *error)
{
    SCOPED(question_release) ApiQuery question = {0};
    Profd__Counters counters = PROFD__COUNTERS__INIT;
    int r = read_question(exchange, OF_SELECTION "points ", "", &question, error)
                ?: read_switch(exchange, "points", &counters.points, error);
    counters.selection = &question.selection;
    counters.format = question.query.format;
    counters.utc_offset_s = question.query.utc_offset_s;
    return r ?: relay(exchange, &counters.base, counters.format, error);
}

int serve_list(Exchange *exchange, Error *error)
{
    SCOPED(question_release) ApiQuery question = {0};
    Profd__List list = PROFD__LIST__INIT;
    int r = read_question(exchange, OF_SELECTION "what label by ", "", &question, error);
    list.what = parameter(exchange, "what", "");
    list.label = parameter(exchange, "label", "");
    list.selection = &question.selection;
    list.format = question.query.format;
    list.n_by = question.query.n_by;
    list.by = question.query.by;
    list.utc_offset_s = question.query.utc_offset_s;
    return r ?: relay(exchange, &list.base, list.format, error);
}

static int relay_status(Exchange *exchange, char *format, Error *error)
{
    Profd__Status status = PROFD__STATUS__INIT;
    status.format = format;
    return relay(exchange, &status.base, format, error);
}

int serve_status(Exchange *exchange, Error *error)
{
    return exchange_check_parameters(exchange, " format ", error)
               ?: relay_status(exchange, parameter(exchange, "format", "json"), error);
}

int serve_metrics(Exchange *exchange, Error *error)
{
    return relay_status(exchange, "prometheus", error);
}

static int cut(const Exchange *exchange, int64_t *ret_ns, Error *error)
{
    SCOPED(answer_release) Answer answer = {0};
    int r =
        ask(&(Profd__Cut){PROTOBUF_C_MESSAGE_INIT(&profd__cut__descriptor)}.base, exchange->patience, &answer, error);
    *ret_ns = r == 0 ? answer.done->time_ns : 0;
    return r;
}

/* The history's window is cut at both ends, so the profile is of just this time, at the history's rate and cost. */
int serve_pprof(Exchange *exchange, Error *error)
{
    SCOPED(question_release) ApiQuery question = {0};
    Profd__Selection *selection = &question.selection;
    const char *text = parameter(exchange, "seconds", NULL);
    uint64_t seconds = PPROF_DEFAULT_SECONDS;
    if (text && text_parse_number(text, 1, PPROF_MOST_SECONDS, &seconds) < 0)
        return error_set(error, -EINVAL,
                         "seconds: '%.80s' is no whole number from 1 to %d; /api/v1/export has the past", text,
                         PPROF_MOST_SECONDS);
    uint64_t end_ns = clock_monotonic_ns() + seconds * NS_PER_S;
    exchange->patience.deadline_ns += seconds * NS_PER_S;
    watchdog_extend(&exchange->watched, (int64_t)seconds * NS_PER_S);
    return read_question(exchange, " seconds selector by focus ignore debug ", PPROF_DEFAULT_BY, &question, error)
               ?: cut(exchange, &selection->since_ns, error) ?: patience_sleep(exchange->patience, end_ns, error)
               ?: cut(exchange, &selection->until_ns, error)
               ?: relay(exchange, &question.query.base, question.query.format = "pprof", error);
}
