/* Finds the files in sysfs that tell of energy, idle states, frequency, heat and batteries. */
#pragma once

#include "source/polling/gauge.h"

/* Adds a gauge for each that there is under `sysfs`, and reads only files that do not change. */
void power_files_find(const char *sysfs, Gauges *gauges);
