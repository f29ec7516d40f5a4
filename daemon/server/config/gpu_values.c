#include "server/config/gpu_values.h"

#include "base/text.h"
#include "source/gpu/drivers.h"
#include "source/source.h"

int parse_gpu_frequency(const char *text, void *field, Error *error)
{
    uint64_t value;
    if (text_parse_number(text, 1, GPU_MAX_HISTORY_HZ, &value) < 0)
        return error_set(error, -EINVAL,
                         "'%.80s' is no rate for the history; give 1 to %d polls a second, or record for more", text,
                         GPU_MAX_HISTORY_HZ);
    *(uint32_t *)field = (uint32_t)value;
    return 0;
}

int parse_gpu_counters(const char *text, void *field, Error *error)
{
    int r = parse_events(text, field, error);
    if (r < 0)
        return r;
    return gpu_drivers_check_counters(field, error);
}
