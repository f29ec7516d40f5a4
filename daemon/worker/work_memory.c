/* Parses other processes' memory for an inquirer, as jobs/memory_contract.h says. */
#include "base/io.h"
#include "decode/runtimes/place_parser.h"
#include "jobs/memory_contract.h"
#include "worker/work.h"

static const PlaceParser *const parsers[RUNTIME_KIND_COUNT] = {
    [RUNTIME_HOTSPOT] = &jvm_parser,
    [RUNTIME_V8] = &v8_parser,
    [RUNTIME_DOTNET] = &dotnet_parser,
};

static int read_request(size_t size, Buffer *request)
{
    if (size == 0 || size > MEMORY_MAX_MESSAGE_BYTES)
        return -EINVAL;
    char *room = buffer_extend(request, size);
    if (!room)
        return -ENOMEM;
    for (size_t done = 0; done < size;) {
        ssize_t part = read(JOB_QUESTION_FD, room + done, size - done);
        if (part <= 0)
            return -EPIPE;
        done += (size_t)part;
    }
    return 0;
}

/* -EPIPE if the inquirer is gone, or has long been silent. */
static int serve_one(void)
{
    MemoryRequestHeader header;
    SCOPED(fds_release) IntArray fds = {0};
    if (io_receive(JOB_QUESTION_FD, &header, sizeof header, &fds) != sizeof header)
        return -EPIPE;
    if (fds.count != 1 || header.parser >= RUNTIME_KIND_COUNT || !parsers[header.parser])
        return -EINVAL;

    SCOPED(buffer_release) Buffer request = {0}, output = {0};
    int r = read_request(header.size, &request);
    if (r < 0)
        return r;
    r = places_answer(parsers[header.parser], fds.items[0], cursor_over(request.bytes, request.size), &output);
    if (r < 0)
        return r;
    fd_close(&fds.items[0]);

    MemoryReplyHeader reply = {(uint32_t)output.size};
    r = io_write_all(JOB_QUESTION_FD, &reply, sizeof reply);
    if (r < 0)
        return r;
    return io_write_all(JOB_QUESTION_FD, output.bytes, output.size);
}

int work_memory(void)
{
    for (;;) {
        int r = serve_one();
        if (r < 0)
            return r == -EPIPE ? 0 : r;
    }
}
