/* The numbers of arm64's system calls that can wait. */
#pragma once

#include "bpf/arch/system_calls.h"

static const __u8 arch_call_kinds[ARCH_CALL_LIMIT] = {
    [4] = CALL_AWAITS_WORK,    /* io_getevents */
    [22] = CALL_AWAITS_WORK,   /* epoll_pwait */
    [72] = CALL_AWAITS_WORK,   /* pselect6 */
    [101] = CALL_AWAITS_WORK,  /* nanosleep */
    [115] = CALL_AWAITS_WORK,  /* clock_nanosleep */
    [128] = CALL_AWAITS_WORK,  /* restart_syscall */
    [133] = CALL_AWAITS_WORK,  /* rt_sigsuspend */
    [137] = CALL_AWAITS_WORK,  /* rt_sigtimedwait */
    [183] = CALL_AWAITS_WORK,  /* mq_timedreceive */
    [188] = CALL_AWAITS_WORK,  /* msgrcv */
    [202] = CALL_AWAITS_WORK,  /* accept */
    [242] = CALL_AWAITS_WORK,  /* accept4 */
    [292] = CALL_AWAITS_WORK,  /* io_pgetevents */
    [426] = CALL_AWAITS_WORK,  /* io_uring_enter */
    [441] = CALL_AWAITS_WORK,  /* epoll_pwait2 */
    [61] = CALL_READS,         /* getdents64 */
    [63] = CALL_READS,         /* read */
    [65] = CALL_READS,         /* readv */
    [67] = CALL_READS,         /* pread64 */
    [69] = CALL_READS,         /* preadv */
    [76] = CALL_READS,         /* splice */
    [207] = CALL_READS,        /* recvfrom */
    [212] = CALL_READS,        /* recvmsg */
    [243] = CALL_READS,        /* recvmmsg */
    [286] = CALL_READS,        /* preadv2 */
    [46] = CALL_WRITES,        /* ftruncate */
    [47] = CALL_WRITES,        /* fallocate */
    [64] = CALL_WRITES,        /* write */
    [66] = CALL_WRITES,        /* writev */
    [68] = CALL_WRITES,        /* pwrite64 */
    [70] = CALL_WRITES,        /* pwritev */
    [71] = CALL_WRITES,        /* sendfile */
    [82] = CALL_WRITES,        /* fsync */
    [83] = CALL_WRITES,        /* fdatasync */
    [84] = CALL_WRITES,        /* sync_file_range */
    [203] = CALL_WRITES,       /* connect */
    [206] = CALL_WRITES,       /* sendto */
    [211] = CALL_WRITES,       /* sendmsg */
    [267] = CALL_WRITES,       /* syncfs */
    [269] = CALL_WRITES,       /* sendmmsg */
    [287] = CALL_WRITES,       /* pwritev2 */
    [73] = CALL_POLLS,         /* ppoll */
    [98] = CALL_FUTEX,         /* futex */
    [25] = CALL_LOCKS,         /* fcntl */
    [32] = CALL_LOCKS,         /* flock */
    [192] = CALL_LOCKS,        /* semtimedop */
    [193] = CALL_LOCKS,        /* semop */
    [95] = CALL_AWAITS_CHILD,  /* waitid */
    [260] = CALL_AWAITS_CHILD, /* wait4 */
};

/* Of a task's user registers. */
static __always_inline SystemCall arch_system_call(const struct pt_regs *registers)
{
    if (!arch_is_in_system_call(registers) || arch_is_compat_mode(registers))
        return (SystemCall){.kind = CALL_OTHER};
    return system_call_make(arch_call_kinds, (__u32)registers->syscallno, registers->orig_x0, registers->regs[1],
                            registers->regs[2]);
}
