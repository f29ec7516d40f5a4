/* A sample is a row of blocks of 64 values: the front end, the tiler, the slices, and a place for each core. */
#include <fcntl.h>
#include <sys/ioctl.h>

#include "source/gpu/mali_reader.h"

#define BLOCK_VALUES 64
#define BLOCK_BYTES (BLOCK_VALUES * sizeof(uint32_t))
#define LAYOUT_VERSION 5

/* The driver wants a ring of whole pages, and a sample is only a multiple of a block. */
#define FIRST_BUFFER_COUNT 16

typedef struct VinstrSample {
    uint64_t time_ns;
    uint32_t event, index;
} VinstrSample;

#define READER_SETUP _IOW(KBASE_IOCTL, 0x08, uint32_t[5])
#define READER_GET_LAYOUT _IOR(0xbe, 0x00, uint32_t)
#define READER_GET_BUFFER_SIZE _IOR(0xbe, 0x01, uint32_t)
#define READER_DUMP _IOW(0xbe, 0x10, uint32_t)
#define READER_GET_BUFFER _IOR(0xbe, 0x20, VinstrSample)
#define READER_PUT_BUFFER _IOW(0xbe, 0x21, VinstrSample)

static size_t blocks_of(const MaliChip *chip)
{
    return 2 + chip->l2_slices + 64 - (size_t)__builtin_clzll(chip->core_mask);
}

static int vinstr_open(MaliReader *reader, int device_fd, const MaliChip *chip)
{
    uint32_t count = FIRST_BUFFER_COUNT, layout, size;
    while ((reader->fd = ioctl(device_fd, READER_SETUP, (uint32_t[5]){count, ~0u, ~0u, ~0u, ~0u})) < 0 &&
           errno == ENOMEM && count > 1)
        count /= 2;
    if (reader->fd < 0 || fcntl(reader->fd, F_SETFD, FD_CLOEXEC) < 0 ||
        ioctl(reader->fd, READER_GET_LAYOUT, &layout) < 0 || ioctl(reader->fd, READER_GET_BUFFER_SIZE, &size) < 0)
        return -errno;
    if (layout != LAYOUT_VERSION || size < blocks_of(chip) * BLOCK_BYTES)
        return -EPROTONOSUPPORT;
    reader->step = size;
    return mali_reader_map(reader, (size_t)count * size);
}

/* A value sticks at its highest, and a core that the chip lacks still has its place. */
static void sum_up(const uint32_t *sample, const MaliChip *chip, MaliSum *sum)
{
    const size_t firsts[MALI_BLOCK_COUNT] = {0, 1, 2, 2 + chip->l2_slices};
    const uint64_t masks[MALI_BLOCK_COUNT] = {1, 1, UINT64_MAX >> (64 - chip->l2_slices), chip->core_mask};
    sum->value = 0;
    sum->is_known = sum->counter.index < BLOCK_VALUES;
    for (uint64_t mask = masks[sum->counter.block]; mask && sum->is_known; mask &= mask - 1) {
        uint32_t value =
            sample[(firsts[sum->counter.block] + __builtin_ctzll(mask)) * BLOCK_VALUES + sum->counter.index];
        sum->value += value;
        sum->is_known = value != UINT32_MAX;
    }
}

static int vinstr_sample(MaliReader *reader, const MaliChip *chip, MaliSum *sums, size_t count)
{
    VinstrSample taken;
    if (ioctl(reader->fd, READER_DUMP, 0) < 0)
        return -errno;
    int r = mali_reader_await(reader);
    if (r < 0)
        return r;
    if (ioctl(reader->fd, READER_GET_BUFFER, &taken) < 0)
        return -errno;
    if (taken.index >= reader->ring_bytes / reader->step)
        return -EBADMSG;
    for (size_t i = 0; i < count; i++)
        sum_up((const void *)(reader->ring + taken.index * reader->step), chip, &sums[i]);
    return ioctl(reader->fd, READER_PUT_BUFFER, &taken) < 0 ? -errno : 0;
}

const MaliInterface mali_vinstr = {"vinstr", vinstr_open, vinstr_sample};
