/* Asks NVIDIA's library, NVML, about its GPUs. A symbol's suffix chooses the layout of its structs. */
#include <dlfcn.h>

#include "base/io.h"
#include "jobs/nvml_contract.h"
#include "worker/work.h"

#define LIBRARY "libnvidia-ml.so.1"
#define MAX_SAMPLES 4096

enum {
    STATUS_NO_PERMISSION = 4,
    STATUS_NOT_FOUND = 6,
    STATUS_NO_DRIVER = 9,
    STATUS_LOST = 15,
    STATUS_MISMATCH = 18,
    STATUS_NO_FUNCTION = 13,
};

#define CLOCK_GRAPHICS 0
#define CLOCK_MEMORY 2
#define MEMORY_VERSION_2 0x02000028

/* A power cap, heat, or a brake; and not that it is idle, or that its clocks were set. */
#define THROTTLING_REASONS (0x4 | 0x8 | 0x20 | 0x40 | 0x80)

typedef struct PciInfo {
    char old_bus_id[16];
    uint32_t domain, bus, device, ids[2];
    char bus_id[32];
} PciInfo;

typedef struct ProcessInfo {
    uint32_t pid;
    uint64_t bytes;
    uint32_t instances[2];
} ProcessInfo;

typedef struct ProcessSample {
    uint32_t pid;
    uint64_t time_us;
    uint32_t shader, memory, encoder, decoder;
} ProcessSample;

typedef struct Device {
    void *handle;
    uint64_t sampled_us;
} Device;

static void *library;

/* Calls the function of that name with the arguments, which follow their types. */
#define CALL(name, types, ...)                                                                                         \
    ({                                                                                                                 \
        int(*function_) types = (int(*) types)dlsym(library, name);                                                    \
        function_ ? function_(__VA_ARGS__) : STATUS_NO_FUNCTION;                                                       \
    })

/* Returns the status. */
static int get(const Device *device, const char *name, void *result)
{
    return CALL(name, (void *, void *), device->handle, result);
}

static uint64_t get_kind(const Device *device, const char *name, int kind)
{
    uint32_t number;
    return CALL(name, (void *, int, uint32_t *), device->handle, kind, &number) == 0 ? number : NVML_ABSENT;
}

/* The first version counts the driver's own reservation as used, which nvidia-smi does not. */
static void read_memory(const Device *device, uint64_t *figures)
{
    uint64_t words[5] = {MEMORY_VERSION_2};
    bool is_new = get(device, "nvmlDeviceGetMemoryInfo_v2", words) == 0;
    if (is_new || get(device, "nvmlDeviceGetMemoryInfo", words) == 0) {
        figures[NVML_MEMORY_TOTAL] = words[is_new ? 1 : 0];
        figures[NVML_MEMORY_USED] = words[is_new ? 4 : 2];
    }
}

static void read_figures(const Device *device, NvmlAnswer *answer)
{
    uint64_t *figures = answer->figures, reasons;
    uint32_t numbers[2];
    memset(figures, 0xff, sizeof answer->figures);
    int status = get(device, "nvmlDeviceGetUtilizationRates", numbers);
    answer->is_lost = status == STATUS_LOST;
    if (status == 0) {
        figures[NVML_BUSY_PERCENT] = numbers[0];
        figures[NVML_MEMORY_BUSY_PERCENT] = numbers[1];
    }
    if (get(device, "nvmlDeviceGetPowerUsage", numbers) == 0)
        figures[NVML_MILLIWATTS] = numbers[0];
    if (get(device, "nvmlDeviceGetCurrentClocksEventReasons", &reasons) == 0 ||
        get(device, "nvmlDeviceGetCurrentClocksThrottleReasons", &reasons) == 0)
        figures[NVML_IS_THROTTLED] = !!(reasons & THROTTLING_REASONS);
    read_memory(device, figures);
    figures[NVML_CELSIUS] = get_kind(device, "nvmlDeviceGetTemperature", 0);
    figures[NVML_MEGAHERTZ] = get_kind(device, "nvmlDeviceGetClockInfo", CLOCK_GRAPHICS);
    figures[NVML_MEMORY_MEGAHERTZ] = get_kind(device, "nvmlDeviceGetClockInfo", CLOCK_MEMORY);
}

/* NULL past the limit. */
static NvmlProcess *process_for(NvmlAnswer *answer, uint32_t pid)
{
    for (size_t i = 0; i < answer->process_count; i++)
        if (answer->processes[i].pid == pid)
            return &answer->processes[i];
    if (answer->process_count == NVML_MAX_PROCESSES)
        return NULL;
    answer->processes[answer->process_count] = (NvmlProcess){.pid = pid, .bytes = NVML_ABSENT};
    return &answer->processes[answer->process_count++];
}

/* A process that computes and draws is in both lists, with the same memory. */
static void read_processes(const Device *device, const char *kind, NvmlAnswer *answer)
{
    static ProcessInfo found[MAX_SAMPLES];
    int status = STATUS_NO_FUNCTION;
    uint32_t count = 0;
    for (int version = 3; version >= 2 && status == STATUS_NO_FUNCTION; version--) {
        char name[64];
        snprintf(name, sizeof name, "nvmlDeviceGet%sRunningProcesses_v%d", kind, version);
        count = COUNT_OF(found);
        status = CALL(name, (void *, uint32_t *, ProcessInfo *), device->handle, &count, found);
    }
    for (size_t i = 0; status == 0 && i < MINIMUM(count, COUNT_OF(found)); i++) {
        NvmlProcess *process = process_for(answer, found[i].pid);
        if (process && found[i].bytes != NVML_ABSENT)
            process->bytes = found[i].bytes;
    }
}

static void read_shares(Device *device, NvmlAnswer *answer)
{
    static ProcessSample samples[MAX_SAMPLES];
    uint32_t count = COUNT_OF(samples);
    int status = CALL("nvmlDeviceGetProcessUtilization", (void *, ProcessSample *, uint32_t *, uint64_t),
                      device->handle, samples, &count, device->sampled_us);
    answer->has_shares = status == 0 || status == STATUS_NOT_FOUND;
    for (size_t i = 0; status == 0 && i < MINIMUM(count, COUNT_OF(samples)); i++) {
        const ProcessSample *sample = &samples[i];
        const uint32_t percents[NVML_ENGINE_COUNT] = {sample->shader, sample->encoder, sample->decoder};
        NvmlProcess *process = sample->pid ? process_for(answer, sample->pid) : NULL;
        device->sampled_us = MAXIMUM(device->sampled_us, sample->time_us);
        for (NvmlEngine engine = 0; process && engine < NVML_ENGINE_COUNT; engine++)
            process->percent_sums[engine] += MINIMUM(percents[engine], 100);
        if (process)
            process->samples++;
    }
}

static int start(uint32_t *ret_count, Error *error)
{
    if (!(library = dlopen(LIBRARY, RTLD_NOW)))
        return error_set(error, -ENOENT, "%s; install NVIDIA's library, or name its folder in LD_LIBRARY_PATH",
                         dlerror());
    int status = CALL("nvmlInit_v2", (void)) ?: CALL("nvmlDeviceGetCount_v2", (uint32_t *), ret_count);
    if (status == 0)
        return 0;
    return error_set(
        error, -EIO, "NVML fails with status %d; %s", status,
        status == STATUS_MISMATCH ? "the library and the driver differ, so reboot after the upgrade"
        : status == STATUS_NO_PERMISSION || status == STATUS_NO_DRIVER
            ? "load the driver, and let the user profd (or nobody) open /dev/nvidia*, which nvidia-smi creates"
            : "see whether nvidia-smi works");
}

static void greet(Device *devices, NvmlGreeting *greeting)
{
    uint32_t count = 0;
    if (start(&count, &greeting->failure) < 0)
        return;
    for (uint32_t index = 0; index < count && greeting->count < NVML_MAX_DEVICES; index++) {
        Device *device = &devices[greeting->count];
        if (CALL("nvmlDeviceGetHandleByIndex_v2", (uint32_t, void **), index, &device->handle) != 0)
            continue;
        __auto_type named = &greeting->devices[greeting->count++];
        PciInfo pci;
        CALL("nvmlDeviceGetName", (void *, char *, uint32_t), device->handle, named->name, sizeof named->name);
        if (get(device, "nvmlDeviceGetPciInfo_v3", &pci) == 0)
            snprintf(named->pci_address, sizeof named->pci_address, "%04x:%02x:%02x.0", pci.domain, pci.bus,
                     pci.device);
        else
            snprintf(named->pci_address, sizeof named->pci_address, "nvidia%u", index);
    }
}

int work_nvml(void)
{
    static Device devices[NVML_MAX_DEVICES];
    static NvmlGreeting greeting;
    static NvmlAnswer answer;
    greet(devices, &greeting);
    ssize_t sent = io_send(JOB_QUESTION_FD, &greeting, sizeof greeting, NULL);
    for (uint32_t index; sent > 0 && io_receive(JOB_QUESTION_FD, &index, sizeof index, NULL) == sizeof index &&
                         index < greeting.count;) {
        answer.process_count = 0;
        read_figures(&devices[index], &answer);
        read_processes(&devices[index], "Compute", &answer);
        read_processes(&devices[index], "Graphics", &answer);
        read_shares(&devices[index], &answer);
        sent = io_send(JOB_QUESTION_FD, &answer,
                       offsetof(NvmlAnswer, processes) + answer.process_count * sizeof(NvmlProcess), NULL);
    }
    return 0;
}
