#include "source/gpu/traced.h"

#include "model/gpu_counters.h"
#include "process/user_names.h"
#include <bpf/bpf.h>
#include <stdio.h>

#include "bpf/gpu.h"

/* A driver tells of a user's time about once a second, so a shorter reading would see it in lumps. */
#define INTERVAL_NS NS_PER_S

#define MAX_ENTRIES 4096

typedef struct Traced {
    GpuDevice device;
    int work_fd, memory_fd;
    Interner users;
    ARRAY(uint64_t) told_ns;
} Traced;

static void traced_release(GpuDevice *device)
{
    Traced *traced = CONTAINER_OF(device, Traced, device);
    fd_close(&traced->work_fd);
    fd_close(&traced->memory_fd);
    interner_release(&traced->users);
    array_release(&traced->told_ns);
}

static void put_work(Traced *traced, GpuContext *context, const GpuDevice *gpu, GpuOwner owner, uint64_t active_ns)
{
    uint32_t id;
    if (interner_add(&traced->users, &owner, sizeof owner, &id) < 0 || ARRAY_EXTEND(&traced->told_ns, id + 1) < 0)
        return;
    uint64_t gained_ns = active_ns - EXCHANGE(traced->told_ns.items[id], active_ns);
    ShortText user;
    user_names_find(owner.id, user.text, sizeof user.text);
    gpu_put(context, gpu, (GpuMetric){"gpu_user_busy", UNIT_SHARE, "user", user.text}, NULL,
            (double)gained_ns / NS_PER_S / gpu_seconds(context, gpu));
}

static void put_memory(UNUSED Traced *traced, GpuContext *context, const GpuDevice *gpu, GpuOwner owner, uint64_t bytes)
{
    GpuMetric metric = {owner.id ? COUNTER_GPU_PROCESS_MEMORY : COUNTER_GPU_MEMORY_USED, UNIT_BYTES, NULL, NULL};
    gpu_put_of_process(context, gpu, owner.id, metric, gpu->since_ns, (double)bytes);
}

/* The drivers that have these events number their GPUs in their own ways, and nearly always have one. */
static const GpuDevice *only_vendor_gpu(const GpuContext *context)
{
    const GpuDevice *found = NULL;
    size_t count = 0;
    ARRAY_EACH(device, &context->devices)
        if ((*device)->driver == &gpu_kgsl || (*device)->driver == &gpu_mali) {
            found = *device;
            count++;
        }
    return count == 1 ? found : NULL;
}

static void read_map(Traced *traced, GpuContext *context, int fd,
                     void (*put)(Traced *, GpuContext *, const GpuDevice *, GpuOwner, uint64_t))
{
    const GpuDevice *only = only_vendor_gpu(context);
    SCOPED(interner_release) Interner seen = INTERNER_OF(GpuOwner);
    GpuOwner owner;
    uint64_t amount;
    uint32_t id;
    /* A walk starts over if its last key is deleted. */
    for (size_t i = 0; i < MAX_ENTRIES && bpf_map_get_next_key(fd, i ? &owner : NULL, &owner) == 0; i++) {
        if (interner_add(&seen, &owner, sizeof owner, &id) <= 0 || bpf_map_lookup_elem(fd, &owner, &amount) < 0)
            continue;
        GpuDevice gpu = {.since_ns = traced->device.since_ns};
        snprintf(gpu.id, sizeof gpu.id, "gpu%u", owner.gpu);
        if (only && !owner.gpu)
            memcpy(gpu.id, only->id, sizeof gpu.id);
        gpu_device_name(&gpu, only && !owner.gpu ? only->product : "");
        put(traced, context, &gpu, owner, amount);
        buffer_release(&gpu.labels);
    }
}

static GpuState traced_read(GpuDevice *device, GpuContext *context)
{
    Traced *traced = CONTAINER_OF(device, Traced, device);
    read_map(traced, context, traced->work_fd, put_work);
    read_map(traced, context, traced->memory_fd, put_memory);
    return GPU_UNSURE;
}

static const GpuDriver gpu_traced = {INTERVAL_NS, .read = traced_read, .release = traced_release};

void gpu_traced_add(GpuContext *context, int work_fd, int memory_fd)
{
    Traced *traced = gpu_device_add(context, &gpu_traced, sizeof *traced, "tracepoints", "");
    if (!traced) {
        fd_close(&work_fd);
        return fd_close(&memory_fd);
    }
    traced->work_fd = work_fd;
    traced->memory_fd = memory_fd;
    traced->users = INTERNER_OF(GpuOwner);
}
