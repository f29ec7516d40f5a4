/* Parses the settings of the GPU source, as config_values.h does the others. */
#pragma once

#include "server/config/config_values.h"

ParseValue parse_gpu_frequency, parse_gpu_counters;
