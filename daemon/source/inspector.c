#include "source/inspector.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/queue.h>

#include "base/hash.h"
#include "base/io.h"
#include "decode/proc_maps.h"

#define MAX_QUESTIONS 4096

/* A file system that has not answered for this long is given no more threads to hang. */
#define STUCK_NS (2 * NS_PER_S)

/* Reading kallsyms takes about 100 ms. Until it may be read again, changed modules and BPF programs go unnamed. */
#define LOADED_CHECK_INTERVAL_NS NS_PER_S
#define LOADED_READ_INTERVAL_NS (30 * NS_PER_S)
#define LOADED_READS_AHEAD 3 /* of that pace, since modules come several at a time */

typedef struct Question {
    Task task;
    TAILQ_ENTRY(Question) link;
    Inspector *inspector; /* NULL once it is freed */
    _Atomic uint64_t running_since_ns;
    FileRequest request; /* a scan or an inquiry has only the tasks */
    Inquiry *inquiry;
    Job *job;
    Buffer answer;
    int fd;
    char path[];
} Question;

struct Inspector {
    Host host;
    InspectorOptions options;
    TAILQ_HEAD(, Question) questions;
    size_t question_count;
    uint64_t spent_ns;
    uint64_t boot_hash, loaded_hash, loaded_checked_ns, loaded_due_ns;
};

static void question_run(Task *task)
{
    Question *question = CONTAINER_OF(task, Question, task);
    question->running_since_ns = clock_monotonic_ns();
    if (question->inquiry)
        question->fd = question->inquiry->run(question->inquiry, &question->answer);
    else if (question->request.inode.inode)
        question->fd = locate_file(&question->request, &question->answer);
    else
        locate_maps(question->request.tasks[1], question->request.tasks[0], &question->answer);
    question->running_since_ns = 0;
}

static void question_finish(Question *question)
{
    Inspector *inspector = question->inspector;
    if (inspector) {
        TAILQ_REMOVE(&inspector->questions, question, link);
        inspector->question_count--;
    }
    if (inspector && !question->answer.failed) {
        uint64_t began_ns = clock_thread_ns();
        inspector->options.deliver(inspector->options.context, (const void *)question->answer.bytes,
                                   TAKE_FD(question->fd));
        inspector->spent_ns += question->task.cpu_ns + clock_thread_ns() - began_ns;
    }
    fd_close(&question->fd);
    buffer_release(&question->answer);
    free(question->inquiry);
    free(question);
}

/* An event that the job's output would spoil goes without it. */
static void on_job_done(void *context, JobResult *result)
{
    Question *question = context;
    Buffer *answer = &question->answer;
    uint32_t size = (uint32_t)answer->size;
    question->task.cpu_ns += result->cpu_ns;
    if (result->code == 0 && lseek(result->output_fd, 0, SEEK_SET) == 0 &&
        io_read_all(result->output_fd, job_limits[question->inquiry->job].output_bytes, answer) == 0) {
        Event *event = (void *)answer->bytes;
        event->size = (uint32_t)answer->size;
        event->size = event_is_valid(event, answer->size) ? event->size : size;
    }
    pool_close_fd(question->inspector->options.readers, &question->fd);
    question_finish(question);
}

static void question_done(Task *task)
{
    Question *question = CONTAINER_OF(task, Question, task);
    const Inquiry *inquiry = question->inquiry;
    if (inquiry && question->inspector && question->fd >= 0 && !question->answer.failed &&
        job_start(question->inspector->options.jobs,
                  &(JobSpec){inquiry->job, inquiry->argument, question->fd, .done = on_job_done, .context = question},
                  &question->job) == 0)
        return;
    if (inquiry)
        fd_close(&question->fd);
    question_finish(question);
}

/* Questions start in order, so only the first few can be running. */
static bool is_stuck(const Inspector *inspector, const FileRequest *request)
{
    const Question *question = TAILQ_FIRST(&inspector->questions);
    for (int i = 0; question && i < 16; i++, question = TAILQ_NEXT(question, link)) {
        uint64_t since_ns = question->running_since_ns;
        bool is_alike = request->inode.inode ? question->request.inode.device == request->inode.device
                                             : question->request.tasks[1] == request->tasks[1];
        if (is_alike && since_ns && clock_monotonic_ns() - since_ns > STUCK_NS)
            return true;
    }
    return false;
}

static bool submit(Host *host, const FileRequest *request, Inquiry *inquiry)
{
    Inspector *inspector = CONTAINER_OF(host, Inspector, host);
    if (inspector->question_count >= MAX_QUESTIONS || is_stuck(inspector, request))
        return false;
    size_t path_size = strlen(request->path) + 1;
    Question *question = malloc(sizeof *question + path_size);
    if (!question)
        return false;

    *question = (Question){.task = {.run = question_run, .done = question_done},
                           .inspector = inspector,
                           .request = *request,
                           .inquiry = inquiry,
                           .fd = -1};
    question->request.path = memcpy(question->path, request->path, path_size);
    TAILQ_INSERT_TAIL(&inspector->questions, question, link);
    inspector->question_count++;
    pool_submit(inspector->options.readers, &question->task);
    return true;
}

static bool ask(Host *host, const FileRequest *request)
{
    return submit(host, request, NULL);
}

static bool inquire(Host *host, Inquiry *inquiry)
{
    bool is_asked = submit(host, &(FileRequest){.path = "", .tasks = {inquiry->pid, inquiry->pid}}, inquiry);
    if (!is_asked)
        free(inquiry);
    return is_asked;
}

static void teach_python(Host *host, uint64_t program, const PythonLayout *layout)
{
    bpf_map_update_elem(CONTAINER_OF(host, Inspector, host)->options.python_fd, &program, layout, BPF_ANY);
}

static bool ask_scan(Host *host, uint32_t pid, uint32_t tid)
{
    return ask(host, &(FileRequest){.path = "", .tasks = {tid, pid}});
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
        .host = {ask_scan, ask, check_loaded_kernel, inquire, teach_python},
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
    for (Question *question = TAILQ_FIRST(&inspector->questions), *next; question; question = next) {
        next = TAILQ_NEXT(question, link);
        question->inspector = NULL;
        job_cancel(question->job);
        if (question->job)
            question_finish(question);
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
