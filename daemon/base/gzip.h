/* gzip, in memory. Each appends to `out`. */
#pragma once

#include "base/buffer.h"

/* 0 or -ENOMEM. */
int gzip_compress(const Buffer *plain, int level, Buffer *out);

/* -EBADMSG if it is no gzip, and -EFBIG past `limit` bytes. */
int gzip_expand(const Buffer *packed, size_t limit, Buffer *out);
