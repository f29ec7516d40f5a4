/* Asks the daemon, as any client of its socket does. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "schema/wire.h"

#define ANSWER_MOST_BYTES (64 * MIB)

/* How long an answer is of use. */
typedef struct Deadline {
    uint64_t time_ns;
    int client_fd; /* or -1; nobody waits once that has hung up */
} Deadline;

/* A zeroed one is empty. */
typedef struct Answer {
    Buffer data;
    Profd__Done *done;
} Answer;

void answer_release(Answer *answer);

/*
 * `command` is the message of one of a Request's commands. -EINVAL if that is at fault, -EBUSY or -EFBIG past a limit,
 * -ETIMEDOUT, -ECANCELED, and -ECONNRESET without a daemon.
 */
int ask(const ProtobufCMessage *command, Deadline deadline, Answer *answer, Error *error);
int ask_request(const Profd__Request *request, Deadline deadline, Answer *answer, Error *error);

/* Sleeps until a time, unless the deadline comes first. */
int deadline_sleep(Deadline deadline, uint64_t until_ns, Error *error);
