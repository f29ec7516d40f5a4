/* The file that is being imported, which may be a pipe. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Turns the bytes of another input into those of this one. */
typedef struct Filter {
    /* Returns how many bytes it gave, 0 at the end, or a failure. */
    ssize_t (*read)(struct Filter *filter, void *room, size_t size);
    void (*free)(struct Filter *filter);
    bool is_cut_off;
    Error error; /* the cause of an -EBADMSG */
} Filter;

/* Set the descriptor, and zero the rest. */
typedef struct Input {
    int fd;
    Filter *filter; /* or NULL to read the descriptor */
    Buffer held;
    size_t at;       /* in what is held */
    uint64_t passed; /* the bytes before that */
    bool has_ended, is_whole;
    int failure; /* a negative errno */
} Input;

void input_release(Input *input);

/* An input that has only these bytes. It does not own them, and must not be released. */
static inline Input input_over(Cursor bytes)
{
    return (Input){.held = {.bytes = (uint8_t *)bytes.at, .size = (size_t)(bytes.end - bytes.at)}, .has_ended = true};
}

/* The next bytes: at least `size`, unless it ends before. They last until the next call. */
Cursor input_peek(Input *input, size_t size);

/* False if it ends before. */
bool input_skip(Input *input, uint64_t size);

static inline uint64_t input_offset(const Input *input)
{
    return input->passed + input->at;
}

/* Whether a compressed stream has ended too early. */
static inline bool input_is_cut_off(const Input *input)
{
    return input->filter && input->filter->is_cut_off;
}

/* Words the failure to read, if there is one. */
int input_check(const Input *input, Error *error);

/*
 * For a format that is read out of order, before anything is skipped. A pipe, or what is compressed, is read into
 * memory; -EFBIG past 1 GiB.
 */
int input_allow_seeking(Input *input);

/* Replaces `into` with the bytes at an offset. False if they are not all there. */
bool input_read_at(Input *input, uint64_t offset, uint64_t size, Buffer *into);

/* When a regular file was last written, or else now. */
int64_t input_modified_ns(const Input *input);
