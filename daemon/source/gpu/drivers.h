/* All the GPU drivers together. */
#pragma once

#include "source/gpu/driver.h"

bool gpu_drivers_are_present(const char *sysfs);

/* Adds new devices, and drops those that are gone. */
void gpu_drivers_search(GpuContext *context);

/* Reads a device if it is due, unless that would keep it from sleeping. With `is_last`, it is always due. */
void gpu_drivers_poll(GpuContext *context, GpuDevice *device, bool is_last);

/* -EINVAL unless some driver has each of these raw counters. */
int gpu_drivers_check_counters(const StringArray *names, Error *error);

/* Fills an empty table with the raw counters that have names. */
void gpu_drivers_list_counters(Table *table);
