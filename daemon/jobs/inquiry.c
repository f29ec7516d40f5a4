#include "jobs/inquiry.h"

#include <assert.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/io.h"

/* The file is cut back after anything larger, so that one large answer does not keep its memory. */
#define KEPT_FILE_BYTES (64 * KIB)

void *inquiry_new(InquiryKind kind, size_t size, Tenant tenant)
{
    assert(size >= sizeof(Inquiry) && size <= UINT32_MAX);
    Inquiry *inquiry = calloc(1, size);
    if (!inquiry)
        return NULL;
    inquiry->kind = kind;
    inquiry->size = (uint32_t)size;
    inquiry->tenant = tenant;
    return inquiry;
}

int inquiry_file_write(int fd, const void *bytes, size_t size)
{
    if (lseek(fd, 0, SEEK_SET) < 0)
        return -errno;
    return io_write_all(fd, bytes, size);
}

int inquiry_file_read(int fd, size_t size, Buffer *into)
{
    if (size == 0)
        return 0;
    void *room = buffer_extend(into, size);
    if (!room)
        return -ENOMEM;
    if (pread(fd, room, size, 0) != (ssize_t)size)
        return -EIO;
    if (size > KEPT_FILE_BYTES && ftruncate(fd, 0) < 0)
        return -errno;
    return 0;
}

/* Every step that may block is over before the reply is sent. That includes closing the file. */
static int answer(const InquiryMethods *const kinds[], size_t size, int reply_fd, InquiryReply *reply, int *ret_handle)
{
    SCOPED(buffer_release) Buffer question = {0}, bytes = {0};
    int r = inquiry_file_read(INQUIRER_FILE_FD, size, &question);
    if (r < 0)
        return r;

    Inquiry *inquiry = (void *)question.bytes;
    assert(inquiry && inquiry->size == size && inquiry->kind < INQUIRY_KIND_COUNT);
    inquiry->reply_fd = reply_fd;
    SCOPED(fd_close) int fd = kinds[inquiry->kind]->run(inquiry, &bytes);
    reply->worker_cpu_ns = inquiry->worker_cpu_ns;
    if (bytes.failed)
        return -ENOMEM;
    if (fd >= 0) {
        *ret_handle = io_open_handle(fd);
        if (*ret_handle < 0)
            return *ret_handle;
    }

    memcpy(reply->argument, inquiry->argument, sizeof reply->argument);
    reply->size = bytes.size;
    return inquiry_file_write(INQUIRER_FILE_FD, bytes.bytes, bytes.size);
}

static int serve_one(const InquiryMethods *const kinds[], uint64_t *counted_ns)
{
    InquiryHeader header;
    SCOPED(fds_release) IntArray given = {0};
    if (io_receive(INQUIRER_SOCKET_FD, &header, sizeof header, &given) != sizeof header)
        return -EPIPE;

    InquiryReply reply;
    memset(&reply, 0, sizeof reply);
    SCOPED(fd_close) int handle = -1;
    reply.code = answer(kinds, header.size, given.count ? given.items[0] : -1, &reply, &handle);

    uint64_t cpu_ns = clock_thread_ns();
    reply.cpu_ns = cpu_ns - *counted_ns;
    *counted_ns = cpu_ns;
    IntArray found = {.items = &handle, .count = handle >= 0};
    return io_send(INQUIRER_SOCKET_FD, &reply, sizeof reply, &found) < 0 ? -EPIPE : 0;
}

void inquirer_serve(const InquiryMethods *const kinds[INQUIRY_KIND_COUNT])
{
    /* Whatever the daemon itself inherited: a stuck inquirer must not keep a socket or a pipe open. */
    syscall(SYS_close_range, INQUIRER_SOCKET_FD + 1, ~0u, 0);
    prctl(PR_SET_NAME, INQUIRER_NAME);
    prctl(PR_SET_PDEATHSIG, SIGKILL);

    uint64_t counted_ns = 0;
    while (serve_one(kinds, &counted_ns) == 0)
        ;
}
