/* NVIDIA's GPUs. Their library is large and closed, so a confined worker runs it, and its answers are checked here. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "jobs/contract.h"
#include "jobs/nvml_contract.h"
#include "jobs/spawn.h"
#include "source/gpu/driver.h"

#define HELPER_ID "nvml"

/* Without the persistence daemon, starting takes seconds for each card. */
#define GREETING_TIMEOUT_MS 60000
#define ANSWER_TIMEOUT_MS 10000

#define FIRST_RETRY_NS (2 * NS_PER_S)
#define LONGEST_RETRY_NS (10 * NS_PER_MINUTE)

/* The library takes a sample of the processes only this often, and between two it calls them all idle. */
#define SAMPLE_PERIOD_NS NS_PER_S

typedef struct Helper {
    GpuDevice device;
    pid_t pid; /* or 0 */
    int fd;
    uint32_t run; /* counts its starts */
    uint64_t retry_ns, backoff_ns;
    NvmlAnswer answer;
} Helper;

typedef struct Card {
    GpuDevice device;
    Helper *helper;
    uint32_t run, index;
    uint64_t shares_since_ns;
} Card;

static const struct {
    GpuMetric metric;
    double scale, most;
} figures[NVML_FIGURE_COUNT] = {
    [NVML_BUSY_PERCENT] = {{COUNTER_GPU_BUSY, UNIT_SHARE, NULL, NULL}, 1e-2, 1},
    [NVML_MEMORY_BUSY_PERCENT] = {{COUNTER_GPU_MEMORY_BUSY, UNIT_SHARE, NULL, NULL}, 1e-2, 1},
    [NVML_MEMORY_USED] = {{COUNTER_GPU_MEMORY_USED, UNIT_BYTES, LABEL_REGION, "vram"}, 1, 1e15},
    [NVML_MEMORY_TOTAL] = {{COUNTER_GPU_MEMORY_TOTAL, UNIT_BYTES, LABEL_REGION, "vram"}, 1, 1e15},
    [NVML_MILLIWATTS] = {{COUNTER_GPU_POWER, UNIT_WATTS, NULL, NULL}, 1e-3, 5000},
    [NVML_CELSIUS] = {{COUNTER_GPU_TEMPERATURE, UNIT_CELSIUS, NULL, NULL}, 1, 250},
    [NVML_MEGAHERTZ] = {{COUNTER_GPU_FREQUENCY, UNIT_HERTZ, NULL, NULL}, 1e6, 1e11},
    [NVML_MEMORY_MEGAHERTZ] = {{COUNTER_GPU_MEMORY_FREQUENCY, UNIT_HERTZ, NULL, NULL}, 1e6, 1e11},
    [NVML_IS_THROTTLED] = {{COUNTER_GPU_THROTTLED, UNIT_SHARE, NULL, NULL}, 1, 1},
};

static void helper_release(GpuDevice *device)
{
    Helper *helper = CONTAINER_OF(device, Helper, device);
    if (!helper->pid)
        return;
    fd_close(&helper->fd);
    kill(helper->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(helper->pid, NULL, 0));
    helper->pid = 0;
}

static void give_up(Helper *helper)
{
    helper_release(&helper->device);
    helper->backoff_ns = MINIMUM(MAXIMUM(2 * helper->backoff_ns, FIRST_RETRY_NS), LONGEST_RETRY_NS);
    helper->retry_ns = clock_monotonic_ns() + helper->backoff_ns;
}

/* Returns the size, or 0 after giving up. */
static size_t receive(Helper *helper, void *into, size_t least, size_t most, int timeout_ms)
{
    bool is_ready = TEMP_FAILURE_RETRY(poll(&(struct pollfd){helper->fd, POLLIN, 0}, 1, timeout_ms)) > 0;
    ssize_t size = is_ready ? io_receive(helper->fd, into, most, NULL) : 0;
    if (size >= (ssize_t)least)
        return (size_t)size;
    error_format(&helper->device.problem, 0, "NVIDIA's library %s, and is started again; see whether nvidia-smi works",
                 is_ready ? "has crashed" : "does not answer");
    give_up(helper);
    return 0;
}

static int spawn(Helper *helper, const GpuContext *context)
{
    int pair[2];
    SCOPED(fd_close) int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    SCOPED(fd_close) int ours = pair[0], theirs = pair[1];
    /* Containers are given the library in a folder of its own. */
    const char *folders = getenv("LD_LIBRARY_PATH");
    Path variable = path_of("LD_LIBRARY_PATH=%s", folders ?: "");
    const char *arguments[] = {"profd-worker", job_limits[JOB_NVML].name, context->uid, context->gid, NULL};
    int r = spawn_helper(context->worker, arguments, (char *[]){folders ? variable.text : NULL, NULL},
                         (int[]){nothing, nothing, nothing, theirs}, &helper->pid);
    helper->pid = r < 0 ? 0 : helper->pid;
    helper->fd = r < 0 ? -1 : TAKE_FD(ours);
    return r;
}

static void put_processes(Card *card, GpuContext *context, const NvmlAnswer *answer)
{
    static const char *const engines[NVML_ENGINE_COUNT] = {"shader", "encoder", "decoder"};
    bool is_sampled = context->now_ns >= card->shares_since_ns + SAMPLE_PERIOD_NS;
    for (size_t i = 0; i < answer->process_count; i++)
        is_sampled |= answer->processes[i].samples;
    uint64_t since_ns = card->device.since_ns ? card->shares_since_ns : 0;
    if (is_sampled || !since_ns)
        card->shares_since_ns = context->now_ns;

    for (const NvmlProcess *process = answer->processes; process < answer->processes + answer->process_count;
         process++) {
        if (process->pid && process->bytes != NVML_ABSENT)
            gpu_put_of_process(context, &card->device, process->pid,
                               (GpuMetric){COUNTER_GPU_PROCESS_MEMORY, UNIT_BYTES, NULL, NULL}, card->device.since_ns,
                               (double)process->bytes);
        for (NvmlEngine engine = 0; process->pid && answer->has_shares && is_sampled && engine < NVML_ENGINE_COUNT;
             engine++)
            if (engine == NVML_SHADER || process->percent_sums[engine])
                gpu_put_of_process(context, &card->device, process->pid,
                                   (GpuMetric){COUNTER_GPU_PROCESS_BUSY, UNIT_SHARE, LABEL_ENGINE, engines[engine]},
                                   since_ns, process->percent_sums[engine] / 100.0 / (process->samples ?: 1));
    }
}

static GpuState card_read(GpuDevice *device, GpuContext *context)
{
    Card *card = CONTAINER_OF(device, Card, device);
    Helper *helper = card->helper;
    NvmlAnswer *answer = &helper->answer;
    const size_t fixed = offsetof(NvmlAnswer, processes);
    if (!helper->pid || card->run != helper->run)
        return GPU_UNSURE;
    io_send(helper->fd, &card->index, sizeof card->index, NULL);
    size_t size = receive(helper, answer, fixed, sizeof *answer, ANSWER_TIMEOUT_MS);
    context->now_ns = clock_monotonic_ns();
    if (!size)
        return GPU_UNSURE;
    device->problem.message[0] = '\0';
    if (answer->is_lost)
        error_format(&device->problem, 0,
                     "it has fallen off the bus or needs a reset; look for Xid in the kernel's log");
    helper->backoff_ns -= MINIMUM(helper->backoff_ns, (uint64_t)NS_PER_S);

    answer->process_count = (size - fixed) / sizeof(NvmlProcess);
    for (NvmlFigure figure = 0; figure < NVML_FIGURE_COUNT; figure++)
        if ((double)answer->figures[figure] * figures[figure].scale <= figures[figure].most)
            gpu_put_level(context, device, figures[figure].metric,
                          (double)answer->figures[figure] * figures[figure].scale);
    put_processes(card, context, answer);
    uint64_t busy = answer->figures[NVML_BUSY_PERCENT];
    if (busy == NVML_ABSENT)
        return GPU_UNSURE;
    return busy ? GPU_BUSY : GPU_IDLE;
}

static const GpuDriver card_driver = {GPU_SLOW_INTERVAL_NS, .read = card_read};

static void add_cards(Helper *helper, GpuContext *context, NvmlGreeting *greeting)
{
    for (uint32_t index = 0; index < MINIMUM(greeting->count, NVML_MAX_DEVICES); index++) {
        char *id = greeting->devices[index].pci_address, *name = greeting->devices[index].name;
        id[sizeof greeting->devices->pci_address - 1] = name[sizeof greeting->devices->name - 1] = '\0';
        id[strspn(id, "0123456789abcdefinv:.")] = '\0';
        GpuDevice *device = gpu_device_find(context, id);
        if (!device && *id != '.' &&
            (device = gpu_device_add(context, &card_driver, sizeof(Card), id, *name ? name : "NVIDIA")))
            gpu_device_place(device, path_of("%s/bus/pci/devices/%s", context->sysfs, id).text);
        if (!device || device->driver != &card_driver)
            continue;
        Card *card = CONTAINER_OF(device, Card, device);
        card->helper = helper;
        card->run = helper->run;
        card->index = index;
    }
}

/* Starting the library wakes every card. */
static bool all_are_asleep(const char *sysfs)
{
    SCOPED(strings_release) StringArray entries = {0};
    size_t cards = 0, asleep = 0;
    sysfs_list(path_of("%s/bus/pci/drivers/nvidia", sysfs).text, "", &entries);
    ARRAY_EACH(entry, &entries) {
        cards += !!strchr(path_base(*entry), ':');
        asleep += string_equal(sysfs_text(*entry, "power/runtime_status").text, "suspended");
    }
    return cards && asleep >= cards;
}

static GpuState helper_read(GpuDevice *device, GpuContext *context)
{
    Helper *helper = CONTAINER_OF(device, Helper, device);
    if (helper->pid || context->now_ns < helper->retry_ns || all_are_asleep(context->sysfs))
        return GPU_UNSURE;
    NvmlGreeting greeting;
    int r = spawn(helper, context);
    helper->run++;
    if (r < 0) {
        error_format(&device->problem, r, "cannot start %s: %m; install profd again", context->worker);
        give_up(helper);
    } else if (receive(helper, &greeting, sizeof greeting, sizeof greeting, GREETING_TIMEOUT_MS)) {
        greeting.failure.message[sizeof greeting.failure.message - 1] = '\0';
        device->problem = greeting.failure;
        add_cards(helper, context, &greeting);
        if (!greeting.count)
            give_up(helper);
    }
    return GPU_UNSURE;
}

static bool nvml_is_present(const char *sysfs)
{
    return access(path_of("%s/module/nvidia", sysfs).text, F_OK) == 0;
}

static void nvml_find(GpuContext *context)
{
    gpu_device_add(context, &gpu_nvml, sizeof(Helper), HELPER_ID, "");
}

const GpuDriver gpu_nvml = {GPU_SLOW_INTERVAL_NS, .is_present = nvml_is_present, .find = nvml_find, .read = helper_read,
                            .release = helper_release};
