#include "process/runtimes/jit_search.h"

#include <inttypes.h>

#include "base/io.h"
#include "process/locate.h"

/* A file's times are those of the last tick. */
#define FILE_CLOCK_LAG_NS (10 * NS_PER_MS)

typedef struct JitSearch {
    Inquiry inquiry;
    JitEvent last;
    JitPosition position;
    char dump[];
} JitSearch;

/* The last of the line "NSpid:". 0 if the process has ended. */
static uint32_t own_pid_of(uint32_t pid)
{
    SCOPED(buffer_release) Buffer status = {0};
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/status", pid);
    io_read_file(path, MIB, &status);
    const char *line = strstr(buffer_text(&status), "\nNSpid:");
    if (!line || !strstr(line, "\nVmSize:"))
        return 0;
    const char *tab = memrchr(line, '\t', strcspn(line + 1, "\n"));
    return tab ? (uint32_t)strtoul(tab, NULL, 10) : pid;
}

static int open_file(const JitSearch *search, uint32_t task, uint32_t own_pid, struct stat *ret_status)
{
    char map[64];
    snprintf(map, sizeof map, "/tmp/perf-%" PRIu32 ".map", own_pid);
    return locate_in_root(task, *search->dump ? search->dump : map, ret_status);
}

/* Fills in the event, and returns the file if it is the process's. */
static int find(const JitSearch *search, JitEvent *event, struct stat *status)
{
    const JitEvent *last = &search->last;
    uint32_t pid = last->answer.program.pid, own_pid = own_pid_of(pid);
    SCOPED(fd_close) int fd = own_pid ? open_file(search, pid, own_pid, status) : -1;
    bool is_gone = fd < 0 && (!own_pid || !own_pid_of(pid));
    uint32_t last_own_pid = last->own_pid ?: pid;
    event->own_pid = own_pid ?: last_own_pid;
    /* The file outlives it, but can then only be reached if that had profd's root. */
    if (is_gone && event->own_pid == pid)
        fd = open_file(search, 0, pid, status);
    event->finding = is_gone ? JIT_PROCESS_GONE : JIT_NO_FILE;
    if (fd < 0 || (is_gone && last->inode && last->inode != status->st_ino))
        return -1;

    int64_t now_ns = (int64_t)clock_monotonic_ns();
    int64_t age_ns = clock_wall_ns() - (status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec);
    int64_t changed_ns = MINIMUM(now_ns - age_ns + FILE_CLOCK_LAG_NS, now_ns);
    /* An earlier process with this pid has left it. */
    if (last->inode != status->st_ino && changed_ns < (int64_t)last->answer.program.start_ns)
        return -1;
    if (status->st_uid != last->answer.program.uid) {
        event->finding = JIT_FOREIGN_FILE;
        return -1;
    }
    event->inode = status->st_ino;
    event->version = locate_version(status);
    event->changed_ns = (uint64_t)MAXIMUM(changed_ns, 0);
    event->finding = event->version == last->version ? JIT_UNCHANGED : JIT_CHANGED;
    return TAKE_FD(fd);
}

static int run(Inquiry *inquiry, Buffer *answer)
{
    const JitSearch *search = CONTAINER_OF(inquiry, JitSearch, inquiry);
    JitEvent event = {.answer = runtime_answer_begin(RUNTIME_JIT, search->last.answer.program, clock_monotonic_ns())};
    struct stat status = {0};
    SCOPED(fd_close) int fd = find(search, &event, &status);
    event_append(answer, &event, sizeof event, NULL, 0);
    snprintf(inquiry->argument, sizeof inquiry->argument, "%" PRIx64 " %" PRIx64 " %" PRIx64,
             event.inode == search->last.inode ? search->position.offset : 0, search->position.mark,
             (uint64_t)status.st_size);
    return event.finding == JIT_CHANGED ? TAKE_FD(fd) : -1;
}

static void give_up(const Inquiry *inquiry, Buffer *answer)
{
    const JitSearch *search = CONTAINER_OF(inquiry, JitSearch, inquiry);
    JitEvent event = {.answer = runtime_answer_begin(RUNTIME_JIT, search->last.answer.program, clock_monotonic_ns())};
    event.finding = JIT_NO_FILE;
    event_append(answer, &event, sizeof event, NULL, 0);
}

const InquiryMethods jit_search_methods = {run, give_up};

Inquiry *jit_search_new(const JitEvent *last, JitPosition position, const char *dump)
{
    size_t dump_size = strlen(dump) + 1;
    Tenant tenant = {.pid = last->answer.program.pid, .uid = last->answer.program.uid};
    JitSearch *search = inquiry_new(INQUIRY_JIT, sizeof *search + dump_size, tenant);
    if (!search)
        return NULL;
    search->inquiry.has_job = true;
    search->inquiry.job = JOB_JIT;
    snprintf(search->inquiry.subject, sizeof search->inquiry.subject, "the perf map or jitdump of process %" PRIu32,
             tenant.pid);
    search->last = *last;
    search->position = position;
    memcpy(search->dump, dump, dump_size);
    return &search->inquiry;
}
