#include "process/locate.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/io.h"
#include "decode/proc_maps.h"
#include "process/moved_code.h"

/* A larger file is known by its start, size and times, so that profd does not pull all of it into the page cache. */
#define HASH_MAX_BYTES (16 * MIB)
#define HASH_BLOCK_BYTES (64 * KIB)

typedef struct MapsInquiry {
    Inquiry inquiry;
    uint32_t tid;
} MapsInquiry;

typedef struct FileInquiry {
    Inquiry inquiry;
    FileRequest request;
    char path[];
} FileInquiry;

static bool read_maps(uint32_t task, Buffer *text)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/maps", task);
    buffer_clear(text);
    return io_read_file(path, MAPS_MAX_BYTES, text) == 0 && text->size > 0;
}

/* The number of a thread of `pid` whose maps were read, or 0. They are empty for a main thread that has exited. */
static uint32_t read_maps_of_any_thread(uint32_t pid, uint32_t tid, Buffer *text)
{
    char path[64];
    if (read_maps(pid, text))
        return pid;
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/task/%" PRIu32, pid, tid);
    if (tid != pid && access(path, F_OK) == 0 && read_maps(tid, text))
        return tid;

    snprintf(path, sizeof path, "/proc/%" PRIu32 "/task", pid);
    AUTO(closedir) DIR *threads = opendir(path);
    const struct dirent *entry;
    for (int tries = 0; threads && tries < 8 && (entry = readdir(threads)); tries++) {
        tid = (uint32_t)strtoul(entry->d_name, NULL, 10);
        if (tid && tid != pid && read_maps(tid, text))
            return tid;
    }
    return 0;
}

static int run_maps(Inquiry *inquiry, Buffer *answer)
{
    SCOPED(buffer_release) Buffer text = {0}, maps = {0};
    uint32_t pid = inquiry->tenant.pid;
    ScanEvent scan = {.header.kind = EVENT_SCAN, .began_ns = clock_monotonic_ns(), .pid = pid};
    uint32_t task = read_maps_of_any_thread(pid, CONTAINER_OF(inquiry, MapsInquiry, inquiry)->tid, &text);
    if (task) {
        proc_maps_decode((char *)text.bytes, pid, scan.began_ns, &maps);
        /* A later mapping replaces what it overlaps. */
        moved_code_find(&text, pid, task, scan.began_ns, &maps);
    }
    scan.header.time_ns = clock_monotonic_ns();
    event_append(answer, &scan, sizeof scan, maps.bytes, maps.failed ? 0 : maps.size);
    return -1;
}

static void give_up_maps(const Inquiry *inquiry, Buffer *answer)
{
    uint64_t now_ns = clock_monotonic_ns();
    ScanEvent scan = {
        .header = {.kind = EVENT_SCAN, .time_ns = now_ns}, .began_ns = now_ns, .pid = inquiry->tenant.pid};
    event_append(answer, &scan, sizeof scan, NULL, 0);
}

const InquiryMethods locate_maps_methods = {run_maps, give_up_maps};

Inquiry *locate_maps_inquiry(Tenant tenant, uint32_t tid)
{
    MapsInquiry *maps = inquiry_new(INQUIRY_MAPS, sizeof *maps, tenant);
    if (!maps)
        return NULL;
    maps->tid = tid;
    return &maps->inquiry;
}

/* Inode numbers are reused at once, and cp rewrites a file in place: one changed since is not the code that ran. */
static bool changed_since(const struct stat *status, uint64_t time_ns)
{
    int64_t now_ns = clock_wall_ns(), then_ns = now_ns - (int64_t)(clock_monotonic_ns() - time_ns);
    int64_t changed_ns = status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec;
    return changed_ns > then_ns && changed_ns <= now_ns;
}

static int open_by_path(const FileInquiry *file, uint32_t task, struct stat *ret_status)
{
    const FileRequest *request = &file->request;
    SCOPED(fd_close) int fd = locate_in_root(task, file->path, ret_status);
    bool is_right =
        fd >= 0 && !changed_since(ret_status, request->mapped_ns) && file_is_inode(fd, ret_status, &request->inode);
    return is_right ? TAKE_FD(fd) : -1;
}

/* Also returns a task whose root directory the file is in, or 0 for profd's own. */
static int open_file(const FileInquiry *file, struct stat *ret_status, uint32_t *ret_task)
{
    const FileRequest *request = &file->request;
    *ret_task = request->tasks[0];
    int fd = locate_mapped(request->tasks[0], request->start, request->end, &request->inode, ret_status);
    for (size_t i = 1; i <= LOCATE_MAX_TASKS && fd < 0; i++) {
        *ret_task = i < LOCATE_MAX_TASKS ? request->tasks[i] : 0;
        if (*ret_task || i == LOCATE_MAX_TASKS)
            fd = open_by_path(file, *ret_task, ret_status);
    }
    if (fd >= 0)
        return fd;

    /* A deleted file whose mapping was split since, or whose sampled thread has ended. */
    SCOPED(buffer_release) Buffer text = {0};
    MapEvent now;
    *ret_task = read_maps_of_any_thread(request->tasks[1], request->tasks[0], &text);
    if (!*ret_task || !maps_find_mapping(&text, 0, &request->inode, &now))
        return -1;
    return locate_mapped(*ret_task, now.start, now.end, &request->inode, ret_status);
}

uint64_t locate_version(const struct stat *status)
{
    int64_t fields[] = {(int64_t)status->st_ino, status->st_size,        status->st_mtim.tv_sec,
                        status->st_mtim.tv_nsec, status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    return hash_stable(fields, sizeof fields, 0);
}

int locate_identity(int fd, const struct stat *status, FileId *ret)
{
    AUTO(free) char *block = malloc(HASH_BLOCK_BYTES);
    if (!block)
        return -ENOMEM;
    bool is_large = (uint64_t)status->st_size > HASH_MAX_BYTES;
    uint64_t hash = is_large ? locate_version(status) : 0;
    for (off_t at = 0; at < (is_large ? 1 : status->st_size); at += HASH_BLOCK_BYTES) {
        ssize_t size = pread(fd, block, HASH_BLOCK_BYTES, at);
        if (size < 0)
            return -errno;
        hash = hash_stable(block, (size_t)size, hash);
    }
    *ret = (FileId){.hash = hash, .owner = status->st_uid, .size = (uint32_t)status->st_size};
    return 0;
}

size_t mapped_path_length(const char *path)
{
    static const char mark[] = " (deleted)";
    return strlen(path) - (string_ends_with(path, mark) ? sizeof mark - 1 : 0);
}

static FileEvent missing_file_event(const FileRequest *request)
{
    return (FileEvent){
        .header = {.kind = EVENT_FILE, .time_ns = clock_monotonic_ns()},
        .inode = request->inode,
        .mapped_ns = request->mapped_ns,
        .finding = FILE_MISSING,
    };
}

static void append_file_event(const FileInquiry *file, FileEvent *event, Buffer *answer)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)mapped_path_length(file->path), file->path);
    event_append(answer, event, sizeof *event, path, strlen(path) + 1);
}

static int run_file(Inquiry *inquiry, Buffer *answer)
{
    const FileInquiry *file = CONTAINER_OF(inquiry, FileInquiry, inquiry);
    const FileRequest *request = &file->request;
    FileEvent event = missing_file_event(request);
    struct stat status = {0};
    char magic[SELFMAG];
    SCOPED(fd_close) int fd = open_file(file, &status, &event.pid);
    bool is_wanted = request->needs_descriptor;
    if (fd >= 0) {
        event.version = locate_version(&status);
        event.id = request->known_id;
        is_wanted |= event.version != request->known_version;
        bool is_known = event.version == request->known_version;
        if (!is_known && pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) != 0)
            event.finding = FILE_NOT_ELF;
        else if (is_known || locate_identity(fd, &status, &event.id) == 0)
            event.finding = FILE_ELF;
    }

    append_file_event(file, &event, answer);
    return event.finding == FILE_ELF && is_wanted ? TAKE_FD(fd) : -1;
}

static void give_up_file(const Inquiry *inquiry, Buffer *answer)
{
    const FileInquiry *file = CONTAINER_OF(inquiry, FileInquiry, inquiry);
    FileEvent event = missing_file_event(&file->request);
    append_file_event(file, &event, answer);
}

const InquiryMethods locate_file_methods = {run_file, give_up_file};

Inquiry *locate_file_inquiry(Tenant tenant, const FileRequest *request, const char *path)
{
    size_t path_size = strlen(path) + 1;
    FileInquiry *file = inquiry_new(INQUIRY_FILE, sizeof *file + path_size, tenant);
    if (!file)
        return NULL;
    file->request = *request;
    memcpy(file->path, path, path_size);
    snprintf(file->inquiry.subject, sizeof file->inquiry.subject, "%.200s of process %" PRIu32, path, tenant.pid);
    return &file->inquiry;
}
