/* The text of /proc/PID/fdinfo/N for a DRM device: what one client has used. */
#pragma once

#include "base/text.h"

#define DRM_MAX_ENGINES 16
#define DRM_MAX_REGIONS 16

/* A counter that the driver does not give. */
#define DRM_ABSENT UINT64_MAX

typedef struct DrmEngine {
    char name[32];
    uint64_t busy_ns, cycles, total_cycles; /* the last is a clock, and is not the client's */
    uint64_t top_hz, capacity;
} DrmEngine;

typedef struct DrmRegion {
    char name[32];
    uint64_t resident_bytes, total_bytes;
} DrmRegion;

typedef struct DrmUsage {
    ShortText driver, pci_address;
    uint64_t client;
    size_t engine_count, region_count;
    DrmEngine engines[DRM_MAX_ENGINES];
    DrmRegion regions[DRM_MAX_REGIONS];
} DrmUsage;

/* Changes the text. False if it is not of a DRM client. */
bool drm_usage_parse(char *text, DrmUsage *ret);

/*
 * The share of an engine that a client has used between two readings, or a negative number if that is unknown. A
 * counter can dip, so this raises those of `now` to at least those of `before`, which is NULL for an engine that was
 * not listed.
 */
double drm_engine_share(const DrmEngine *before, DrmEngine *now, uint64_t passed_ns);
