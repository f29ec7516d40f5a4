/* Asks the daemon, as any client of its socket does. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "schema/wire.h"

#define ANSWER_MOST_BYTES (64 * MIB)

/* How long an answer is of use. */
typedef struct Patience {
    uint64_t deadline_ns;
    int client_fd; /* or -1; nobody waits once that has hung up */
} Patience;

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
int ask(const ProtobufCMessage *command, Patience patience, Answer *answer, Error *error);
int ask_request(const Profd__Request *request, Patience patience, Answer *answer, Error *error);

/* Sleeps until a time, unless patience ends first. */
int patience_sleep(Patience patience, uint64_t until_ns, Error *error);
