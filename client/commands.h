/* profctl's commands. Each returns an exit status, or a negative errno: -EINVAL for bad usage. */
#pragma once

#include "client/arguments.h"
#include "client/link.h"
#include "client/output.h"

int command_status(const Arguments *arguments, Error *error);
int command_query(const Arguments *arguments, Error *error);
int command_list(const Arguments *arguments, Error *error);
int command_delete(const Arguments *arguments, Error *error);
int command_record(const Arguments *arguments, Error *error);

/* Reads an answer up to its Done, whose summary and notes go to standard error. With no `output`, data is dropped. */
int answer_receive(Link *link, Output *output, Error *error);
