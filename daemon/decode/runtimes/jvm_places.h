/* Reads from a running HotSpot what is at some addresses: how to leave the frame, and its methods' names. */
#pragma once

#include "base/buffer.h"
#include "decode/runtimes/jvm_event.h"

/*
 * Answers a JvmRequest, which is aligned, with a JvmReport and its places. `memory_fd` is that of a RemoteMemory. A
 * report that grows large or slow leaves out the later questions, which can be put again. 0, -EINVAL or -ENOMEM.
 */
int jvm_places_read(int memory_fd, Cursor request, Buffer *out);
