#include "source/kernel/cpu_choice.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>

/* Below sysfs. The last has the isolated partitions of cpusets, from Linux 6.8 on. */
static const char *const isolation_files[] = {
    "devices/system/cpu/isolated",
    "devices/system/cpu/nohz_full",
    "fs/cgroup/cpuset.cpus.isolated",
};

static uint64_t bit_of(int cpu)
{
    return (uint64_t)1 << cpu % 64;
}

bool cpu_mask_has(const CpuMask *mask, int cpu)
{
    return cpu >= 0 && cpu < CPUS_MAX && mask->words[cpu / 64] & bit_of(cpu);
}

/* Moves past a CPU's number and the spaces around it. -1 if there is none. */
static int take_number(const char **at)
{
    const char *digits = *at + strspn(*at, " ");
    if (!isdigit((unsigned char)*digits))
        return -1;
    char *end;
    unsigned long number = strtoul(digits, &end, 10);
    *at = end + strspn(end, " ");
    return number < CPUS_MAX ? (int)number : -1;
}

/* Numbers and ranges are parted by commas or, as in systemd's settings, by spaces. */
static bool parse_list(const char *at, CpuMask *mask)
{
    do {
        int first = take_number(&at);
        int last = first;
        if (*at == '-') {
            at++;
            last = take_number(&at);
        }
        if (first < 0 || last < first)
            return false;
        for (int cpu = first; cpu <= last; cpu++)
            mask->words[cpu / 64] |= bit_of(cpu);
        if (*at == ',')
            at++;
    } while (*at);
    return true;
}

int cpu_choice_parse(const char *text, CpuChoice *ret, Error *error)
{
    memset(ret, 0, sizeof *ret);
    if (strcasecmp(text, "auto") == 0)
        ret->kind = CPUS_AUTO;
    else if (strcasecmp(text, "all") == 0)
        ret->kind = CPUS_ALL;
    else if (parse_list(text, &ret->listed))
        ret->kind = CPUS_LISTED;
    else
        return error_set(error, -EINVAL,
                         "'%.80s' is no choice of CPUs; give auto, all, or a list such as 0-3,8, of numbers below %d",
                         text, CPUS_MAX);
    return 0;
}

static void remove_isolated(const char *sysfs, CpuMask *mask)
{
    for (size_t i = 0; i < COUNT_OF(isolation_files); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", sysfs, isolation_files[i]);
        SCOPED(array_release) IntArray isolated = {0};
        cpus_read(path, &isolated);
        ARRAY_EACH(cpu, &isolated)
            mask->words[*cpu / 64] &= ~bit_of(*cpu);
    }
}

CpuMask cpu_choice_resolve(const CpuChoice *choice, const char *sysfs)
{
    if (choice->kind == CPUS_LISTED)
        return choice->listed;
    CpuMask mask;
    memset(&mask, 0xff, sizeof mask);
    if (choice->kind == CPUS_AUTO)
        remove_isolated(sysfs, &mask);
    return mask;
}

void cpu_mask_describe_missing(const CpuMask *mask, const IntArray *cpus, Buffer *out)
{
    const char *separator = "";
    for (size_t i = 0; i < cpus->count; i++) {
        int first = cpus->items[i];
        if (cpu_mask_has(mask, first))
            continue;
        int last = first;
        while (i + 1 < cpus->count && cpus->items[i + 1] == last + 1 && !cpu_mask_has(mask, last + 1))
            last = cpus->items[++i];
        buffer_printf(out, "%s%d", separator, first);
        if (last > first)
            buffer_printf(out, "-%d", last);
        separator = ",";
    }
}
