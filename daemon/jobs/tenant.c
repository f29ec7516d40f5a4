#include "jobs/tenant.h"

enum {
    BY_PROCESS = 1,
    BY_SERVICE = 2,
    BY_USER = 4,
    BY_DEVICE = 8,
};

/* Tenants that agree in all that `by` names have one share between them. */
static const struct {
    unsigned by;
    unsigned helpers;
} shares[TENANT_SHARE_COUNT] = {
    {BY_PROCESS, 1}, {BY_SERVICE | BY_DEVICE, 3},
    {BY_SERVICE, 8}, {BY_USER | BY_DEVICE, 12},
    {BY_USER, 24},   {BY_DEVICE, 32},
    {0, 64},
};

static unsigned in_common(const Tenant *a, const Tenant *b)
{
    unsigned same = 0;
    if (a->pid && a->pid == b->pid)
        same |= BY_PROCESS;
    if (a->service && a->service == b->service && a->uid == b->uid)
        same |= BY_SERVICE;
    if (a->uid == b->uid)
        same |= BY_USER;
    if (a->device && a->device == b->device)
        same |= BY_DEVICE;
    return same;
}

void share_use_add(ShareUse *use, const Tenant *holder, bool is_hung)
{
    unsigned same = in_common(use->tenant, holder);
    for (size_t i = 0; i < TENANT_SHARE_COUNT; i++) {
        if ((same & shares[i].by) != shares[i].by)
            continue;
        use->helpers[i]++;
        use->hung[i] += is_hung;
    }
}

ShareState share_use_state(const ShareUse *use)
{
    ShareState state = SHARE_FREE;
    for (size_t i = 0; i < TENANT_SHARE_COUNT; i++) {
        if (use->hung[i] >= shares[i].helpers)
            return SHARE_HUNG;
        if (use->helpers[i] >= shares[i].helpers)
            state = SHARE_BUSY;
    }
    return state;
}
