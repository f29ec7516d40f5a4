/* Finds the descriptors of DRM devices that the scope's processes hold. */
#pragma once

#include "source/gpu/driver.h"

typedef struct DrmHandle {
    uint32_t pid, fd;
    uint64_t started; /* its process, in clock ticks since boot */
    char node[16];    /* such as renderD128 */
} DrmHandle;

typedef struct DrmHolder {
    uint32_t pid;
    uint64_t met_ns, due_ns;
} DrmHolder;

/* A zeroed one is ready. */
typedef struct DrmHandles {
    ARRAY(DrmHandle) all; /* those of the youngest process first */
    ARRAY(DrmHolder) processes;
    uint64_t searched_ns;
    double credit_ns;
} DrmHandles;

void drm_handles_release(DrmHandles *handles);

/* Looks through the descriptors of some processes: young ones often, old ones seldom, and within a share of a CPU. */
void drm_handles_search(DrmHandles *handles, GpuContext *context);

/* Whether it is still open on the same node. That does not wake the device. */
bool drm_handle_is_open(const DrmHandle *handle);
