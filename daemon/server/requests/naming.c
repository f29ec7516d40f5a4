#include "server/requests/naming.h"

#include "model/tracks/span.h"
#include <stdio.h>
#include <time.h>

#define MAX_LABELS 32
#define MAX_LABEL_BYTES 200
#define MAX_ATTEMPTS 100

void naming_release(Naming *naming)
{
    buffer_release(&naming->labels);
}

static int read_labels(Profd__Label *const *given, size_t count, SourceSet sources, Buffer *labels, Error *error)
{
    if (count > MAX_LABELS)
        return error_set(error, -EINVAL, "a recording takes at most %d labels", MAX_LABELS);
    for (size_t i = 0; i < count; i++) {
        const char *name = given[i]->name, *value = given[i]->value;
        if (!*name || name[label_name_length(name)] || string_after(name, "__") || strlen(name) > MAX_LABEL_BYTES)
            return error_set(error, -EINVAL,
                             "'%.80s' is no label name; use letters, digits and _, starting with a letter", name);
        if (label_is_built_in(name) ||
            (sources != SOURCE_BIT(SOURCE_CPU) && (label_is_of_wakeups(name) || counter_has_own_label(name))) ||
            (sources & (SOURCE_BIT(SOURCE_PROCESSES) | SOURCE_BIT(SOURCE_MEMORY)) && label_is_of_processes(name)) ||
            (sources & sources_with(SOURCE_USES_UPROBES) && track_has_own_label(name)) ||
            *labels_get(labels_in(labels), name))
            return error_set(error, -EINVAL, "the label '%s' is already set; choose another name", name);
        if (!*value || strlen(value) > MAX_LABEL_BYTES)
            return error_set(error, -EINVAL, "the label '%s' needs a value of 1 to %d bytes", name, MAX_LABEL_BYTES);
        labels_add(labels, name, value);
    }
    return labels->failed ? error_memory(error) : 0;
}

int naming_read(const char *name, Profd__Label *const *labels, size_t label_count, SourceSet sources, Naming *naming,
                Error *error)
{
    time_t now = time(NULL);
    struct tm fields;
    naming->is_given = *name;
    if (*name && recording_check_name(name, error) < 0)
        return -EINVAL;
    if (*name)
        snprintf(naming->name, sizeof naming->name, "%s", name);
    else
        strftime(naming->name, sizeof naming->name, "%Y%m%d-%H%M%S", gmtime_r(&now, &fields));
    return read_labels(labels, label_count, sources, &naming->labels, error);
}

bool naming_next(const Naming *naming, int attempt, int result, char name[RECORDING_NAME_MAX + 1])
{
    if (attempt && (result != -EEXIST || naming->is_given || attempt == MAX_ATTEMPTS))
        return false;
    snprintf(name, RECORDING_NAME_MAX + 1, attempt ? "%.64s-%d" : "%s", naming->name, attempt + 1);
    return true;
}
