/* Posts a request to the receiver, and tells what is to be done about its reply. */
#pragma once

#include "base/error.h"
#include "gateway.pb-c.h"

#define SENDER_REQUEST_SECONDS 60L

typedef struct Sender Sender;

typedef enum Outcome {
    OUTCOME_ACCEPTED,
    OUTCOME_LATER,      /* the receiver, or the way to it, is at fault, or our settings are */
    OUTCOME_DOUBTFUL,   /* either the receiver or this request is: it is worth a few more tries */
    OUTCOME_OVERLOADED, /* the receiver's rate limit is reached, perhaps after a part of this request */
    OUTCOME_TOO_LARGE,
    OUTCOME_REFUSED, /* this request, for good */
} Outcome;

typedef struct PushVerdict {
    Outcome outcome;
    int64_t wait_ns;            /* what the receiver asked for, or 0 */
    uint64_t rejected_profiles; /* of a request that was accepted */
    Error words;                /* empty if all went well */
} PushVerdict;

/* The setup has to last. There are no other threads yet. */
int sender_new(const Profd__GatewaySetup__Push *setup, Sender **ret, Error *error);
void sender_free(Sender *sender);

bool sender_is_otlp(const Sender *sender);

/* The body is gzipped. */
PushVerdict sender_post(Sender *sender, ProtobufCBinaryData body);
