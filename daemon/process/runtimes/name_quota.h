/*
 * Limits how fast each service may bring new names of functions into the store. A segment keeps a name for as long as
 * it exists, however thin its samples become, so a program that kept making up functions would evict everyone's
 * history.
 *
 * A service has a token bucket of bytes for each origin of names. A name is paid for once, and is then free for every
 * service until it has been out of use for a day or two.
 */
#pragma once

#include "base/macros.h"

typedef struct NameQuota NameQuota;

typedef enum QuotaKind {
    QUOTA_OF_HISTORY,
    QUOTA_OF_RECORDING, /* larger: a recording ends, and someone has asked for its detail */
} QuotaKind;

/* With a bucket for each, a service's generated code cannot cost its own files their names. */
typedef enum NameOrigin {
    NAME_FROM_FILE,
    NAME_GENERATED,
    NAME_ORIGIN_COUNT,
} NameOrigin;

typedef struct NewName {
    uint64_t hash;
    size_t text_bytes;
    NameOrigin origin;
    uint64_t service; /* see labeler_service_key */
} NewName;

typedef enum QuotaVerdict {
    QUOTA_GRANTED,
    QUOTA_JUST_EXCEEDED, /* the service's first refusal in a long while */
    QUOTA_EXCEEDED,
} QuotaVerdict;

/* NULL if out of memory. */
NameQuota *name_quota_new(QuotaKind kind);
void name_quota_free(NameQuota *quota);

/* Whether a name has been paid for. Asking counts as a use. */
bool name_quota_knows(NameQuota *quota, uint64_t hash);

/* Has the service pay for a name that is not known, if it can. */
QuotaVerdict name_quota_charge(NameQuota *quota, const NewName *name, uint64_t now_ns);
