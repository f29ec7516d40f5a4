/* kinstr_prfcnt speaks in lists of items, whose size the kernel chooses. A sample's list says where its blocks are. */
#include <fcntl.h>
#include <sys/ioctl.h>

#include "source/gpu/mali_reader.h"

#define MAX_ITEMS 1024
#define MAX_ITEM_BYTES 1024

enum {
    ITEM_END = 0,
    ITEM_BLOCK_KIND = 0, /* in the enumeration, which is therefore walked by its count */
    ITEM_MODE = 0x1000,
    ITEM_ENABLE = 0x1001,
    ITEM_SAMPLE = 0x2000,
    ITEM_BLOCK = 0x2002,
};

enum {
    COMMAND_START = 1,
    COMMAND_SAMPLE = 3,
};

#define SAMPLE_SPOILT (1u << 0 | 1u << 30) /* an overflow, or an error */

typedef struct List {
    uint32_t first, second;
    uint64_t items;
} List;

/* Of the enumeration, and of a request. */
typedef struct BlockItem {
    uint16_t type, version;
    uint32_t padding;
    uint8_t block, set;
    uint16_t more_padding, instances, values;
    uint64_t mask[2];
} BlockItem;

/* Of a sample's list. */
typedef struct SampleItem {
    uint16_t type, version;
    uint32_t padding;
    uint8_t block, index, set, more_padding;
    uint32_t state, values_at;
    uint32_t unused[5];
    uint32_t flags;
} SampleItem;

typedef struct KinstrCommand {
    uint16_t number;
    uint64_t tag;
} KinstrCommand;

typedef struct KinstrSample {
    uint64_t sequence, list_at;
} KinstrSample;

#define KINSTR_ENUMERATE _IOWR(KBASE_IOCTL, 0x38, List)
#define KINSTR_SETUP _IOWR(KBASE_IOCTL, 0x39, List)
#define KINSTR_COMMAND _IOW(0xbf, 0x00, KinstrCommand)
#define KINSTR_GET_SAMPLE _IOR(0xbf, 0x01, KinstrSample)
#define KINSTR_PUT_SAMPLE _IOW(0xbf, 0x10, KinstrSample)

/* Adds an item that enables all that a kind of block has, for each kind. Returns their number. */
static int enumerate(MaliReader *reader, int device_fd, BlockItem *enabling)
{
    List list = {0};
    if (ioctl(device_fd, KINSTR_ENUMERATE, &list) < 0)
        return -errno;
    size_t item_bytes = list.first, item_count = list.second;
    if (item_bytes < sizeof(BlockItem) || item_bytes > MAX_ITEM_BYTES || !item_count || item_count > MAX_ITEMS)
        return -EBADMSG;
    AUTO(free) uint8_t *items = calloc(item_count, item_bytes);
    list.items = (uintptr_t)items;
    if (!items || ioctl(device_fd, KINSTR_ENUMERATE, &list) < 0)
        return -errno;

    int count = 0;
    for (size_t i = 0; i < item_count; i++) {
        BlockItem item;
        memcpy(&item, items + i * item_bytes, sizeof item);
        if (item.type != ITEM_BLOCK_KIND || !item.instances || !item.values || item.set ||
            item.block >= MALI_BLOCK_COUNT || reader->values[item.block])
            continue;
        reader->values[item.block] = item.values;
        enabling[count++] = (BlockItem){.type = ITEM_ENABLE, .block = item.block, .mask = {item.mask[0], item.mask[1]}};
    }
    return count ?: -EBADMSG;
}

static int command(const MaliReader *reader, uint16_t number)
{
    KinstrCommand sent;
    memset(&sent, 0, sizeof sent);
    sent.number = number;
    return ioctl(reader->fd, KINSTR_COMMAND, &sent) < 0 ? -errno : 0;
}

static int kinstr_open(MaliReader *reader, int device_fd, UNUSED const MaliChip *chip)
{
    BlockItem request[MALI_BLOCK_COUNT + 2] = {{.type = ITEM_MODE}}; /* manual; and the list ends in a zeroed item */
    int count = enumerate(reader, device_fd, request + 1);
    if (count < 0)
        return count;
    List list = {(uint32_t)count + 2, sizeof *request, (uintptr_t)request};
    reader->fd = ioctl(device_fd, KINSTR_SETUP, &list);
    if (reader->fd < 0 || fcntl(reader->fd, F_SETFD, FD_CLOEXEC) < 0)
        return -errno;
    reader->step = list.first;
    if (reader->step < sizeof(SampleItem))
        return -EBADMSG;
    int r = mali_reader_map(reader, list.second);
    if (r < 0)
        return r;
    return command(reader, COMMAND_START);
}

/* Early drivers list a block for each bit of the core mask. Those of absent cores hold zeros. */
static bool add_block(const MaliReader *reader, const SampleItem *item, MaliSum *sums, size_t count)
{
    size_t values = item->block < MALI_BLOCK_COUNT && !item->set ? reader->values[item->block] : 0;
    if (item->values_at + values * sizeof(uint64_t) > reader->ring_bytes)
        return false;
    for (MaliSum *sum = sums; sum < sums + count; sum++)
        if (sum->counter.block == item->block && sum->counter.index < values) {
            uint64_t value;
            memcpy(&value, reader->ring + item->values_at + sum->counter.index * sizeof value, sizeof value);
            sum->value += value;
            sum->is_known = true;
        }
    return true;
}

static int add_sample(const MaliReader *reader, uint64_t at, MaliSum *sums, size_t count)
{
    bool is_spoilt = false;
    for (size_t i = 0; i < count; i++)
        sums[i] = (MaliSum){.counter = sums[i].counter};
    for (SampleItem item;; at += reader->step) {
        if (at > reader->ring_bytes || reader->ring_bytes - at < sizeof item)
            return -EBADMSG;
        memcpy(&item, reader->ring + at, sizeof item);
        if (item.type == ITEM_END)
            break;
        is_spoilt |= item.type == ITEM_SAMPLE && item.flags & SAMPLE_SPOILT;
        if (item.type == ITEM_BLOCK && !add_block(reader, &item, sums, count))
            return -EBADMSG;
    }
    for (size_t i = 0; i < count; i++)
        sums[i].is_known &= !is_spoilt;
    return 0;
}

static int kinstr_sample(MaliReader *reader, UNUSED const MaliChip *chip, MaliSum *sums, size_t count)
{
    KinstrSample taken = {0};
    int r = command(reader, COMMAND_SAMPLE);
    if (r < 0)
        return r;
    r = mali_reader_await(reader);
    if (r < 0)
        return r;
    if (ioctl(reader->fd, KINSTR_GET_SAMPLE, &taken) < 0)
        return -errno;
    r = add_sample(reader, taken.list_at, sums, count);
    return ioctl(reader->fd, KINSTR_PUT_SAMPLE, &taken) < 0 ? -errno : r;
}

const MaliInterface mali_kinstr = {"kinstr_prfcnt", kinstr_open, kinstr_sample};
