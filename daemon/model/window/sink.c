#include "model/window/sink.h"

const char *loss_name(Loss loss)
{
    static const char *const names[LOSS_COUNT] = {
        [LOSS_RING_FULL] = "ring_full",
        [LOSS_NO_MEMORY] = "no_memory",
        [LOSS_NOT_STORED] = "not_stored",
        [LOSS_MAP_FULL] = "map_full",
        [LOSS_PAST_LIMIT] = "past_limit",
        [LOSS_UNSEEN] = "unseen",
        [LOSS_INVALID] = "invalid",
        [LOSS_DISCARDED] = "discarded",
        [LOSS_MISSING_PACKETS] = "missing_packets",
        [LOSS_DAMAGED_PACKETS] = "damaged_packets",
    };
    return names[loss];
}
