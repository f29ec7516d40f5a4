/* The Connect protocol's unary calls, in protobuf and in JSON. */
#include "base/clock.h"
#include "base/proto.h"
#include "gateway/exchange.h"
#include "gateway/proto_json.h"
#include "gateway/querier.h"

#define CONTENT_PROTO "application/proto"
#define QUERIER "/querier.v1.QuerierService/"

typedef struct Method {
    const char *path;
    const ProtobufCMessageDescriptor *request, *response;
    QuerierCall *call; /* NULL where an empty response says that there is nothing */
} Method;

#define TYPES(request, response) &pyroscope__##request##__descriptor, &pyroscope__##response##__descriptor

static const Method methods[] = {
    {QUERIER "ProfileTypes", TYPES(profile_types_request, profile_types_response), querier_profile_types},
    {QUERIER "LabelNames", TYPES(label_names_request, names), querier_label_names},
    {QUERIER "LabelValues", TYPES(label_values_request, names), querier_label_values},
    {QUERIER "Series", TYPES(series_request, series_response), querier_series},
    {QUERIER "GetProfileStats", TYPES(empty, stats_response), querier_stats},
    {QUERIER "SelectSeries", TYPES(select_series_request, select_series_response), querier_select_series},
    {QUERIER "SelectMergeStacktraces", TYPES(stacks_request, stacks_response), querier_select_stacks},
    {QUERIER "SelectMergeProfile", &pyroscope__profile_request__descriptor, &pprof__profile__descriptor,
     querier_select_profile},
    {QUERIER "Diff", TYPES(diff_request, stacks_response), querier_diff},
    {QUERIER "AnalyzeQuery", TYPES(empty, empty), NULL},
    {"/settings.v1.SettingsService/Get", TYPES(empty, empty), NULL},
    {"/capabilities.v1.FeatureFlagsService/GetFeatureFlags", TYPES(empty, empty), NULL},
};

static bool has_content_type(const Exchange *exchange, const char *type)
{
    const char *given = exchange_header(exchange, "Content-Type");
    return strcspn(given, "; ") == strlen(type) && strncasecmp(given, type, strlen(type)) == 0;
}

static int read_head(Exchange *exchange, const Method **ret, Error *error)
{
    exchange->content_type = has_content_type(exchange, CONTENT_JSON) ? CONTENT_JSON : CONTENT_PROTO;
    if (!has_content_type(exchange, exchange->content_type)) {
        exchange_add_header(exchange, "Accept-Post", CONTENT_JSON ", " CONTENT_PROTO);
        return error_set(error, -EMEDIUMTYPE, "the Content-Type has to be " CONTENT_PROTO " or " CONTENT_JSON);
    }
    const char *timeout = exchange_header(exchange, "Connect-Timeout-Ms");
    uint64_t timeout_ms = 0;
    if (*timeout && text_parse_number(timeout, 0, 9999999999, &timeout_ms) < 0)
        return error_set(error, -EINVAL, "Connect-Timeout-Ms has to be a number of at most ten digits");
    uint64_t deadline_ns = *timeout ? clock_monotonic_ns() + timeout_ms * NS_PER_MS : UINT64_MAX;
    exchange->deadline.time_ns = MINIMUM(exchange->deadline.time_ns, deadline_ns);
    for (*ret = methods; *ret < methods + COUNT_OF(methods); ++*ret)
        if (string_equal((*ret)->path, exchange->path))
            return 0;
    return error_set(error, -ENOSYS, "profd does not have the call %.200s", exchange->path);
}

int serve_connect(Exchange *exchange, Error *error)
{
    const Method *method;
    SCOPED(buffer_release) Buffer converted = {0}, packed = {0};
    int r = read_head(exchange, &method, error);
    bool is_json = has_content_type(exchange, CONTENT_JSON);
    if (r < 0)
        return r;
    if (is_json && exchange->body.size) {
        r = proto_from_json(method->request, &exchange->body, &converted, error);
        if (r < 0)
            return r;
    }
    const Buffer *body = is_json ? &converted : &exchange->body;
    AUTO(proto_free)
    ProtobufCMessage *request = protobuf_c_message_unpack(method->request, NULL, body->size, body->bytes);
    if (!request)
        return error_set(error, -EINVAL, "the body is not the request of this call");
    r = method->call ? method->call(request, exchange->deadline, is_json ? &packed : &exchange->reply, error) : 0;
    if (r < 0 || !is_json)
        return r;

    AUTO(proto_free)
    ProtobufCMessage *response =
        packed.failed ? NULL : protobuf_c_message_unpack(method->response, NULL, packed.size, packed.bytes);
    if (!response)
        return error_memory(error);
    proto_to_json(response, &exchange->reply);
    return 0;
}
