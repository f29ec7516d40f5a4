#include "model/sink.h"

const ProfileType profile_type_cpu = {"cpu", "ns"};

const char *loss_name(Loss loss)
{
    static const char *const names[LOSS_COUNT] = {
        [LOSS_RING_FULL] = "ring_full",
        [LOSS_NO_MEMORY] = "no_memory",
        [LOSS_NOT_STORED] = "not_stored",
    };
    return names[loss];
}
