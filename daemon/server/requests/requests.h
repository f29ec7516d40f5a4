/* What the server does for each request. Each ends in an answer on the connection, at once or later. */
#pragma once

#include "server/server.h"

/* Checks the client's rights, and passes the request on. */
void request_handle(Server *server, Connection *connection, Profd__Request *request, const IntArray *fds);

void request_status(Server *server, Connection *connection, const Profd__Status *request);
void request_doctor(Server *server, Connection *connection, const Profd__Doctor *request);

/* Appends the problems that status lists for that user, but for those of the store's files. */
int status_list_problems(const Server *server, uid_t reader, StringArray *problems);

/* For all that a worker answers from the store. It fills in the request's defaults. */
void request_query(Server *server, Connection *connection, Profd__Request *request, const IntArray *fds);

/* For the lists of what can be collected. False, and no answer, for those of what is in the store. */
bool request_catalog(Server *server, Connection *connection, const Profd__List *request);

void request_import(Server *server, Connection *connection, const Profd__Import *request, const IntArray *fds);
void request_record(Server *server, Connection *connection, const Profd__Record *request, const IntArray *fds);
void request_web(Server *server, Connection *connection, const Profd__Web *request);
void request_add_symbols(Server *server, Connection *connection, const Profd__AddSymbols *request, const IntArray *fds);
void request_delete(Server *server, Connection *connection, const Profd__Delete *request);

/* Ends a recording, waiting at most `patience_ns` for its names. */
void recorder_stop(Recorder *recorder, int64_t patience_ns);
const char *recorder_name(const Recorder *recorder);
Session *recorder_session(const Recorder *recorder);

/* Answers with a failure whose code follows from `result`, a negative errno. */
void request_fail(Connection *connection, int result, const Error *error);
