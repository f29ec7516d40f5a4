#include "kgsl.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/uio.h>

#include "plan.h"

enum {
    VBIF = 0x0D,
    VBIF_PWR = 0x0E,
    ALWAYSON = 0x1B,
    GROUPS = 0x39,
    REGISTERS = 24,
    READ_LIMIT = 100,
};
#define FREE UINT32_MAX
#define SOMEBODY_ELSES 1000

static const uint8_t a6xx_registers[GROUPS] = {14, 4, 8, 8, 6, 6, 4, 4, 12, 12, 24, 8, 0, 4, 3, [0x17] = 2, 5, 4, 4, 1};
static const uint8_t a7xx_registers[GROUPS] = {14, 4, 8, 8, 6,          6, 4, 4, 12, 12, 24, 8, 0, 4, 5, [0x17] = 2,
                                               5,  4, 4, 1, [0x2B] = 4, 7, 8, 8, 6,  6,  12, 2, 4, 4, 4, 6};

typedef struct Register {
    uint32_t countable, users;
    uint64_t per_second, start;
    int64_t since_ns;
} Register;

struct KgslFile {
    uint32_t held[GROUPS][REGISTERS];
};

static Register registers[GROUPS][REGISTERS];
static int64_t resets;

static uint32_t register_count(uint64_t group)
{
    return (plan_get(0, "kgsl") >> 24 == 6 ? a6xx_registers : a7xx_registers)[group];
}

static int find(uint64_t group, uint64_t countable)
{
    for (int i = 0; i < REGISTERS; i++)
        if (registers[group][i].users && registers[group][i].countable == countable)
            return i;
    return -1;
}

static int reserve(uint32_t group, uint32_t countable)
{
    int at = find(group, countable);
    for (int i = (int)plan_get(0, "kgsl.taken.%u", group); at < 0 && i < (int)register_count(group); i++)
        if (!registers[group][i].users) {
            int64_t rate = plan_get((group + 1) * 1000000 + countable * 1000, "kgsl.%u.%u", group, countable);
            /* It starts close below 2^32, so that the low half soon wraps. */
            registers[group][at = i] = (Register){countable, 0, (uint64_t)rate, 0x7FFFF0000, plan_worked_ns()};
        }
    if (at < 0)
        return -EBUSY;
    registers[group][at].users++;
    return at;
}

int kgsl_open(KgslFile **ret)
{
    plan_refresh();
    int error = plan_get(0, "kgsl") ? (int)plan_get(0, "kgsl.open_errno") : ENOENT;
    if (error)
        return -error;
    /* The kernel keeps these for scaling the bus. */
    static const uint32_t beats[] = {34, 35, 46, 47};
    for (size_t i = 0; i < COUNT(beats); i++)
        if (find(VBIF, beats[i]) < 0)
            reserve(VBIF, beats[i]);
    plan_log("kgsl open");
    *ret = calloc(1, sizeof **ret);
    return *ret ? 0 : -ENOMEM;
}

void kgsl_close(KgslFile *file)
{
    for (uint32_t group = 0; group < GROUPS; group++)
        for (int i = 0; i < REGISTERS; i++)
            for (; file->held[group][i]; file->held[group][i]--, registers[group][i].users--)
                plan_log("kgsl release %u %u", group, registers[group][i].countable);
    plan_log("kgsl close");
    free(file);
}

static bool copy(pid_t caller, uint64_t address, void *bytes, size_t size, bool is_out)
{
    if (!address)
        return false;
    if (!caller)
        return memcpy(is_out ? (void *)address : bytes, is_out ? bytes : (void *)address, size);
    struct iovec here = {bytes, size}, there = {(void *)address, size};
    return (is_out ? process_vm_writev : process_vm_readv)(caller, &here, 1, &there, 1, 0) == (ssize_t)size;
}

static int get_property(pid_t caller, const uint8_t *argument)
{
    uint8_t value[40] = {0};
    size_t size = sizeof value, room = peek(argument, 16, 8);
    if (peek(argument, 0, 4) == 0x01) {
        poke(value, 0, 4, 1);
        poke(value, 4, 4, (uint64_t)plan_get(0, "kgsl"));
        poke(value, 8, 4, 1);
        poke(value, 32, 8, 1 << 20);
    } else if (peek(argument, 0, 4) == 0x29 && plan_get(0, "kgsl.model")) {
        size = 32;
        memcpy(value, "Adreno740v2", 12);
    } else {
        return -ENODEV;
    }
    return copy(caller, peek(argument, 8, 8), value, size < room ? size : room, true) ? 0 : -EFAULT;
}

static int get(KgslFile *file, uint8_t *argument)
{
    uint32_t group = peek(argument, 0, 4), countable = peek(argument, 4, 4);
    if (group >= GROUPS || ((group == VBIF_PWR || group == ALWAYSON) && countable >= register_count(group)))
        return -EINVAL;
    int at = reserve(group, countable);
    if (at < 0)
        return at;
    file->held[group][at]++;
    poke(argument, 8, 4, 0x400 + 2 * (group * REGISTERS + at));
    poke(argument, 12, 4, 0x401 + 2 * (group * REGISTERS + at));
    plan_log("kgsl reserve %u %u", group, countable);
    return 0;
}

static int put(KgslFile *file, const uint8_t *argument)
{
    uint32_t group = peek(argument, 0, 4), countable = peek(argument, 4, 4);
    int at = group < GROUPS ? find(group, countable) : -1;
    if (at < 0 || !file->held[group][at])
        return -ENODEV;
    file->held[group][at]--;
    registers[group][at].users--;
    plan_log("kgsl release %u %u", group, countable);
    return 0;
}

static int query(pid_t caller, uint8_t *argument)
{
    uint32_t group = peek(argument, 0, 4), room = peek(argument, 16, 4), countables[REGISTERS];
    if (group >= GROUPS)
        return -EINVAL;
    uint32_t count = register_count(group);
    poke(argument, 20, 4, count);
    if (!room || !peek(argument, 8, 8))
        return 0;
    for (uint32_t i = 0; i < count; i++)
        countables[i] = registers[group][i].users                 ? registers[group][i].countable
                        : i < plan_get(0, "kgsl.taken.%u", group) ? SOMEBODY_ELSES + i
                                                                  : FREE;
    return copy(caller, peek(argument, 8, 8), countables, 4 * (count < room ? count : room), true) ? 0 : -EFAULT;
}

static uint64_t value_of(const Register *read, int64_t now_ns)
{
    return read->start + plan_count(read->per_second, now_ns - read->since_ns);
}

static void reset(int64_t now_ns)
{
    for (int group = 0; group < GROUPS; group++)
        for (int i = 0; i < REGISTERS; i++) {
            registers[group][i].start = 0;
            registers[group][i].since_ns = now_ns;
        }
}

/* The driver reads the low half just before it wraps, and the high half just after. */
static uint64_t read_torn(const Register *read)
{
    uint64_t value = value_of(read, plan_worked_ns()), last = value | UINT32_MAX;
    if (last - value > read->per_second / 20)
        return value;
    while (value_of(read, plan_worked_ns()) <= last)
        continue;
    plan_log("kgsl tear");
    return last + (UINT64_C(1) << 32);
}

static int read_values(pid_t caller, const uint8_t *argument)
{
    uint8_t entries[READ_LIMIT][16];
    uint64_t address = peek(argument, 0, 8), count = peek(argument, 8, 4);
    plan_log("kgsl read %u", (unsigned)count);
    int error = plan_get(0, "kgsl.closed") ? EPERM : (int)plan_get(0, "kgsl.read_errno");
    if (error)
        return -error;
    if (!count || count > READ_LIMIT || !address)
        return -EINVAL;
    if (!copy(caller, address, entries, count * 16, false))
        return -EFAULT;

    int64_t now_ns = plan_worked_ns();
    if (resets != plan_get(0, "kgsl.resets"))
        reset(now_ns);
    resets = plan_get(0, "kgsl.resets");
    uint64_t tears_from = (uint64_t)plan_get(-1, "kgsl.tear");
    for (size_t i = 0; i < count; i++) {
        uint64_t group = peek(entries[i], 0, 4);
        if (group >= GROUPS)
            return -EINVAL;
        int at = find(group, peek(entries[i], 4, 4));
        const Register *found = at < 0 ? NULL : &registers[group][at];
        poke(entries[i], 8, 8,
             !found                            ? 0
             : found->per_second >= tears_from ? read_torn(found)
                                               : value_of(found, now_ns));
    }
    return copy(caller, address, entries, count * 16, true) ? 0 : -EFAULT;
}

int kgsl_ioctl(KgslFile *file, uint32_t request, pid_t caller, uint64_t argument)
{
    plan_refresh();
    uint8_t bytes[32];
    size_t size = request >> 16 & 0x3FFF;
    if (size > sizeof bytes)
        return -ENOTTY;
    if (!copy(caller, argument, bytes, size, false))
        return -EFAULT;
    int r;
    switch (request) {
    case 0xC0180902:
        return get_property(caller, bytes);
    case 0x40100939:
        return put(file, bytes);
    case 0xC018093B:
        return read_values(caller, bytes);
    case 0xC0140938:
        r = get(file, bytes);
        break;
    case 0xC020093A:
        r = query(caller, bytes);
        break;
    default:
        return -ENOTTY;
    }
    return r < 0 || copy(caller, argument, bytes, size, true) ? r : -EFAULT;
}
