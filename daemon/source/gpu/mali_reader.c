#include "source/gpu/mali_reader.h"

#include <poll.h>
#include <sys/mman.h>

#define TIMEOUT_MS 1000

int mali_reader_map(MaliReader *reader, size_t bytes)
{
    void *ring = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, reader->fd, 0);
    if (ring == MAP_FAILED)
        return -errno;
    reader->ring = ring;
    reader->ring_bytes = bytes;
    return 0;
}

int mali_reader_await(const MaliReader *reader)
{
    int ready = (int)TEMP_FAILURE_RETRY(poll(&(struct pollfd){reader->fd, POLLIN, 0}, 1, TIMEOUT_MS));
    if (ready < 0)
        return -errno;
    return ready ? 0 : -ETIMEDOUT;
}

void mali_reader_close(MaliReader *reader)
{
    if (reader->ring)
        munmap((void *)reader->ring, reader->ring_bytes);
    fd_close(&reader->fd);
    *reader = (MaliReader){.fd = -1};
}
