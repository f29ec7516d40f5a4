#include "server/requests/record_gpu.h"

#include "server/config/gpu_values.h"

#define DEFAULT_FREQUENCY_HZ 10

int record_read_gpu_options(const Profd__Record *request, StringArray *counters, SourceOptions *sources, Error *error)
{
    if (request->gpu_frequency_hz > GPU_MAX_RECORDING_HZ)
        return error_set(error, -EINVAL, "a GPU is polled at most %d times a second", GPU_MAX_RECORDING_HZ);
    for (size_t i = 0; i < request->n_gpu_counters; i++) {
        int r = parse_gpu_counters(request->gpu_counters[i], counters, error);
        if (r < 0)
            return r;
    }

    if (request->n_gpu_counters || request->gpu_frequency_hz)
        sources->wanted |= SOURCE_BIT(SOURCE_GPU);
    sources->gpu.counters = *counters;
    sources->gpu.frequency_hz = request->gpu_frequency_hz ?: MINIMUM(request->frequency_hz, GPU_MAX_RECORDING_HZ);
    if (!sources->gpu.frequency_hz)
        sources->gpu.frequency_hz = DEFAULT_FREQUENCY_HZ;
    return 0;
}
