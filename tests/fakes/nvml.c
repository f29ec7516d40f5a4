/*
 * A stand-in for libnvidia-ml.so.1. In the plan:
 *   nvml N             GPUs; the second has half the first one's readings, and is not held back by its power cap
 *   nvml.init STATUS   what nvmlInit_v2 gives
 *   nvml.fail STATUS   what every question about a GPU gives
 *   nvml.power STATUS  what the one about power gives
 *   nvml.crash 1       a question about a GPU kills the process
 *   nvml.busy PERCENT  how busy the first GPU is, and that process keeps it; 80 and 60 without this
 *   nvml.pid PID       has memory on the first GPU, as a compute and as a graphics process, and uses it
 */
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#include "plan.h"

#define EXPORT(name, ...)                                                                                              \
    __attribute__((visibility("default"))) int name(__VA_ARGS__);                                                      \
    int name(__VA_ARGS__)

enum {
    SUCCESS,
    UNINITIALISED,
    BAD_ARGUMENT,
    NOT_FOUND = 6,
    TOO_SMALL
};
#define GIB (UINT64_C(1) << 30)

static const uint32_t divisors[] = {1, 2};
typedef const uint32_t *Device;
static bool is_initialised;

static int status(void)
{
    plan_refresh();
    if (plan_get(0, "nvml.crash"))
        __builtin_trap();
    return is_initialised ? (int)plan_get(SUCCESS, "nvml.fail") : UNINITIALISED;
}

static int give(void *out, size_t offset, size_t width, uint64_t value)
{
    int r = status();
    if (r == SUCCESS)
        poke(out, offset, width, value);
    return r;
}

EXPORT(nvmlInit_v2, void)
{
    plan_refresh();
    is_initialised = !plan_get(SUCCESS, "nvml.init");
    return (int)plan_get(SUCCESS, "nvml.init");
}

EXPORT(nvmlShutdown, void)
{
    is_initialised = false;
    return SUCCESS;
}

EXPORT(nvmlDeviceGetCount_v2, uint32_t *count)
{
    *count = (uint32_t)plan_get(1, "nvml");
    return is_initialised ? SUCCESS : UNINITIALISED;
}

EXPORT(nvmlDeviceGetHandleByIndex_v2, uint32_t index, Device *device)
{
    if (index >= plan_get(1, "nvml"))
        return BAD_ARGUMENT;
    *device = &divisors[index];
    return SUCCESS;
}

EXPORT(nvmlDeviceGetName, Device device, char *name, uint32_t size)
{
    return snprintf(name, size, "NVIDIA Stand-in %u", *device) < (int)size ? status() : TOO_SMALL;
}

EXPORT(nvmlDeviceGetPciInfo_v3, Device device, char *info)
{
    memset(info, 0, 68);
    snprintf(info, 16, "0000:%02X:00.0", 0xA0 + *device);
    snprintf(info + 36, 32, "00000000:%02X:00.0", 0xA0 + *device);
    return give(info, 20, 4, 0xA0 + *device);
}

EXPORT(nvmlDeviceGetUtilizationRates, Device device, void *rates)
{
    plan_refresh();
    return give(rates, 0, 4, (uint64_t)plan_get(80, "nvml.busy") / *device) ?: give(rates, 4, 4, 30 / *device);
}

EXPORT(nvmlDeviceGetMemoryInfo, Device device, void *memory)
{
    return give(memory, 0, 8, 24 * GIB / *device) ?: give(memory, 8, 8, 18 * GIB / *device) ?: give(memory, 16, 8, 6 * GIB / *device);
}

EXPORT(nvmlDeviceGetPowerUsage, Device device, uint32_t *milliwatts)
{
    return (int)plan_get(SUCCESS, "nvml.power") ?: give(milliwatts, 0, 4, 250000 / *device);
}

EXPORT(nvmlDeviceGetCurrentClocksThrottleReasons, Device device, uint64_t *reasons)
{
    return give(reasons, 0, 8, *device == 1 ? 0x4 : 0x1);
}

EXPORT(nvmlDeviceGetTemperature, Device device, int sensor, uint32_t *celsius)
{
    return sensor ? BAD_ARGUMENT : give(celsius, 0, 4, 66 / *device);
}

EXPORT(nvmlDeviceGetClockInfo, Device device, int kind, uint32_t *megahertz)
{
    static const uint32_t clocks[] = {1800, 1700, 9000, 1500};
    return kind < 0 || kind > 3 ? BAD_ARGUMENT : give(megahertz, 0, 4, clocks[kind] / *device);
}

static int list_processes(Device device, uint32_t *count, void *processes)
{
    uint32_t room = *count;
    int r = status();
    *count = *device == 1 && plan_get(0, "nvml.pid");
    if (r != SUCCESS || !*count || !room)
        return r ?: *count ? TOO_SMALL : SUCCESS;
    memset(processes, 0xFF, 24);
    poke(processes, 0, 4, (uint64_t)plan_get(0, "nvml.pid"));
    poke(processes, 8, 8, 5 * GIB);
    return SUCCESS;
}

EXPORT(nvmlDeviceGetComputeRunningProcesses_v3, Device device, uint32_t *count, void *processes)
{
    return list_processes(device, count, processes);
}

EXPORT(nvmlDeviceGetGraphicsRunningProcesses_v3, Device device, uint32_t *count, void *processes)
{
    return list_processes(device, count, processes);
}

EXPORT(nvmlDeviceGetProcessUtilization, Device device, void *samples, uint32_t *count, uint64_t since_us)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t now_us = (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
    uint32_t room = samples ? *count : 0;
    int r = status();
    *count = *device == 1 && plan_get(0, "nvml.pid") && since_us < now_us;
    if (r != SUCCESS || !*count || !room)
        return r ?: *count ? TOO_SMALL : NOT_FOUND;
    poke(samples, 0, 8, (uint64_t)plan_get(0, "nvml.pid"));
    poke(samples, 8, 8, now_us);
    for (size_t i = 0; i < 4; i++)
        poke(samples, 16 + 4 * i, 4, (uint64_t)plan_get(60, "nvml.busy") >> i);
    return SUCCESS;
}
