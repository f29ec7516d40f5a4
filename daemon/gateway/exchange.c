#include "gateway/exchange.h"

#include <microhttpd.h>
#include <stdio.h>

#include "base/text.h"

#define MAX_NOTES 10

const char *exchange_header(const Exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name) ?: "";
}

const char *exchange_parameter(const Exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, name) ?: "";
}

typedef struct ParameterCheck {
    const Exchange *exchange;
    const char *names;
    Error *error;
    int result;
} ParameterCheck;

static enum MHD_Result check_parameter(void *context, UNUSED enum MHD_ValueKind kind, const char *name,
                                       const char *value)
{
    ParameterCheck *check = context;
    char spaced[64];
    snprintf(spaced, sizeof spaced, " %s ", name);
    if (*name && (strchr(name, ' ') || !strstr(check->names, spaced)))
        check->result =
            error_set(check->error, -EINVAL, "there is no parameter '%.80s' here; there are:%s", name, check->names);
    else if (!string_equal(value ?: "", exchange_parameter(check->exchange, name)))
        check->result = error_set(check->error, -EINVAL, "the parameter %s was given twice; give it once", name);
    return check->result == 0 ? MHD_YES : MHD_NO;
}

int exchange_check_parameters(const Exchange *exchange, const char *names, Error *error)
{
    ParameterCheck check = {exchange, names, error, 0};
    MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, check_parameter, &check);
    return check.result;
}

void exchange_add_header(Exchange *exchange, const char *name, const char *value)
{
    char clean[512];
    text_clean(value, clean, sizeof clean);
    if (*clean && strings_push(&exchange->headers, name) == 0 && strings_push(&exchange->headers, clean) < 0)
        free(exchange->headers.items[--exchange->headers.count]);
}

int exchange_relay(Exchange *exchange, const ProtobufCMessage *command, const char *content_type, Error *error)
{
    SCOPED(answer_release) Answer answer = {0};
    int r = ask(command, exchange->deadline, &answer, error);
    if (r < 0)
        return r;
    exchange->content_type = content_type;
    answer.data = EXCHANGE(exchange->reply, answer.data);
    exchange_add_header(exchange, "Profd-Summary", answer.done->summary);
    for (size_t i = 0; i < answer.done->n_notes && i < MAX_NOTES; i++)
        exchange_add_header(exchange, "Profd-Note", answer.done->notes[i]);
    return 0;
}
