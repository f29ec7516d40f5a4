/* One HTTP request and its reply, as a route sees them. */
#pragma once

#include "base/array.h"
#include "gateway/ask.h"
#include "gateway/watchdog.h"

#define CONTENT_JSON "application/json"
#define CONTENT_TEXT "text/plain; charset=utf-8"
#define CONTENT_BINARY "application/octet-stream"

typedef struct Exchange {
    struct MHD_Connection *connection;
    const char *method, *path;
    Buffer body;
    Deadline deadline;
    WatchedStep watched; /* while its route serves it */

    unsigned status;
    const char *content_type;
    Buffer reply;
    StringArray headers; /* each name, and then its value */
} Exchange;

/* The value, or "". */
const char *exchange_header(const Exchange *exchange, const char *name);
const char *exchange_parameter(const Exchange *exchange, const char *name);

/* -EINVAL for a parameter that is not among the names, which have spaces around each; and for one that is repeated. */
int exchange_check_parameters(const Exchange *exchange, const char *names, Error *error);

void exchange_add_header(Exchange *exchange, const char *name, const char *value);

/* Asks the daemon, and makes its data the reply, with its summary and its notes as headers. */
int exchange_relay(Exchange *exchange, const ProtobufCMessage *command, const char *content_type, Error *error);

/* Each fills in the reply, or fails with a code that http.c turns into a status. */
int serve_connect(Exchange *exchange, Error *error);
int serve_render(Exchange *exchange, Error *error);
int serve_render_diff(Exchange *exchange, Error *error);
int serve_metrics(Exchange *exchange, Error *error);
int serve_pprof(Exchange *exchange, Error *error);
int serve_export(Exchange *exchange, Error *error);
int serve_diff(Exchange *exchange, Error *error);
int serve_series(Exchange *exchange, Error *error);
int serve_counters(Exchange *exchange, Error *error);
int serve_list(Exchange *exchange, Error *error);
int serve_report(Exchange *exchange, Error *error);
int serve_ps(Exchange *exchange, Error *error);
int serve_spans(Exchange *exchange, Error *error);
int serve_explain(Exchange *exchange, Error *error);
int serve_overview(Exchange *exchange, Error *error);
int serve_status(Exchange *exchange, Error *error);
int serve_page(Exchange *exchange, Error *error);
