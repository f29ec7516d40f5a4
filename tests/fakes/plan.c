#include "plan.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static struct {
    char name[48];
    int64_t value;
} entries[256];
static size_t entry_count;
static bool is_frozen, is_idle;
static int64_t worked_ns, worked_until_ns;

const char *plan_path(const char *name)
{
    static char path[PATH_MAX];
    Dl_info self;
    if (!dladdr(path, &self))
        abort();
    snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname, name);
    return path;
}

void plan_refresh(void)
{
    FILE *file = is_frozen ? NULL : fopen(plan_path("plan"), "re");
    if (!file)
        return;
    char value[32];
    entry_count = 0;
    while (entry_count < COUNT(entries) && fscanf(file, "%47s %31s", entries[entry_count].name, value) == 2)
        entries[entry_count++].value = (int64_t)strtoull(value, NULL, 0);
    fclose(file);
    plan_worked_ns();
    is_idle = plan_get(0, "idle");
    is_frozen = plan_get(0, "frozen");
}

int64_t plan_get(int64_t otherwise, const char *name, ...)
{
    char wanted[sizeof entries->name];
    va_list arguments;
    va_start(arguments, name);
    vsnprintf(wanted, sizeof wanted, name, arguments);
    va_end(arguments);
    for (size_t i = 0; i < entry_count; i++)
        if (strcmp(entries[i].name, wanted) == 0)
            return entries[i].value;
    return otherwise;
}

void plan_log(const char *line, ...)
{
    FILE *file = is_frozen ? NULL : fopen(plan_path("log"), "ae");
    if (!file)
        return;
    va_list arguments;
    va_start(arguments, line);
    vfprintf(file, line, arguments);
    va_end(arguments);
    fputc('\n', file);
    fclose(file);
}

int64_t plan_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int64_t plan_worked_ns(void)
{
    int64_t now_ns = plan_now_ns();
    if (worked_until_ns && !is_idle)
        worked_ns += now_ns - worked_until_ns;
    worked_until_ns = now_ns;
    return worked_ns;
}
