#include "source/kernel/walker.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

int walker_open(WalkerOptions options, Walker **ret)
{
    struct bpf_map_create_opts flags;
    memset(&flags, 0, sizeof flags);
    flags.sz = sizeof flags;
    flags.map_flags = BPF_F_MMAPABLE;
    uint32_t size = (uint32_t)options.pool_bytes;
    SCOPED(fd_close)
    int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "walk_pool", sizeof(uint32_t), size + POOL_SLACK_BYTES, 1, &flags);
    AUTO(free) Walker *walker = malloc(sizeof *walker);
    if (fd < 0 || !walker)
        return fd < 0 ? fd : -ENOMEM;
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return -errno;
    *walker = (Walker){TAKE_FD(fd), options.mode == UNWIND_MODE_BOTH, walk_pool_over(bytes, size)};
    *ret = TAKE(walker);
    return 0;
}

void walker_free(Walker *walker)
{
    if (!walker)
        return;
    munmap(walker->pool.bytes, walker->pool.size);
    walk_pool_release(&walker->pool);
    fd_close(&walker->map_fd);
    free(walker);
}
