#include "mali.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plan.h"

enum {
    FRONT_END,
    TILER,
    MEMORY,
    SHADER,
    FIRMWARE,
    TYPES
};
typedef enum Kind {
    DEVICE,
    VINSTR,
    KINSTR
} Kind;

enum {
    /* Larger than today's, as a later kernel's may be. */
    ENUM_ITEM = 40,
    METADATA_ITEM = 56,
    KINSTR_BUFFERS = 4,
    KINSTR_ITEMS = 96,
    KINSTR_SAMPLE = KINSTR_ITEMS * (METADATA_ITEM + 128 * 8),
    GARBAGE = 0x1BADC0DE,
};

struct MaliFile {
    Kind kind;
    int fd, ring_fd;
    bool has_version, has_flags, is_started, is_held;
    uint8_t *ring;
    size_t sample_size, buffers, written, taken;
    uint64_t enabled[TYPES][2], per_second[TYPES][128];
    int64_t worked_ns, sampled_ns, times_ns[32];
};

static bool is_csf(void)
{
    return plan_get(0, "mali") == 1;
}

static bool version_is_from(int jm_minor, int csf_minor)
{
    return plan_get(0, "mali.minor") >= (is_csf() ? csf_minor : jm_minor);
}

static uint64_t present(int type)
{
    if (type == SHADER)
        return (uint64_t)plan_get(1, "mali.cores");
    return type == MEMORY ? (UINT64_C(1) << plan_get(1, "mali.slices")) - 1 : type != FIRMWARE || is_csf();
}

static int slots(int type)
{
    return present(type) ? 64 - __builtin_clzll(present(type)) : 0;
}

static MaliFile *file_new(Kind kind, size_t sample_size, size_t buffers)
{
    MaliFile *file = malloc(sizeof *file);
    if (!file)
        abort();
    *file = (MaliFile){kind,
                       eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE),
                       .sample_size = sample_size,
                       .buffers = buffers,
                       .worked_ns = plan_worked_ns(),
                       .sampled_ns = plan_now_ns()};
    plan_log("mali open %s", kind == DEVICE ? "device" : kind == VINSTR ? "vinstr" : "kinstr");
    if (kind == DEVICE)
        return file;
    file->ring_fd = memfd_create("mali", MFD_CLOEXEC);
    if (ftruncate(file->ring_fd, (off_t)(sample_size * buffers)) < 0)
        abort();
    file->ring = mmap(NULL, sample_size * buffers, PROT_READ | PROT_WRITE, MAP_SHARED, file->ring_fd, 0);
    for (int type = 0; type < TYPES; type++)
        for (int i = 4; i < 128; i++)
            file->per_second[type][i] = (uint64_t)plan_get((type + 1) * 1000000 + i * 1000, "mali.%d.%d", type, i);
    return file;
}

int mali_open(MaliFile **ret)
{
    plan_refresh();
    int error = plan_get(0, "mali") ? (int)plan_get(0, "mali.open_errno") : ENOENT;
    if (!error)
        *ret = file_new(DEVICE, 0, 0);
    return -error;
}

void mali_close(MaliFile *file)
{
    plan_log("mali close");
    if (file->ring) {
        munmap(file->ring, file->sample_size * file->buffers);
        close(file->ring_fd);
    }
    free(file);
}

int mali_fd(const MaliFile *file)
{
    return file->fd;
}

int mali_mapping(const MaliFile *file, size_t size, int protection, int64_t offset)
{
    size_t page = (size_t)getpagesize(), whole = file->sample_size * file->buffers;
    if (file->kind == VINSTR)
        size = (size + page - 1) / page * page;
    return file->kind == DEVICE || size != whole || offset || protection != PROT_READ ? -EINVAL : file->ring_fd;
}

/* The values of one block. The nth instance does n parts of the work, so that no one can stand for the others. */
static void fill_block(const MaliFile *file, int type, int slot, int64_t worked_ns, uint8_t *values)
{
    uint64_t mask = present(type), count = (uint64_t)__builtin_popcountll(mask), parts = count * (count + 1) / 2;
    uint64_t part = (uint64_t)__builtin_popcountll(mask << (63 - slot));
    size_t width = file->kind == VINSTR ? 4 : 8, value_count = (size_t)plan_get(64, "mali.values");
    bool saturates = plan_get(0, "mali.saturate");
    for (size_t i = 0; i < value_count; i++) {
        uint64_t rate = file->per_second[type][i] * part;
        uint64_t value = plan_count(rate, worked_ns) / parts - plan_count(rate, file->worked_ns) / parts;
        if (saturates || (width == 4 && value > UINT32_MAX))
            value = UINT32_MAX;
        if (!(file->enabled[type][i / 64] >> i % 64 & 1))
            value = 0;
        poke(values, i * width, width, i < 4 || !(mask >> slot & 1) ? GARBAGE : value);
    }
}

static void fill_vinstr(const MaliFile *file, uint8_t *sample, int64_t worked_ns)
{
    for (int type = FRONT_END; type <= SHADER; type++)
        for (int slot = 0; slot < slots(type); slot++, sample += 256) {
            fill_block(file, type, slot, worked_ns, sample);
            uint64_t mask = 0;
            for (int bit = 0; bit < 16; bit++)
                mask |= (file->enabled[type][0] >> 4 * bit & 1) << bit;
            poke(sample, 8, 4, mask);
        }
}

static void fill_kinstr(const MaliFile *file, uint8_t *item, int64_t worked_ns, int64_t now_ns)
{
    uint8_t *values = item + KINSTR_ITEMS * METADATA_ITEM;
    memset(item, 0, KINSTR_ITEMS * METADATA_ITEM);
    poke(item, 0, 2, 0x2000);
    poke(item, 8, 8, (uint64_t)file->sampled_ns);
    poke(item, 16, 8, (uint64_t)now_ns);
    poke(item, 24, 8, file->written);
    poke(item, 40, 4, (uint64_t)(plan_get(0, "mali.flags") | plan_get(0, "mali.saturate")));
    item += METADATA_ITEM;
    poke(item, 0, 2, 0x2001);
    poke(item, 8, 4, 1);
    poke(item, 16, 8, plan_count(800000000, worked_ns - file->worked_ns));
    for (int type = 0; type < TYPES; type++)
        for (int slot = 0; slot < slots(type); slot++) {
            if (!(present(type) >> slot & 1) || !(file->enabled[type][0] | file->enabled[type][1]))
                continue;
            item += METADATA_ITEM;
            poke(item, 0, 2, 0x2002);
            poke(item, 8, 1, (uint64_t)type);
            poke(item, 9, 1, (uint64_t)slot);
            poke(item, 12, 4, version_is_from(41, 23) ? 0x15 : 0);
            poke(item, 16, 4, (uint64_t)(values - file->ring));
            fill_block(file, type, slot, worked_ns, values);
            values += 128 * 8;
        }
}

static int discard(MaliFile *file)
{
    file->worked_ns = plan_worked_ns();
    file->sampled_ns = plan_now_ns();
    return 0;
}

static int dump(MaliFile *file)
{
    plan_log("mali dump");
    if (plan_get(0, "mali.dump_errno") || plan_get(0, "mali.mute"))
        return -(int)plan_get(0, "mali.dump_errno");
    if (file->written - file->taken == file->buffers)
        return -EBUSY;
    size_t index = file->written % file->buffers;
    int64_t worked_ns = plan_worked_ns(), now_ns = plan_now_ns();
    if (file->kind == VINSTR)
        fill_vinstr(file, file->ring + index * file->sample_size, worked_ns);
    else
        fill_kinstr(file, file->ring + index * file->sample_size, worked_ns, now_ns);
    file->worked_ns = worked_ns;
    file->times_ns[index] = file->sampled_ns = now_ns;
    file->written++;
    return eventfd_write(file->fd, 1);
}

static int hold(MaliFile *file)
{
    if (file->is_held || file->taken == file->written)
        return file->is_held ? -EBUSY : -EAGAIN;
    file->is_held = true;
    return 0;
}

static int put_back(MaliFile *file, bool is_the_one)
{
    if (!file->is_held || !is_the_one)
        return file->is_held ? -EINVAL : -EPERM;
    file->is_held = false;
    file->taken++;
    return eventfd_read(file->fd, &(eventfd_t){0});
}

static int vinstr_ioctl(MaliFile *file, uint32_t request, void *argument)
{
    size_t index = file->taken % file->buffers;
    int r;
    switch (request) {
    case 0x4004BEFF:
        poke(argument, 0, 4, 1);
        return 0;
    case 0x8004BE00:
        poke(argument, 0, 4, (uint64_t)plan_get(5, "mali.hwver"));
        return 0;
    case 0x8004BE01:
        poke(argument, 0, 4, file->sample_size);
        return 0;
    case 0x4004BE10:
        return dump(file);
    case 0x4004BE11:
        return discard(file);
    case 0x8010BE20:
        r = hold(file);
        if (r == 0) {
            poke(argument, 0, 8, (uint64_t)file->times_ns[index]);
            poke(argument, 8, 4, 0);
            poke(argument, 12, 4, index);
        }
        return r;
    case 0x4010BE21:
        return put_back(file, peek(argument, 12, 4) == index);
    default:
        return -EINVAL;
    }
}

static int kinstr_command(MaliFile *file, uint64_t command)
{
    if (command == 1) {
        file->is_started = true;
        return discard(file);
    }
    if (!file->is_started || (command != 2 && command != 3 && command != 5))
        return -EINVAL;
    file->is_started = command != 2;
    return command == 5 ? discard(file) : dump(file);
}

static int kinstr_ioctl(MaliFile *file, uint32_t request, void *argument)
{
    size_t offset = file->taken % file->buffers * file->sample_size;
    if (request == 0x4010BF00)
        return kinstr_command(file, peek(argument, 0, 2));
    if (request == 0x4010BF10)
        return put_back(file, peek(argument, 0, 8) == file->taken && peek(argument, 8, 8) == offset);
    int r = request == 0x8010BF01 ? hold(file) : -EINVAL;
    if (r == 0) {
        poke(argument, 0, 8, file->taken);
        poke(argument, 8, 8, offset);
    }
    return r;
}

static int check_version(MaliFile *file, bool asks_csf, void *argument)
{
    /* A CSF driver keeps JM's number, and does nothing with it. */
    if (asks_csf != is_csf())
        return asks_csf ? -EPERM : 0;
    uint64_t major = (uint64_t)plan_get(0, "mali"), minor = (uint64_t)plan_get(0, "mali.minor");
    if (peek(argument, 0, 2) != major || peek(argument, 2, 2) > minor)
        poke(argument, 0, 4, major | minor << 16);
    file->has_version = true;
    return 0;
}

static int get_properties(const void *argument)
{
    uint8_t bytes[4096];
    FILE *file = fopen(plan_path("gpuprops"), "re");
    if (!file)
        abort();
    size_t size = fread(bytes, 1, sizeof bytes, file), room = peek(argument, 8, 4);
    fclose(file);
    if (peek(argument, 12, 4) || (room && room < size))
        return -EINVAL;
    if (room)
        memcpy((void *)peek(argument, 0, 8), bytes, size);
    return (int)size;
}

static int set_up_vinstr(const void *argument, MaliFile **ret)
{
    static const int types[] = {FRONT_END, SHADER, TILER, MEMORY};
    size_t buffers = peek(argument, 0, 4);
    if (version_is_from(40, 21) || plan_get(64, "mali.values") > 64)
        return -ENOTTY;
    if (buffers < 1 || buffers > 32)
        return -EINVAL;
    if (buffers > (size_t)plan_get(32, "mali.buffers"))
        return -ENOMEM;
    *ret = file_new(VINSTR, 256 * (size_t)(2 + slots(MEMORY) + slots(SHADER)), buffers);
    for (size_t i = 0; i < COUNT(types); i++)
        for (int counter = 0; counter < 64; counter++)
            (*ret)->enabled[types[i]][0] |= (peek(argument, 4 + 4 * i, 4) >> counter / 4 & 1) << counter;
    return (*ret)->fd;
}

static int enumerate(void *argument)
{
    enum {
        ITEMS = TYPES + 4
    };
    uint8_t *item = (uint8_t *)peek(argument, 8, 8);
    if (!item) {
        poke(argument, 0, 4, ENUM_ITEM);
        poke(argument, 4, 4, ITEMS);
        return 0;
    }
    if (peek(argument, 0, 4) != ENUM_ITEM || peek(argument, 4, 4) != ITEMS)
        return -EINVAL;
    memset(item, 0, ITEMS * ENUM_ITEM);
    for (uint64_t kind = 0; kind < 2; kind++, item += ENUM_ITEM) {
        poke(item, 0, 2, 0x0001);
        poke(item, 8, 2, kind);
        poke(item, 12, 4, 1);
    }
    poke(item, 0, 2, 0x0002);
    poke(item, 8, 4, 1);
    uint64_t values = (uint64_t)plan_get(64, "mali.values");
    for (int type = 0; type < TYPES; type++) {
        item += ENUM_ITEM;
        poke(item, 8, 1, (uint64_t)type);
        poke(item, 12, 2, (uint64_t)__builtin_popcountll(present(type)));
        poke(item, 14, 2, values);
        memset(item + 16, 0xFF, values / 8);
    }
    return 0;
}

static int set_up_kinstr(void *argument, MaliFile **ret)
{
    size_t count = peek(argument, 0, 4), step = peek(argument, 4, 4);
    const uint8_t *item = (const uint8_t *)peek(argument, 8, 8);
    uint64_t enabled[TYPES][2] = {{0}};
    int modes = 0;
    if (count < 2 || step < 32 || peek(item, (count - 1) * step, 4))
        return -EINVAL;
    for (size_t i = 0; i < count - 1; i++, item += step) {
        uint64_t kind = peek(item, 0, 4), which = peek(item, 8, 1);
        if (kind == 0x1001 && which < TYPES && present((int)which) && peek(item, 9, 1) == 0)
            memcpy(enabled[which], item + 16, 16);
        else if ((kind == 0x1000 || kind == 0x1002) && which == 0)
            modes += kind == 0x1000;
        else
            return -EINVAL;
    }
    if (modes != 1)
        return -EINVAL;
    *ret = file_new(KINSTR, KINSTR_SAMPLE, KINSTR_BUFFERS);
    memcpy((*ret)->enabled, enabled, sizeof enabled);
    poke(argument, 0, 4, METADATA_ITEM);
    poke(argument, 4, 4, KINSTR_SAMPLE * KINSTR_BUFFERS);
    return (*ret)->fd;
}

int mali_ioctl(MaliFile *file, uint32_t request, void *argument, MaliFile **ret_reader)
{
    plan_refresh();
    if (file->kind != DEVICE)
        return (file->kind == VINSTR ? vinstr_ioctl : kinstr_ioctl)(file, request, argument);
    if (request == 0xC0048000 || request == 0xC0048034)
        return check_version(file, request == 0xC0048034, argument);
    if (request == 0x40048001 && file->has_version && !file->has_flags) {
        file->has_flags = true;
        plan_log("mali flags %u", (unsigned)peek(argument, 0, 4));
        return -(int)plan_get(0, "mali.flags_errno");
    }
    if (!file->has_flags)
        return -EPERM;
    if (request == 0x40108003)
        return get_properties(argument);
    if (plan_get(0, "mali.setup_errno"))
        return -(int)plan_get(0, "mali.setup_errno");
    if (request == 0x40148008)
        return set_up_vinstr(argument, ret_reader);
    if (request == 0xC0108038 && version_is_from(34, 10))
        return enumerate(argument);
    return request == 0xC0108039 && version_is_from(34, 10) ? set_up_kinstr(argument, ret_reader) : -ENOTTY;
}
