#include "import/input.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"

#define BLOCK_BYTES (256 * KIB)
#define PIPE_MAX_BYTES GIB

void input_release(Input *input)
{
    buffer_release(&input->held);
    if (input->filter)
        input->filter->free(input->filter);
}

static ssize_t read_block(Input *input, void *room)
{
    if (input->filter)
        return input->filter->read(input->filter, room, BLOCK_BYTES);
    ssize_t got = TEMP_FAILURE_RETRY(read(input->fd, room, BLOCK_BYTES));
    return got < 0 ? -errno : got;
}

Cursor input_peek(Input *input, size_t size)
{
    Buffer *held = &input->held;
    if (held->size - input->at < size && input->at && !input->has_ended) {
        memmove(held->bytes, held->bytes + input->at, held->size - input->at);
        buffer_truncate(held, held->size - input->at);
        input->passed += EXCHANGE(input->at, 0);
    }
    while (held->size - input->at < size && !input->has_ended) {
        size_t had = held->size;
        void *room = buffer_extend(held, BLOCK_BYTES);
        ssize_t got = room ? read_block(input, room) : -ENOMEM;
        input->failure = (int)MINIMUM(got, 0);
        input->has_ended = got <= 0;
        buffer_truncate(held, had + (size_t)MAXIMUM(got, 0));
    }
    return cursor_over(buffer_text(held) + input->at, held->size - input->at);
}

bool input_skip(Input *input, uint64_t size)
{
    while (size) {
        Cursor next = input_peek(input, 1);
        size_t step = MINIMUM((size_t)(next.end - next.at), size);
        if (!step)
            return false;
        input->at += step;
        size -= step;
    }
    return true;
}

int input_check(const Input *input, Error *error)
{
    if (input->filter && *input->filter->error.message)
        return error_set(error, -EBADMSG, "%s", input->filter->error.message);
    return input->failure ? error_set(error, -EIO, "it cannot be read past byte %" PRIu64 ": %s",
                                      input->passed + input->held.size, strerror(-input->failure))
                          : 0;
}

static bool is_regular(const Input *input, struct stat *status)
{
    return fstat(input->fd, status) == 0 && S_ISREG(status->st_mode);
}

int input_allow_seeking(Input *input)
{
    if (!input->filter && is_regular(input, &(struct stat){0}))
        return 0;
    input->is_whole = true;
    input_peek(input, PIPE_MAX_BYTES + 1);
    return input->held.size > PIPE_MAX_BYTES ? -EFBIG : input->failure;
}

bool input_read_at(Input *input, uint64_t offset, uint64_t size, Buffer *into)
{
    struct stat status = {.st_size = (off_t)input->held.size};
    buffer_clear(into);
    if ((!input->is_whole && !is_regular(input, &status)) || offset > (uint64_t)status.st_size ||
        size > (uint64_t)status.st_size - offset)
        return false;
    void *room = buffer_extend(into, size);
    if (room && input->is_whole)
        memcpy(room, buffer_text(&input->held) + offset, size);
    return room && (input->is_whole || pread(input->fd, room, size, (off_t)offset) == (ssize_t)size);
}

int64_t input_modified_ns(const Input *input)
{
    struct stat status;
    bool is_dated = is_regular(input, &status) && status.st_mtim.tv_sec > 0 && status.st_mtim.tv_sec < (time_t)1 << 32;
    return is_dated ? status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec : clock_wall_ns();
}
