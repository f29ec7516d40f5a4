/*
 * An Adreno behind Qualcomm's KGSL driver. In the plan:
 *   kgsl CHIP_ID     the device exists
 *   kgsl.G.C N       countable C of group G gains N a second; by default (G + 1) * 1000000 + C * 1000
 *   kgsl.taken.G N   others hold N registers of the group
 *   kgsl.model 1     the driver is new enough to give a name
 *   kgsl.closed 1    the gate is closed
 *   kgsl.tear N      a READ of a counter that gains N a second or more is torn, if its low half is about to wrap
 *   kgsl.resets N    a change takes the counters back to 0
 *   kgsl.open_errno, kgsl.read_errno
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

typedef struct KgslFile KgslFile;

int kgsl_open(KgslFile **ret);
void kgsl_close(KgslFile *file);

/* The argument is an address in the process `caller`, which is 0 for this one. Returns 0 or a negative errno. */
int kgsl_ioctl(KgslFile *file, uint32_t request, pid_t caller, uint64_t argument);
