/* Mali GPUs under Arm's own driver, kbase. Sampling does not power one up: while it is off, it counts nothing. */
#include <ctype.h>
#include <fcntl.h>
#include <math.h>
#include <sys/ioctl.h>

#include "source/gpu/driver.h"
#include "source/gpu/mali_reader.h"

#define MAX_NODES 8
#define MAX_PROPERTY_BYTES (64 * KIB)
#define MONITOR_ONLY 2

#define FIRST_RETRY_NS NS_PER_S
#define RETRY_NS (10 * NS_PER_S)
#define FAULT_SHOWN_NS (10 * NS_PER_MINUTE)

typedef struct Version {
    uint16_t major, minor;
} Version;

typedef struct PropertyRequest {
    uint64_t buffer;
    uint32_t size, flags;
} PropertyRequest;

#define KBASE_JM_VERSION _IOWR(KBASE_IOCTL, 0x00, Version)
#define KBASE_SET_FLAGS _IOW(KBASE_IOCTL, 0x01, uint32_t)
#define KBASE_GET_PROPERTIES _IOW(KBASE_IOCTL, 0x03, PropertyRequest)
#define KBASE_CSF_VERSION _IOWR(KBASE_IOCTL, 0x34, Version)

typedef enum Scale {
    AS_IT_IS,
    BY_BUS_WIDTH,
    BY_CLOCK,
    BY_CLOCK_AND_CORES,
} Scale;

/* The formulas are Arm's. */
static const struct {
    GpuMetric metric;
    const char *counter;
    Scale scale;
} derived[] = {
    {{COUNTER_GPU_BUSY, UNIT_SHARE, NULL, NULL}, "GPU_ACTIVE", BY_CLOCK},
    {{COUNTER_GPU_BUSY_CYCLES, UNIT_RATE, NULL, NULL}, "GPU_ACTIVE", AS_IT_IS},
    {{COUNTER_GPU_ENGINE_BUSY, UNIT_SHARE, LABEL_ENGINE, "tiler"}, "TILER_ACTIVE", BY_CLOCK},
    {{COUNTER_GPU_ENGINE_BUSY, UNIT_SHARE, LABEL_ENGINE, "shader"}, "EXEC_CORE_ACTIVE", BY_CLOCK_AND_CORES},
    {{COUNTER_GPU_READ, UNIT_BYTE_RATE, NULL, NULL}, "L2_EXT_READ_BEATS", BY_BUS_WIDTH},
    {{COUNTER_GPU_WRITE, UNIT_BYTE_RATE, NULL, NULL}, "L2_EXT_WRITE_BEATS", BY_BUS_WIDTH},
    {{COUNTER_GPU_CACHE_REQUESTS, UNIT_RATE, LABEL_LEVEL, "l2"}, "L2_READ_LOOKUP", AS_IT_IS},
    {{COUNTER_GPU_CACHE_MISSES, UNIT_RATE, LABEL_LEVEL, "l2"}, "L2_EXT_READ", AS_IT_IS},
};

#define MAX_WANTED (GPU_MAX_COUNTERS + COUNT_OF(derived))

typedef struct Wanted {
    GpuMetric metric;
    Scale scale;
    ShortText name;
    GpuMemo memo;
} Wanted;

typedef struct Mali {
    GpuDevice device;
    int fd;
    MaliChip chip;
    const MaliInterface *interface;
    MaliReader reader;
    size_t count;
    MaliSum sums[MAX_WANTED];
    Wanted wanted[MAX_WANTED];
    Path clock_file;
    int64_t clock_hz;
    bool has_baseline;
    uint64_t retry_ns, fault_ns;
} Mali;

static Mali *mali_of(GpuDevice *device)
{
    return CONTAINER_OF(device, Mali, device);
}

static void mali_release(GpuDevice *device)
{
    Mali *mali = mali_of(device);
    mali_reader_close(&mali->reader);
    fd_close(&mali->fd);
    mali->has_baseline = false;
}

/* Told a version that it does not know, the driver answers with its own. */
static int shake_hands(Mali *mali, Error *error)
{
    Version version = {0};
    bool is_csf = ioctl(mali->fd, KBASE_JM_VERSION, &version) < 0 || (!version.major && !version.minor);
    version = is_csf ? (Version){0} : version;
    if (is_csf && ioctl(mali->fd, KBASE_CSF_VERSION, &version) < 0)
        return error_set(error, -errno, "its driver does not tell its version: %m; it may not be Arm's kbase");
    if (version.major != (is_csf ? 1 : 11))
        return error_set(error, -EPROTONOSUPPORT,
                         "its driver has version %u.%u, and profd knows %s; update one of them", version.major,
                         version.minor, is_csf ? "1.x" : "11.x");
    if (ioctl(mali->fd, KBASE_SET_FLAGS, &(uint32_t){MONITOR_ONLY}) < 0 && errno != EPERM && errno != EINVAL)
        return error_set(error, -errno, "its driver refuses a context: %m; see the kernel's log");
    /* Before these, kinstr_prfcnt is missing or faulty. */
    mali->interface = version.minor >= (is_csf ? 17 : 37) ? &mali_kinstr : &mali_vinstr;
    return 0;
}

static int ask_properties(Mali *mali)
{
    PropertyRequest request = {0};
    int size = ioctl(mali->fd, KBASE_GET_PROPERTIES, &request);
    if (size < 0)
        return -errno;
    if (size == 0 || size > (int)MAX_PROPERTY_BYTES)
        return -EBADMSG;
    AUTO(free) void *bytes = malloc((size_t)size);
    if (!bytes)
        return -ENOMEM;
    request = (PropertyRequest){(uintptr_t)bytes, (uint32_t)size, 0};
    if (ioctl(mali->fd, KBASE_GET_PROPERTIES, &request) < 0)
        return -errno;
    return mali_read_properties(bytes, (size_t)size, &mali->chip);
}

static int read_chip(Mali *mali, Error *error)
{
    int r = ask_properties(mali);
    return r < 0 ? error_set(error, r, "its properties cannot be read: %m; update its driver") : 0;
}

static void want(Mali *mali, const char *name, GpuMetric metric, Scale scale)
{
    if (mali->count == MAX_WANTED || !mali_find_counter(&mali->chip, name, &mali->sums[mali->count].counter))
        return;
    Wanted *wanted = &mali->wanted[mali->count++];
    *wanted = (Wanted){metric, .scale = scale};
    for (size_t i = 0; name[i] && i < sizeof wanted->name.text - 1; i++)
        wanted->name.text[i] = (char)toupper(name[i]);
    wanted->metric.value = metric.label && !metric.value ? wanted->name.text : metric.value;
}

static void choose_counters(Mali *mali, const StringArray *chosen, Error *lack)
{
    const GpuMetric raw = {COUNTER_GPU_RAW, UNIT_RATE, LABEL_EVENT, NULL};
    mali->count = 0;
    if (!mali->clock_file.text[0])
        error_format(lack, 0,
                     "it has no clock under devfreq, so gpu_busy is unknown; gpu_busy_cycles stands in for it");
    for (size_t i = 0; i < COUNT_OF(derived); i++)
        want(mali, derived[i].counter, derived[i].metric, derived[i].scale);
    ARRAY_EACH(name, chosen) {
        bool is_all = string_equal(*name, GPU_ALL_COUNTERS);
        for (size_t i = 0; is_all && mali_counter_name(i); i++)
            want(mali, mali_counter_name(i), raw, AS_IT_IS);
        if (!is_all && !mali_find_counter(&mali->chip, *name, &(MaliCounter){0}))
            error_format(lack, 0, "this chip has no counter %s; see profctl list gpu-counters", *name);
        want(mali, *name, raw, AS_IT_IS);
    }
    if (mali->chip.layout == MALI_UNKNOWN)
        error_format(lack, 0,
                     "the counters of the product %#06x have no names here; choose them by number, as in "
                     "--gpu-counter SHADER:26",
                     mali->chip.product);
}

static int connect_to(Mali *mali, const GpuContext *context)
{
    GpuDevice *device = &mali->device;
    Error *error = &device->problem;
    mali->retry_ns = clock_monotonic_ns() + RETRY_NS;
    mali->fd = open(path_of("/dev/%s", device->id).text, O_RDWR | O_CLOEXEC);
    if (mali->fd < 0)
        return error_set(error, -errno, "cannot open /dev/%s: %m; let profd read and write it", device->id);
    int r = shake_hands(mali, error);
    if (r < 0)
        return r;
    r = read_chip(mali, error);
    if (r < 0)
        return r;
    if (!device->gauges.all.count)
        gpu_device_name(device, *mali->chip.name.text ? mali->chip.name.text : "Mali");
    if ((r = mali->interface->open(&mali->reader, mali->fd, &mali->chip)) < 0)
        return error_set(
            error, r,
            "its counters cannot be opened through %s: %m; stop any other profiler, or use a driver that was "
            "built with counters",
            mali->interface->name);
    error->message[0] = '\0';
    choose_counters(mali, context->counters, error);
    return 0;
}

static double scale_of(const Mali *mali, Scale scale)
{
    double clock_hz = mali->clock_hz > 0 ? (double)mali->clock_hz : NAN;
    switch (scale) {
    case BY_BUS_WIDTH:
        return mali->chip.bus_bytes ? (double)mali->chip.bus_bytes : NAN;
    case BY_CLOCK:
        return 1 / clock_hz;
    case BY_CLOCK_AND_CORES:
        return 1 / clock_hz / __builtin_popcountll(mali->chip.core_mask);
    default:
        return 1;
    }
}

static GpuState mali_peek(GpuDevice *device, GpuContext *context)
{
    Mali *mali = mali_of(device);
    if (!gauge_read_number(mali->clock_file.text, &mali->clock_hz))
        mali->clock_hz = 0;
    if (mali->fault_ns && mali->fd >= 0 && !device->problem.message[0])
        error_format(&device->problem, 0,
                     "its counters failed, as in a GPU reset, and have started anew; the kernel's log names the fault");
    if (mali->fault_ns && context->now_ns > mali->fault_ns + FAULT_SHOWN_NS) {
        mali->fault_ns = mali->retry_ns = 0;
        mali_release(device);
    }
    return GPU_UNSURE;
}

static GpuState mali_read(GpuDevice *device, GpuContext *context)
{
    Mali *mali = mali_of(device);
    if (mali->fd < 0 && context->now_ns >= mali->retry_ns && connect_to(mali, context) < 0)
        mali_release(device);
    if (mali->fd < 0 || !mali->count)
        return GPU_UNSURE;

    /* The driver counts up to the request, and takes a while to answer. */
    context->now_ns = clock_monotonic_ns();
    int r = mali->interface->sample(&mali->reader, &mali->chip, mali->sums, mali->count);
    if (r < 0) {
        error_format(&device->problem, r, "its counters cannot be read: %m; look for a GPU reset in the kernel's log");
        mali->fault_ns = context->now_ns;
        mali->retry_ns = context->now_ns + FIRST_RETRY_NS;
        mali_release(device);
    }
    if (r < 0 || !EXCHANGE(mali->has_baseline, true))
        return GPU_UNSURE;
    double per_second = 1 / gpu_seconds(context, device);
    for (size_t i = 0; i < mali->count; i++) {
        Wanted *wanted = &mali->wanted[i];
        double value = (double)mali->sums[i].value * per_second * scale_of(mali, wanted->scale);
        /* The clock may have been faster earlier in the interval. */
        if (mali->sums[i].is_known)
            gpu_put(context, device, wanted->metric, &wanted->memo, wanted->scale >= BY_CLOCK && value > 1 ? 1 : value);
    }
    return GPU_UNSURE;
}

static bool has_node(int number)
{
    return access(path_of("/dev/mali%d", number).text, F_OK) == 0;
}

static bool mali_is_present(UNUSED const char *sysfs)
{
    return has_node(0);
}

static void mali_find(GpuContext *context)
{
    for (int number = 0; number < MAX_NODES && has_node(number); number++) {
        Mali *mali = gpu_device_add(context, &gpu_mali, sizeof *mali, path_of("mali%d", number).text, "Mali");
        if (!mali)
            continue;
        mali->reader.fd = -1;
        mali->clock_file = gpu_devfreq_file(path_of("%s/class/misc/mali%d/device", context->sysfs, number).text);
        if (connect_to(mali, context) < 0)
            mali_release(&mali->device);
        gpu_device_add_clock(&mali->device, mali->clock_file);
    }
}

const GpuDriver gpu_mali = {
    .is_present = mali_is_present,
    .find = mali_find,
    .peek = mali_peek,
    .read = mali_read,
    .release = mali_release,
    .list_counters = mali_list_counters,
    .has_counter = mali_has_counter,
};
