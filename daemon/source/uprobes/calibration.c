#include "source/uprobes/calibration.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "bpf/uprobes.h"

#define ROUNDS 5
#define CALLS 32

int calibration_prepare(Placements *placements, IntArray *file_fds)
{
    uint32_t file = (uint32_t)file_fds->count;
    SCOPED(fd_close) int fd = io_memory_file(ARCH_CALIBRATION_CODE, sizeof ARCH_CALIBRATION_CODE);
    if (fd < 0)
        return fd;
    if (ARRAY_PUSH(file_fds, TAKE_FD(fd)) < 0 || ARRAY_PUSH(placements, (Placement){file, 0, UPROBES_CALIBRATION}) < 0)
        return -ENOMEM;
    return ARRAY_PUSH(placements, (Placement){file, ARCH_CALIBRATION_STEPPED_AT, UPROBES_CALIBRATION});
}

/* The best round is the one that nothing interrupted. */
static uint64_t time_calls(const char *code)
{
    uint64_t best_ns = UINT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t began_ns = clock_monotonic_ns();
        for (int i = 0; i < CALLS; i++)
            ((void (*)(void))(const void *)code)();
        uint64_t spent_ns = clock_monotonic_ns() - began_ns;
        best_ns = MINIMUM(best_ns, spent_ns);
    }
    return best_ns / CALLS;
}

TrapCost calibration_run(int file_fd)
{
    char *code = mmap(NULL, sizeof ARCH_CALIBRATION_CODE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file_fd, 0);
    if (code == MAP_FAILED)
        return (TrapCost){0};
    TrapCost cost = {time_calls(code), time_calls(code + ARCH_CALIBRATION_STEPPED_AT)};
    munmap(code, sizeof ARCH_CALIBRATION_CODE);
    return cost;
}
