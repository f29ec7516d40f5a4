/* Tracepoints by name, through tracefs: their fields, and attaching a program to one. */
#pragma once

#include "base/buffer.h"

/* Where tracefs is mounted, or NULL. */
const char *tracefs_path(void);

/* Replaces `format` with the description of an event such as "dma_fence/dma_fence_wait_start". */
int tracepoint_read_format(const char *name, Buffer *format);

/* False if it has no such field. */
bool tracepoint_field(const Buffer *format, const char *field, uint16_t *ret_offset, uint16_t *ret_size);

/* Returns the descriptor of a link. The program runs on every CPU, and can ask for the cookie. */
int tracepoint_attach(const Buffer *format, int program_fd, uint64_t cookie);
