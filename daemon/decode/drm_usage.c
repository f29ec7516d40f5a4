#include "decode/drm_usage.h"

#include <stdio.h>

#include "base/clock.h"

#define BLANKS " \t\r"

typedef struct Key {
    const char *prefix;
    bool is_of_engine;
    size_t offset;
} Key;

/* A longer prefix comes before one that it starts with. amdgpu gives its resident memory under both names. */
static const Key keys[] = {
    {"drm-engine-capacity-", true, offsetof(DrmEngine, capacity)},
    {"drm-engine-", true, offsetof(DrmEngine, busy_ns)},
    {"drm-cycles-", true, offsetof(DrmEngine, cycles)},
    {"drm-total-cycles-", true, offsetof(DrmEngine, total_cycles)},
    {"drm-maxfreq-", true, offsetof(DrmEngine, top_hz)},
    {"drm-total-", false, offsetof(DrmRegion, total_bytes)},
    {"drm-resident-", false, offsetof(DrmRegion, resident_bytes)},
    {"drm-memory-", false, offsetof(DrmRegion, resident_bytes)},
};

static bool parse_amount(const char *text, uint64_t *ret)
{
    static const struct {
        const char *name;
        uint64_t factor;
    } units[] = {{"", 1},          {"ns", 1},    {"Hz", 1},    {"KHz", 1000}, {"kHz", 1000},
                 {"MHz", 1000000}, {"KiB", KIB}, {"MiB", MIB}, {"GiB", GIB}};
    char *unit;
    uint64_t number = strtoull(text, &unit, 10);
    for (size_t i = 0; *text >= '0' && *text <= '9' && i < COUNT_OF(units); i++)
        if (string_equal(unit + strspn(unit, BLANKS), units[i].name))
            return !__builtin_mul_overflow(number, units[i].factor, ret) && *ret != DRM_ABSENT;
    return false;
}

static void *engine_named(DrmUsage *usage, const char *name)
{
    DrmEngine *engine = usage->engines;
    while (engine < usage->engines + usage->engine_count && !string_equal(engine->name, name))
        engine++;
    if (engine < usage->engines + usage->engine_count)
        return engine;
    if (usage->engine_count == DRM_MAX_ENGINES || strlen(name) >= sizeof engine->name)
        return NULL;
    *engine = (DrmEngine){"", DRM_ABSENT, DRM_ABSENT, DRM_ABSENT, 0, 1};
    usage->engine_count++;
    return memcpy(engine->name, name, strlen(name));
}

static void *region_named(DrmUsage *usage, const char *name)
{
    for (size_t i = 0; i < usage->region_count; i++)
        if (string_equal(usage->regions[i].name, name))
            return &usage->regions[i];
    if (usage->region_count == DRM_MAX_REGIONS || strlen(name) >= sizeof usage->regions->name)
        return NULL;
    DrmRegion *region = &usage->regions[usage->region_count++];
    *region = (DrmRegion){"", DRM_ABSENT, DRM_ABSENT};
    return memcpy(region->name, name, strlen(name));
}

static void parse_line(const char *key, const char *value, DrmUsage *usage)
{
    uint64_t amount;
    if (string_equal(key, "drm-driver"))
        text_clean(value, usage->driver.text, sizeof usage->driver.text);
    else if (string_equal(key, "drm-pdev"))
        text_clean(value, usage->pci_address.text, sizeof usage->pci_address.text);
    if (!parse_amount(value, &amount))
        return;
    if (string_equal(key, "drm-client-id"))
        usage->client = amount;
    for (const Key *known = keys; known < keys + COUNT_OF(keys); known++) {
        const char *name = string_after(key, known->prefix);
        char *item = NULL;
        if (name && *name)
            item = known->is_of_engine ? engine_named(usage, name) : region_named(usage, name);
        if (item)
            memcpy(item + known->offset, &amount, sizeof amount);
        if (name)
            return;
    }
}

bool drm_usage_parse(char *text, DrmUsage *ret)
{
    *ret = (DrmUsage){.client = DRM_ABSENT};
    for (char *value; (value = strsep(&text, "\n"));) {
        const char *key = strsep(&value, ":");
        if (!value)
            continue;
        value += strspn(value, BLANKS);
        for (size_t length = strlen(value); length && strchr(BLANKS, value[length - 1]);)
            value[--length] = '\0';
        parse_line(key, value, ret);
    }
    return ret->driver.text[0] && ret->client != DRM_ABSENT;
}

static double gain(uint64_t before, uint64_t *now)
{
    *now = before == DRM_ABSENT ? *now : MAXIMUM(*now, before);
    return (double)(*now - (before == DRM_ABSENT ? 0 : before));
}

/* amdgpu lists an engine only once it has been used. */
double drm_engine_share(const DrmEngine *before, DrmEngine *now, uint64_t passed_ns)
{
    const DrmEngine unused = {"", DRM_ABSENT, DRM_ABSENT, DRM_ABSENT, 0, 1};
    before = before ?: &unused;
    double used = 0, available = 0;
    if (now->busy_ns != DRM_ABSENT) {
        used = gain(before->busy_ns, &now->busy_ns);
        available = (double)passed_ns * (double)now->capacity;
    } else if (now->cycles != DRM_ABSENT) {
        used = gain(before->cycles, &now->cycles);
        if (now->total_cycles == DRM_ABSENT)
            available = (double)passed_ns / NS_PER_S * (double)now->top_hz * (double)now->capacity;
        else if (before->total_cycles != DRM_ABSENT)
            available = gain(before->total_cycles, &now->total_cycles) * (double)now->capacity;
    }
    return available > 0 ? used / available : -1;
}
