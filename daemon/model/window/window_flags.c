#include "model/window/window_flags.h"

#include <stdio.h>

static const struct {
    WindowFlags flag;
    const char *name;
} names[] = {
    {WINDOW_QUIET, "quiet"},     {WINDOW_SOME_CPUS, "some_cpus"}, {WINDOW_PAUSED, NAME_OF_PAUSED},
    {WINDOW_UNTIMED, "untimed"}, {WINDOW_CONTINUED, "continued"}, {WINDOW_SAMPLED_SWITCHES, "sampled_switches"},
};

SourceList window_flags_format(SourceSet sources, WindowFlags flags)
{
    SourceList list = sources_format(sources);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        size_t length = strlen(list.text);
        if (flags & names[i].flag)
            snprintf(list.text + length, sizeof list.text - length, "%s%s", length ? "," : "", names[i].name);
    }
    return list;
}

WindowFlags window_flags_read(const char *list)
{
    WindowFlags flags = 0;
    while (*list) {
        size_t length = strcspn(list, ",");
        for (size_t i = 0; i < COUNT_OF(names); i++)
            if (strlen(names[i].name) == length && memcmp(names[i].name, list, length) == 0)
                flags |= names[i].flag;
        list += length + strspn(list + length, ",");
    }
    return flags;
}
