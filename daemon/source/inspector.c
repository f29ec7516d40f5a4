#include "source/inspector.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/queue.h>

#include "base/hash.h"
#include "base/io.h"
#include "decode/event_check.h"
#include "decode/proc_maps.h"
#include "process/inquiry_kinds.h"

/* Reading kallsyms takes about 100 ms. Until it may be read again, changed modules and BPF programs go unnamed. */
#define LOADED_CHECK_INTERVAL_NS NS_PER_S
#define LOADED_READ_INTERVAL_NS (30 * NS_PER_S)
#define LOADED_READS_AHEAD 3 /* of that pace, since modules come several at a time */

/* An inquiry on its way: first to an inquirer, and then, if it has a job, to a worker. */
typedef struct InspectorQuestion {
    TAILQ_ENTRY(InspectorQuestion) link;
    Inspector *inspector;
    Inquiry *inquiry;
    InquiryCall *call;
    Job *job;
    Buffer answer;
    int handle_fd;
} InspectorQuestion;

struct Inspector {
    Host host;
    InspectorOptions options;
    TAILQ_HEAD(, InspectorQuestion) questions;
    uint64_t spent_ns;
    uint64_t boot_hash, loaded_hash, loaded_checked_ns, loaded_due_ns;
};

static void question_free(InspectorQuestion *question)
{
    TAILQ_REMOVE(&question->inspector->questions, question, link);
    inquiry_cancel(question->call);
    job_cancel(question->job);
    pool_close_fd(question->inspector->options.readers, &question->handle_fd);
    buffer_release(&question->answer);
    free(question->inquiry);
    free(question);
}

/* Whoever asked is told even so, since samples wait for the answer. */
static void give_up(InspectorQuestion *question)
{
    buffer_release(&question->answer);
    pool_close_fd(question->inspector->options.readers, &question->handle_fd);
    inquiry_kinds[question->inquiry->kind]->give_up(question->inquiry, &question->answer);
}

static void question_finish(InspectorQuestion *question)
{
    Inspector *inspector = question->inspector;
    if (!question->answer.failed) {
        uint64_t began_ns = clock_thread_ns();
        inspector->options.deliver(inspector->options.context, (const void *)question->answer.bytes,
                                   TAKE_FD(question->handle_fd));
        inspector->spent_ns += clock_thread_ns() - began_ns;
    }
    question_free(question);
}

/* An event that the job's output would spoil goes without it. */
static void append_output(InspectorQuestion *question, int output_fd)
{
    Buffer *answer = &question->answer;
    uint32_t bare_size = (uint32_t)answer->size;
    if (lseek(output_fd, 0, SEEK_SET) < 0 ||
        io_read_all(output_fd, job_limits[question->inquiry->job].output_bytes, answer) < 0)
        return;
    Event *event = (void *)answer->bytes;
    event->size = (uint32_t)answer->size;
    if (!event_is_valid(event, answer->size))
        event->size = bare_size;
}

static void on_job_done(void *context, JobResult *result)
{
    InspectorQuestion *question = context;
    question->job = NULL;
    question->inspector->spent_ns += result->cpu_ns;
    pool_close_fd(question->inspector->options.readers, &question->handle_fd);
    if (result->code == 0)
        append_output(question, result->output_fd);
    else if (result->fault == JOB_FAULT_MACHINE)
        give_up(question);
    question_finish(question);
}

static int start_job(InspectorQuestion *question)
{
    const Inquiry *inquiry = question->inquiry;
    JobSpec spec = {.kind = inquiry->job,
                    .argument = inquiry->argument,
                    .input_fd = question->handle_fd,
                    .done = on_job_done,
                    .context = question,
                    .tenant = &inquiry->tenant};
    return job_start(question->inspector->options.jobs, &spec, &question->job);
}

static void on_answer(void *context, InquiryResult *result)
{
    InspectorQuestion *question = context;
    question->call = NULL;
    question->inspector->spent_ns += result->cpu_ns;
    question->answer = EXCHANGE(result->answer, (Buffer){0});
    question->handle_fd = TAKE_FD(result->handle_fd);

    const Buffer *answer = &question->answer;
    if (result->code < 0 || answer->size < sizeof(Event) || !event_is_valid((const void *)answer->bytes, answer->size))
        give_up(question);
    if (question->inquiry->has_job && question->handle_fd >= 0) {
        if (start_job(question) == 0)
            return;
        give_up(question);
    }
    question_finish(question);
}

static bool inquire(Host *host, Inquiry *inquiry)
{
    Inspector *inspector = CONTAINER_OF(host, Inspector, host);
    InspectorQuestion *question = inquiry ? malloc(sizeof *question) : NULL;
    if (!question) {
        free(inquiry);
        return false;
    }
    *question = (InspectorQuestion){.inspector = inspector, .inquiry = inquiry, .handle_fd = -1};
    TAILQ_INSERT_TAIL(&inspector->questions, question, link);

    JobUser user = jobs_user(inspector->options.jobs);
    inquiry->worker_uid = user.uid;
    inquiry->worker_gid = user.gid;
    InquirySpec spec = {.inquiry = inquiry, .reply_fd = -1, .done = on_answer, .context = question};
    if (inquirers_submit(jobs_inquirers(inspector->options.jobs), &spec, &question->call) < 0) {
        question_free(question);
        return false;
    }
    return true;
}

static void teach_layout(Host *host, uint64_t program, const RuntimeLayout *layout)
{
    bpf_map_update_elem(CONTAINER_OF(host, Inspector, host)->options.layouts_fd, &program, layout, BPF_ANY);
}

static void send_image(Inspector *inspector, ImageKind image, uint64_t hash, int fd)
{
    ImageEvent event = {
        .header = {.size = sizeof event, .kind = EVENT_IMAGE, .time_ns = clock_monotonic_ns()},
        .id = {.hash = fd < 0 ? 0 : hash},
        .image = image,
    };
    inspector->options.deliver(inspector->options.context, &event.header, fd < 0 ? -1 : fd);
}

/* Whether addresses show is decided when the file is opened, so the worker can read it through this descriptor. */
static int open_kallsyms(void)
{
    return open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
}

/* Lines of /proc/modules are "NAME SIZE USERS DEPENDENTS STATE ADDRESS [TAINTS]"; the users change all the time. */
static uint64_t hash_loaded_code(uint64_t hash)
{
    SCOPED(buffer_release) Buffer modules = {0};
    io_read_file("/proc/modules", 4 * MIB, &modules);
    char *rest = (char *)modules.bytes;
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *address = strstr(line, " 0x") ?: "";
        hash = hash_stable(address, strlen(address), hash_stable(line, strcspn(line, " "), hash));
    }
    for (__u32 id = 0; bpf_prog_get_next_id(id, &id) == 0;)
        hash = hash_stable(&id, sizeof id, hash);
    return hash;
}

static void check_loaded_kernel(Host *host)
{
    Inspector *inspector = CONTAINER_OF(host, Inspector, host);
    uint64_t now_ns = clock_monotonic_ns();
    if (now_ns - inspector->loaded_checked_ns < LOADED_CHECK_INTERVAL_NS)
        return;
    inspector->loaded_checked_ns = now_ns;

    uint64_t hash = hash_loaded_code(~inspector->boot_hash);
    if (hash == inspector->loaded_hash)
        return;
    bool may_read = inspector->loaded_due_ns <= now_ns + LOADED_READS_AHEAD * LOADED_READ_INTERVAL_NS;
    if (may_read)
        inspector->loaded_due_ns = MAXIMUM(inspector->loaded_due_ns, now_ns) + LOADED_READ_INTERVAL_NS;
    if (may_read || inspector->loaded_hash)
        send_image(inspector, IMAGE_KERNEL_LOADED, hash, may_read ? open_kallsyms() : -1);
    inspector->loaded_hash = may_read ? hash : 0;
}

/* Every 64-bit process has the same vDSO as this one. */
static void send_vdso(Inspector *inspector)
{
    SCOPED(buffer_release) Buffer maps = {0};
    io_read_file("/proc/self/maps", 16 * MIB, &maps);
    char *rest = (char *)maps.bytes;
    MapEvent map;
    const char *path;
    bool is_executable;
    for (char *line; (line = strsep(&rest, "\n"));)
        if (proc_maps_parse_line(line, &map, &path, &is_executable) && map.start == getauxval(AT_SYSINFO_EHDR)) {
            const void *bytes = (const void *)(uintptr_t)map.start;
            size_t size = map.end - map.start;
            send_image(inspector, IMAGE_VDSO, hash_stable(bytes, size, 0), io_memory_file(bytes, size));
        }
}

void inspector_send_images(Inspector *inspector)
{
    send_vdso(inspector);
    send_image(inspector, IMAGE_KERNEL, inspector->boot_hash, open_kallsyms());
}

Inspector *inspector_new(const InspectorOptions *options)
{
    Inspector *inspector = malloc(sizeof *inspector);
    if (!inspector)
        return NULL;
    SCOPED(buffer_release) Buffer boot = {0};
    if (io_read_file("/proc/sys/kernel/random/boot_id", KIB, &boot) < 0)
        buffer_printf(&boot, "%lld", (long long)clock_wall_ns());

    *inspector = (Inspector){
        .host = {check_loaded_kernel, inquire, teach_layout},
        .options = *options,
        .boot_hash = hash_stable(buffer_text(&boot), boot.size, 0),
    };
    TAILQ_INIT(&inspector->questions);
    return inspector;
}

void inspector_free(Inspector *inspector)
{
    if (!inspector)
        return;
    for (InspectorQuestion *question = TAILQ_FIRST(&inspector->questions), *next; question; question = next) {
        next = TAILQ_NEXT(question, link);
        question_free(question);
    }
    free(inspector);
}

Host *inspector_host(Inspector *inspector)
{
    return &inspector->host;
}

uint64_t inspector_spent_ns(const Inspector *inspector)
{
    return inspector->spent_ns;
}
