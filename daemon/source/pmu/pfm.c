#include "source/pmu/pfm.h"

#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>

#include "base/text.h"

#define LIBRARY "libpfm.so.4"

/* Sources are loaded on reader threads, and the library is not made for several. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *library;

#define CALL(function, ...) ((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__)

static int load(Error *error)
{
    if (library)
        return 0;
    if (!(library = dlopen(LIBRARY, RTLD_NOW)))
        return error_set(error, -ENOENT, "only generic events have names without " LIBRARY "; install libpfm4");
    int status = CALL(pfm_initialize);
    return status == PFM_SUCCESS ? 0 : error_set(error, -EIO, "libpfm4 cannot start: %s", CALL(pfm_strerror, status));
}

static int encode(const char *name, struct perf_event_attr *ret, Error *error)
{
    struct perf_event_attr attributes = {0};
    pfm_perf_encode_arg_t encoding = {.attr = &attributes, .size = sizeof encoding};
    int r = load(error);
    if (r < 0)
        return r;
    int status = CALL(pfm_get_os_event_encoding, name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT_EXT, &encoding);
    if (status != PFM_SUCCESS)
        return error_set(error, -EINVAL, "%s; profctl list events shows the names", CALL(pfm_strerror, status));
    /* It sets these by itself, and many units refuse them. */
    attributes.exclude_guest = attributes.exclude_hv = 0;
    *ret = attributes;
    return 0;
}

int pfm_encode(const char *name, struct perf_event_attr *ret, Error *error)
{
    pthread_mutex_lock(&lock);
    int r = encode(name, ret, error);
    pthread_mutex_unlock(&lock);
    return r;
}

/* Always with its unit: several may have an event of one name, as the two kinds of core of a hybrid CPU do. */
static void add_row(Table *table, const pfm_pmu_info_t *unit, const char *event, const char *mask,
                    const char *description)
{
    SCOPED(buffer_release) Buffer name = {0};
    char clean[512];
    buffer_printf(&name, "%s::%s%s%s", unit->name, event, *mask ? ":" : "", mask);
    text_clean(description ?: "", clean, sizeof clean);
    table_text(table, buffer_text(&name));
    table_text(table, unit->type == PFM_PMU_TYPE_UNCORE ? "uncore" : "hardware");
    table_text(table, clean);
}

static void list_event(Table *table, const pfm_pmu_info_t *unit, int index)
{
    pfm_event_info_t event = {.size = sizeof event};
    size_t masks = 0;
    if (CALL(pfm_get_event_info, index, PFM_OS_PERF_EVENT_EXT, &event) != PFM_SUCCESS)
        return;
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof mask};
        if (CALL(pfm_get_event_attr_info, index, i, PFM_OS_PERF_EVENT_EXT, &mask) == PFM_SUCCESS &&
            mask.type == PFM_ATTR_UMASK) {
            add_row(table, unit, event.name, mask.name, mask.desc);
            masks++;
        }
    }
    if (!masks)
        add_row(table, unit, event.name, "", event.desc);
}

int pfm_list(Table *table, Error *error)
{
    pthread_mutex_lock(&lock);
    int r = load(error);
    for (pfm_pmu_t number = PFM_PMU_NONE; r == 0 && number < PFM_PMU_MAX; number++) {
        pfm_pmu_info_t unit = {.size = sizeof unit};
        if (CALL(pfm_get_pmu_info, number, &unit) != PFM_SUCCESS || !unit.is_present ||
            unit.type == PFM_PMU_TYPE_OS_GENERIC)
            continue;
        for (int index = unit.first_event; index >= 0; index = CALL(pfm_get_event_next, index))
            list_event(table, &unit, index);
    }
    pthread_mutex_unlock(&lock);
    return r;
}
