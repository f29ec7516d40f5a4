/* Reads the two files in which JIT compilers name their code: perf maps and jitdump. */
#pragma once

#include "base/buffer.h"
#include "model/jit_batch.h"

/* Appends a JitBatch and the entries that follow `from`, up to `size` bytes into the file. The format tells itself. */
int jit_file_read(int fd, JitPosition from, uint64_t size, Buffer *out);
