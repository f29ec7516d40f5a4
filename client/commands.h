/* profctl's commands. Each returns an exit status, or a negative errno: -EINVAL for bad usage. */
#pragma once

#include "client/arguments.h"
#include "client/link.h"
#include "client/output.h"
#include "client/selection.h"

int command_explain(const Arguments *arguments, Error *error);
int command_export(const Arguments *arguments, Error *error);
int command_status(const Arguments *arguments, Error *error);
int command_doctor(const Arguments *arguments, Error *error);
int command_query(const Arguments *arguments, Error *error);
int command_diff(const Arguments *arguments, Error *error);
int command_web(const Arguments *arguments, Error *error);
int command_list(const Arguments *arguments, Error *error);
int command_delete(const Arguments *arguments, Error *error);
int command_record(const Arguments *arguments, Error *error);
int command_import(const Arguments *arguments, Error *error);
int command_top(const Arguments *arguments, Error *error);
int command_report(const Arguments *arguments, Error *error);
int command_ps(const Arguments *arguments, Error *error);
int command_counters(const Arguments *arguments, Error *error);
int command_spans(const Arguments *arguments, Error *error);
int command_symbols(const Arguments *arguments, Error *error);
int command_timeline(const Arguments *arguments, Error *error);

/* Sends one request, and writes its answer where the arguments say. */
int ask(const Arguments *arguments, const Profd__Request *request, Error *error);

/* Sets those of schema/query_flags.c. */
int read_query_flags(const Arguments *arguments, Profd__Query *query, Error *error);

/* -EINVAL if there are more than `most`. */
int expect_operands(const Arguments *arguments, size_t most, Error *error);

/* From --format, or from the ending of -o. Empty for the default. */
int choose_format(const Arguments *arguments, char **ret, Error *error);

/* A query as the arguments give it, without a format. It points into them, and into itself. */
typedef struct QueryRequest {
    Profd__Request request;
    Profd__Query query;
    ChosenSamples chosen;
    Words labels;
} QueryRequest;

/* Release it in any case. */
int query_request_read(const Arguments *arguments, QueryRequest *asked, Error *error);
void query_request_release(QueryRequest *asked);

/* Reads an answer up to its Done, whose summary and notes go to standard error. With no `output`, data is dropped. A
 * regression is a failure, once the data is written, and doctor's failures give the exit status 1. */
int answer_receive(Link *link, Output *output, Error *error);
