#include "source/pmu/event_names.h"

#include "source/kernel/perf_event.h"
#include "source/pmu/pfm.h"

#define MAX_NAME_BYTES 200

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define CACHE(cache, result) PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_RESULT_##result << 16

/* By perf's names. libpfm4 has more spellings of them. */
static const struct {
    const char *name;
    uint32_t type;
    uint64_t config;
    const char *description;
} generic[] = {
    {"cycles", HARDWARE(CPU_CYCLES), "Cycles in which a core was running"},
    {"instructions", HARDWARE(INSTRUCTIONS), "Retired instructions"},
    {"cache-references", HARDWARE(CACHE_REFERENCES), "Accesses of a cache, mostly the last level"},
    {"cache-misses", HARDWARE(CACHE_MISSES), "Those that missed"},
    {"branches", HARDWARE(BRANCH_INSTRUCTIONS), "Retired branches"},
    {"branch-misses", HARDWARE(BRANCH_MISSES), "Those that were mispredicted"},
    {"ref-cycles", HARDWARE(REF_CPU_CYCLES), "Cycles of a clock whose speed does not change"},
    {"stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND), "Cycles spent waiting for instructions"},
    {"stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND), "Cycles spent waiting for data or units"},
    {"L1-dcache-loads", CACHE(L1D, ACCESS), "Loads from the first data cache"},
    {"L1-dcache-load-misses", CACHE(L1D, MISS), "Those that missed"},
    {"L1-icache-load-misses", CACHE(L1I, MISS), "Misses of the instruction cache"},
    {"LLC-loads", CACHE(LL, ACCESS), "Loads from the last cache"},
    {"LLC-load-misses", CACHE(LL, MISS), "Those that missed"},
    {"dTLB-load-misses", CACHE(DTLB, MISS), "Loads that missed the TLB"},
    {"iTLB-load-misses", CACHE(ITLB, MISS), "Fetches that missed the TLB"},
    {"page-faults", SOFTWARE(PAGE_FAULTS), "Page faults"},
    {"minor-faults", SOFTWARE(PAGE_FAULTS_MIN), "Those that needed no disk"},
    {"major-faults", SOFTWARE(PAGE_FAULTS_MAJ), "Those that did"},
    {"context-switches", SOFTWARE(CONTEXT_SWITCHES), "Times that a thread left its CPU"},
    {"cpu-migrations", SOFTWARE(CPU_MIGRATIONS), "Times that a thread came to another CPU"},
    {"alignment-faults", SOFTWARE(ALIGNMENT_FAULTS), "Unaligned accesses that the kernel made up for"},
    {"emulation-faults", SOFTWARE(EMULATION_FAULTS), "Instructions that the kernel emulated"},
    {"cpu-clock", SOFTWARE(CPU_CLOCK), "CPU time, as the source cpu has it"},
};

/* Each of "u", "k", "p" to "ppp", "period=N" and "precise=N", with colons between them. False for any other. */
static bool apply_modifiers(const char *text, struct perf_event_attr *attributes)
{
    Path copy = path_of("%s", text);
    char *rest = copy.text;
    bool in_user = false, in_kernel = false;
    uint64_t number = 0;
    for (const char *word, *value; (word = strsep(&rest, ":"));)
        if ((value = string_after(word, "period=")) && text_parse_number(value, 1, INT64_MAX, &number) == 0)
            attributes->sample_period = number;
        else if ((value = string_after(word, "precise=")) && text_parse_number(value, 0, 3, &number) == 0)
            attributes->precise_ip = number;
        else if (word[strspn(word, "ukp")])
            return false;
        else
            for (; *word; word++) {
                in_user |= *word == 'u';
                in_kernel |= *word == 'k';
                attributes->precise_ip += *word == 'p' && attributes->precise_ip < 3;
            }
    attributes->exclude_kernel = in_user && !in_kernel;
    attributes->exclude_user = in_kernel && !in_user;
    return true;
}

static bool find_generic(const char *name, struct perf_event_attr *ret)
{
    size_t length = strcspn(name, ":");
    bool is_raw =
        *name == 'r' && length > 1 && length <= 17 && strspn(name + 1, "0123456789abcdefABCDEF") == length - 1;
    *ret = (struct perf_event_attr){.type = PERF_TYPE_RAW, .config = is_raw ? strtoull(name + 1, NULL, 16) : 0};
    for (size_t i = 0; !is_raw && i < COUNT_OF(generic); i++)
        if (strlen(generic[i].name) == length && strncasecmp(name, generic[i].name, length) == 0) {
            *ret = (struct perf_event_attr){.type = generic[i].type, .config = generic[i].config};
            return apply_modifiers(name + length, ret);
        }
    return is_raw && apply_modifiers(name + length, ret);
}

static int resolve(const char *sysfs, const char *name, PmuTargets *targets, Error *error)
{
    struct perf_event_attr attributes;
    const char *modifiers;
    size_t first = targets->count;
    if (!*name || strlen(name) > MAX_NAME_BYTES)
        return error_set(error, -EINVAL, "a name has 1 to %d bytes", MAX_NAME_BYTES);
    if (!strchr(name, '/')) {
        int r = find_generic(name, &attributes) ? 0 : pfm_encode(name, &attributes, error);
        if (r == 0 && attributes.type == PERF_TYPE_TRACEPOINT)
            return error_set(error, -EINVAL, "that is a tracepoint; profctl list events shows what can be sampled");
        if (r < 0)
            return r;
        return pmu_targets_add(sysfs, &attributes, targets) < 0 ? error_memory(error) : 0;
    }
    int r = pmu_targets_parse(sysfs, name, targets, &modifiers, error);
    for (size_t i = first; r == 0 && i < targets->count; i++)
        if (!apply_modifiers(modifiers, &targets->items[i].attributes))
            return error_set(error, -EINVAL, "'%s' is no modifier; there are u, k and p", modifiers);
    return r;
}

int event_name_resolve(const char *sysfs, const char *name, PmuTargets *targets, Error *error)
{
    int r = resolve(sysfs, name, targets, error);
    return r < 0 ? error_set(error, r, "the event '%.200s': %s", name, error->message) : 0;
}

int event_explain(const char *sysfs, const char *name, int code, Error *error)
{
    if (code != -ENOENT && code != -EOPNOTSUPP && code != -EINVAL && code != -ENODEV)
        return perf_event_explain(error, code, name);
    if (!pmu_has_cores(sysfs))
        return error_set(error, -ENODEV,
                         "%s needs a PMU, and this machine shows none; in a virtual machine have it passed through, or "
                         "use a software event such as page-faults",
                         name);
    return error_set(error, -ENODEV,
                     "this CPU cannot count %s in that way (%s); try it without modifiers, or see profctl list events",
                     name, strerror(-code));
}

int event_names_list(const char *sysfs, Table *table, Error *error)
{
    static const Column columns[] = {
        {"event", .kind = COLUMN_TEXT}, {"kind", .kind = COLUMN_TEXT}, {"description", .kind = COLUMN_TEXT}};
    table_add_columns(table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < COUNT_OF(generic); i++) {
        table_text(table, generic[i].name);
        table_text(table, generic[i].type == PERF_TYPE_SOFTWARE ? "software" : "hardware");
        table_text(table, generic[i].description);
    }
    pmu_list_named(sysfs, table);
    return pfm_list(table, error);
}
