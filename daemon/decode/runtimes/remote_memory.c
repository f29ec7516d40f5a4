#include "decode/runtimes/remote_memory.h"

#include "base/hash.h"

static const uint8_t *block_at(RemoteMemory *memory, uint64_t start)
{
    size_t slot = hash_keyed_word(start) % REMOTE_BLOCK_COUNT;
    if (start && memory->addresses[slot] == start)
        return memory->blocks[slot];

    memory->spent_bytes += REMOTE_BLOCK_BYTES;
    ssize_t size = start ? pread(memory->fd, memory->blocks[slot], REMOTE_BLOCK_BYTES, (off_t)start) : -1;
    if (size != REMOTE_BLOCK_BYTES) {
        memory->addresses[slot] = 0; /* a short read has spoilt it */
        /* The memory of a process that has ended reads as an empty file. */
        memory->failure = size == 0 ? ESRCH : EFAULT;
        return NULL;
    }
    memory->addresses[slot] = start;
    return memory->blocks[slot];
}

void remote_read(RemoteMemory *memory, uint64_t address, void *to, size_t size)
{
    memory->spent_bytes += size;
    for (size_t done = 0, part; done < size; done += part) {
        size_t into = (address + done) % REMOTE_BLOCK_BYTES;
        const uint8_t *block = block_at(memory, address + done - into);
        part = MINIMUM(size - done, REMOTE_BLOCK_BYTES - into);
        if (block)
            memcpy((char *)to + done, block + into, part);
        else
            memset((char *)to + done, 0, part);
    }
}

uint64_t remote_number(RemoteMemory *memory, uint64_t address, size_t size)
{
    uint64_t number = 0;
    remote_read(memory, address, &number, MINIMUM(size, sizeof number));
    return number;
}

char *remote_text(RemoteMemory *memory, uint64_t address, char *to, size_t room)
{
    size_t length = 0;
    for (; length + 1 < room; length++) {
        to[length] = (char)remote_number(memory, address + length, 1);
        if (!to[length])
            break;
    }
    to[length] = '\0';
    return to;
}

bool remote_read_bulk(RemoteMemory *memory, uint64_t address, void *to, size_t size)
{
    memory->spent_bytes += size;
    ssize_t done = pread(memory->fd, to, size, (off_t)address);
    if (done != (ssize_t)size)
        memory->failure = done == 0 ? ESRCH : EFAULT;
    return done == (ssize_t)size;
}
