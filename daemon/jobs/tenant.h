/*
 * On whose behalf a helper process works, and how many helpers any one tenant may occupy.
 *
 * A helper that touches a hung file system, or the memory of a process that waits for one, may never come back. Which
 * of the two is at fault cannot be told from outside. So each process, service, user and device has a share of the
 * helpers, and the narrower shares are smaller: whatever hangs uses up its own share before that of anything around it.
 */
#pragma once

#include "base/macros.h"

/* A pid, a service or a device of 0 is not known, and no share applies to it. */
typedef struct Tenant {
    uint32_t pid, uid;
    uint64_t service; /* a hash of its name */
    uint64_t device;  /* of the file that is read */
} Tenant;

#define TENANT_SHARE_COUNT 7

/* Adds up what is in use of the shares of one tenant. Set the tenant, and zero the rest. */
typedef struct ShareUse {
    const Tenant *tenant;
    unsigned helpers[TENANT_SHARE_COUNT], hung[TENANT_SHARE_COUNT];
} ShareUse;

typedef enum ShareState {
    SHARE_FREE, /* the tenant may have another helper */
    SHARE_BUSY, /* it has to wait for one to finish */
    SHARE_HUNG, /* waiting is of no use: hung helpers fill one of its shares */
} ShareState;

/* Counts a helper that works for `holder`. */
void share_use_add(ShareUse *use, const Tenant *holder, bool is_hung);

ShareState share_use_state(const ShareUse *use);
