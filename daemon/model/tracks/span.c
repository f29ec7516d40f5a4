#include "model/tracks/span.h"

bool track_has_own_label(const char *name)
{
    static const char *const names[] = {LABEL_SPAN_NAME,   LABEL_SPAN_KIND,        LABEL_SPAN_NODE, LABEL_SPAN_TOPIC,
                                        LABEL_SPAN_PERIOD, LABEL_SPAN_SYMBOL,      LABEL_SPAN_FILE, LABEL_SPAN_ADDRESS,
                                        LABEL_INSTANCE,    LABEL_PROCESS_INSTANCE, LABEL_HOST};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (string_equal(name, names[i]))
            return true;
    return false;
}
