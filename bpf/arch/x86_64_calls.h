/* The numbers of x86_64's system calls that can wait. */
#pragma once

#include "bpf/arch/system_calls.h"

static const __u8 arch_call_kinds[ARCH_CALL_LIMIT] = {
    [23] = CALL_AWAITS_WORK,   /* select */
    [34] = CALL_AWAITS_WORK,   /* pause */
    [35] = CALL_AWAITS_WORK,   /* nanosleep */
    [43] = CALL_AWAITS_WORK,   /* accept */
    [70] = CALL_AWAITS_WORK,   /* msgrcv */
    [128] = CALL_AWAITS_WORK,  /* rt_sigtimedwait */
    [130] = CALL_AWAITS_WORK,  /* rt_sigsuspend */
    [208] = CALL_AWAITS_WORK,  /* io_getevents */
    [219] = CALL_AWAITS_WORK,  /* restart_syscall */
    [230] = CALL_AWAITS_WORK,  /* clock_nanosleep */
    [232] = CALL_AWAITS_WORK,  /* epoll_wait */
    [243] = CALL_AWAITS_WORK,  /* mq_timedreceive */
    [270] = CALL_AWAITS_WORK,  /* pselect6 */
    [281] = CALL_AWAITS_WORK,  /* epoll_pwait */
    [288] = CALL_AWAITS_WORK,  /* accept4 */
    [333] = CALL_AWAITS_WORK,  /* io_pgetevents */
    [426] = CALL_AWAITS_WORK,  /* io_uring_enter */
    [441] = CALL_AWAITS_WORK,  /* epoll_pwait2 */
    [0] = CALL_READS,          /* read */
    [17] = CALL_READS,         /* pread64 */
    [19] = CALL_READS,         /* readv */
    [45] = CALL_READS,         /* recvfrom */
    [47] = CALL_READS,         /* recvmsg */
    [217] = CALL_READS,        /* getdents64 */
    [275] = CALL_READS,        /* splice */
    [295] = CALL_READS,        /* preadv */
    [299] = CALL_READS,        /* recvmmsg */
    [327] = CALL_READS,        /* preadv2 */
    [1] = CALL_WRITES,         /* write */
    [18] = CALL_WRITES,        /* pwrite64 */
    [20] = CALL_WRITES,        /* writev */
    [40] = CALL_WRITES,        /* sendfile */
    [42] = CALL_WRITES,        /* connect */
    [44] = CALL_WRITES,        /* sendto */
    [46] = CALL_WRITES,        /* sendmsg */
    [74] = CALL_WRITES,        /* fsync */
    [75] = CALL_WRITES,        /* fdatasync */
    [77] = CALL_WRITES,        /* ftruncate */
    [277] = CALL_WRITES,       /* sync_file_range */
    [285] = CALL_WRITES,       /* fallocate */
    [296] = CALL_WRITES,       /* pwritev */
    [306] = CALL_WRITES,       /* syncfs */
    [307] = CALL_WRITES,       /* sendmmsg */
    [328] = CALL_WRITES,       /* pwritev2 */
    [7] = CALL_POLLS,          /* poll */
    [271] = CALL_POLLS,        /* ppoll */
    [202] = CALL_FUTEX,        /* futex */
    [65] = CALL_LOCKS,         /* semop */
    [72] = CALL_LOCKS,         /* fcntl */
    [73] = CALL_LOCKS,         /* flock */
    [220] = CALL_LOCKS,        /* semtimedop */
    [58] = CALL_AWAITS_CHILD,  /* vfork */
    [61] = CALL_AWAITS_CHILD,  /* wait4 */
    [247] = CALL_AWAITS_CHILD, /* waitid */
};

/* Of a task's user registers. */
static __always_inline SystemCall arch_system_call(const struct pt_regs *registers)
{
    if (!arch_is_in_system_call(registers) || arch_is_compat_mode(registers))
        return (SystemCall){.kind = CALL_OTHER};
    return system_call_make(arch_call_kinds, registers->orig_ax, registers->di, registers->si, registers->dx);
}
