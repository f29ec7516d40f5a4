/* What a task waits for, as far as its state, its system call and that call's descriptor say. */
#pragma once

#include "bpf/ring.h"
#include "bpf/sched_records.h"

#include ARCH_CALLS_HEADER

#define FILE_TYPE_MASK 0170000
#define FILE_TYPE_PIPE 0010000
#define FILE_TYPE_CHARACTERS 0020000
#define FILE_TYPE_SOCKET 0140000

#define FAMILY_UNIX 1
#define FAMILY_IPV4 2
#define FAMILY_IPV6 10

#define POLL_FOR_WRITING 0x4

#define FUTEX_COMMAND_MASK 0x7f
#define FUTEX_PRIVATE 0x80
#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_LOCK_PI2 13

/* The value of a mutex that has waiters, in glibc. For musl's condition variables it is the usual one. */
#define FUTEX_CONTENDED 2

/* musl's mutexes, and robust ones, have this bit and a thread id or another small number. */
#define FUTEX_WAITERS 0x80000000u
#define FUTEX_MOST_OWNER (1 << 22)

#define FUSE_MAGIC 0x65735546

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct super_block {
    unsigned long s_magic;
    char s_id[32];
};

struct in6_addr {
};

struct sock_common {
    __u32 skc_daddr;
    __u16 skc_dport, skc_num;
    unsigned short skc_family;
    struct in6_addr skc_v6_daddr;
};

struct sock {
    struct sock_common __sk_common;
    __u32 sk_max_ack_backlog;
};

struct socket {
    struct sock *sk;
};

struct sockaddr_un {
    char sun_path[108];
};

struct unix_address {
    int len;
    struct sockaddr_un name[1];
};

struct task_struct___with_futex {
    struct {
        struct robust_list_head *robust_list;
    } futex;
};

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};

#pragma clang attribute pop

typedef struct PollEntry {
    int fd;
    short events, answered;
} PollEntry;

static __always_inline SystemCall task_system_call(struct task_struct *task)
{
    if (task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING))
        return (SystemCall){.kind = CALL_OTHER};
    return arch_system_call((void *)bpf_task_pt_regs(task));
}

/* Nothing holds the file, so what is read of it may be another's by now. NULL if there is none. */
static __always_inline struct file *task_file(struct task_struct *task, __u32 fd)
{
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    struct file *file = 0;
    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
    return file;
}

static __always_inline __u32 file_type(struct file *file)
{
    return BPF_CORE_READ(file, f_inode, i_mode) & FILE_TYPE_MASK;
}

static __always_inline struct sock *file_socket(struct file *file)
{
    struct socket *socket = BPF_CORE_READ(file, private_data);
    return BPF_CORE_READ(socket, sk);
}

static __always_inline __u32 socket_family(struct sock *socket)
{
    return BPF_CORE_READ(socket, __sk_common.skc_family);
}

/* 0 unless it is an internet socket that is connected. */
static __always_inline __u16 socket_peer_port(struct sock *socket)
{
    __u32 family = socket_family(socket);
    if (family != FAMILY_IPV4 && family != FAMILY_IPV6)
        return 0;
    return __builtin_bswap16(BPF_CORE_READ(socket, __sk_common.skc_dport));
}

/* An accepted internet socket inherits its listener's backlog. */
static __always_inline int socket_was_accepted(struct sock *socket)
{
    return BPF_CORE_READ(socket, sk_max_ack_backlog) != 0;
}

/* These take NULL. A Unix socket has an address if it was bound or accepted. */
static __always_inline struct unix_address *unix_address_of(struct sock *socket)
{
    return bpf_core_type_exists(struct unix_sock) ? BPF_CORE_READ((struct unix_sock *)socket, addr) : 0;
}

static __always_inline struct sock *unix_peer_of(struct sock *socket)
{
    return bpf_core_type_exists(struct unix_sock) ? BPF_CORE_READ((struct unix_sock *)socket, peer) : 0;
}

/* A client that reads awaits an answer. A server that reads awaits a request, and so has nothing to do. */
static __always_inline WaitKind socket_wait_kind(struct sock *socket, int is_writing)
{
    if (socket_family(socket) == FAMILY_UNIX) {
        if (unix_address_of(unix_peer_of(socket)))
            return WAIT_ON_SOCKET;
        if (!unix_address_of(socket))
            return WAIT_ON_PIPE; /* one of a pair */
        return is_writing ? WAIT_ON_SOCKET : WAIT_ON_WORK;
    }
    int is_client = socket_peer_port(socket) && !socket_was_accepted(socket);
    return is_writing || is_client ? WAIT_ON_SOCKET : WAIT_ON_WORK;
}

/* Terminals, eventfds and the like bring work. So does a file, unless signals cannot end the wait, or it is FUSE's. */
static __always_inline WaitKind file_wait_kind(struct file *file, int is_writing, int is_uninterruptible)
{
    __u32 type = file_type(file);
    if (type == FILE_TYPE_SOCKET)
        return socket_wait_kind(file_socket(file), is_writing);
    if (type == FILE_TYPE_PIPE)
        return WAIT_ON_PIPE;
    if (!is_uninterruptible && BPF_CORE_READ(file, f_inode, i_sb, s_magic) != FUSE_MAGIC)
        return is_writing ? WAIT_ON_OTHER : WAIT_ON_WORK;
    return type && type != FILE_TYPE_CHARACTERS ? WAIT_ON_DISK : WAIT_ON_OTHER;
}

/* glibc gives the kernel a list of robust mutexes as each thread starts, and other libraries only when they have one.
 */
static __always_inline int task_uses_glibc(struct task_struct *task)
{
    struct task_struct___with_futex *newer = (void *)task;
    if (bpf_core_field_exists(newer->futex.robust_list))
        return newer->futex.robust_list != 0;
    return bpf_core_field_exists(task->robust_list) && task->robust_list;
}

static __always_inline int futex_value_is_of_lock(__u32 value, struct task_struct *task)
{
    if (value == FUTEX_CONTENDED)
        return task_uses_glibc(task);
    return value > FUTEX_WAITERS && value <= FUTEX_WAITERS + FUTEX_MOST_OWNER;
}

static __always_inline WaitKind futex_wait_kind(const SystemCall *call, struct task_struct *task)
{
    __u32 command = call->arguments[1] & FUTEX_COMMAND_MASK, value = (__u32)call->arguments[2];
    if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2 ||
        (command == FUTEX_WAIT && futex_value_is_of_lock(value, task)))
        return WAIT_ON_LOCK;
    /* pthread_join waits on the other's thread id, which the kernel wakes as a shared futex. */
    int is_join = !(call->arguments[1] & FUTEX_PRIVATE) && command != FUTEX_WAIT && value > FUTEX_CONTENDED;
    return is_join ? WAIT_ON_WORK : WAIT_ON_FUTEX;
}

static __always_inline int task_is_uninterruptible(struct task_struct *task)
{
    return (task->__state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
}

/* For a task that is blocked. */
static __always_inline int task_is_idle_in_kernel(struct task_struct *task)
{
    return task->flags & (PF_KTHREAD | PF_IO_WORKER) && !task_is_uninterruptible(task) &&
           !(task->__state & TASK_RTLOCK_WAIT);
}

/* Likewise. */
static __noinline WaitKind task_wait_kind(struct task_struct *task)
{
    if (task_is_idle_in_kernel(task))
        return WAIT_ON_WORK;
    if (task->__state & TASK_RTLOCK_WAIT)
        return WAIT_ON_LOCK;
    if (task->__state & TASK_HALTED)
        return WAIT_ON_OTHER;
    SystemCall call = task_system_call(task);
    int is_uninterruptible = task_is_uninterruptible(task);
    if (is_uninterruptible && bpf_core_field_exists(task->in_memstall) &&
        BPF_CORE_READ_BITFIELD_PROBED(task, in_memstall))
        return WAIT_ON_MEMORY;
    if (is_uninterruptible && BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait))
        return WAIT_ON_DISK;
    if (call.kind == CALL_READS || call.kind == CALL_WRITES)
        return file_wait_kind(task_file(task, (__u32)call.arguments[0]), call.kind == CALL_WRITES, is_uninterruptible);
    if (call.kind == CALL_AWAITS_CHILD)
        return WAIT_ON_CHILD;
    if (is_uninterruptible)
        return WAIT_ON_OTHER;

    switch (call.kind) {
    case CALL_AWAITS_WORK:
        return WAIT_ON_WORK;
    case CALL_POLLS:
        return call.arguments[1] == 1 ? WAIT_ON_POLL : WAIT_ON_WORK;
    case CALL_FUTEX:
        return futex_wait_kind(&call, task);
    case CALL_LOCKS:
        return WAIT_ON_LOCK;
    default:
        return WAIT_ON_OTHER;
    }
}

/* The ports of the connection that a task is sending on in this system call, as its other end has them, or 0. */
static __noinline __u32 task_receiving_ports(struct task_struct *task)
{
    SystemCall call = task_system_call(task);
    struct file *file = call.kind == CALL_WRITES ? task_file(task, (__u32)call.arguments[0]) : 0;
    struct sock *socket = file && file_type(file) == FILE_TYPE_SOCKET ? file_socket(file) : 0;
    __u16 port = socket_peer_port(socket);
    return port ? PORT_PAIR(port, BPF_CORE_READ(socket, __sk_common.skc_num)) : 0;
}

static __always_inline void target_read_unix(TargetRecord *target, struct sock *socket)
{
    struct unix_address *address = unix_address_of(unix_peer_of(socket)) ?: unix_address_of(socket);
    target->family = TARGET_UNIX;
    if (!address || !bpf_core_type_exists(struct unix_sock))
        return;
    const char *path = (char *)address + bpf_core_field_offset(struct unix_address, name) + sizeof(short);
    __u64 length = (__u32)BPF_CORE_READ(address, len) - sizeof(short);
    barrier_var(length);
    bpf_probe_read_kernel(target->name, length < sizeof target->name ? length : sizeof target->name - 1, path);
    if (!target->name[0])
        target->name[0] = '@'; /* how an abstract name is written */
}

static __always_inline void target_read_socket(TargetRecord *target, struct sock *socket)
{
    __u32 family = socket_family(socket);
    if (family != FAMILY_IPV4 && family != FAMILY_IPV6) {
        target_read_unix(target, family == FAMILY_UNIX ? socket : 0);
        return;
    }
    target->family = family == FAMILY_IPV4 ? TARGET_IPV4 : TARGET_IPV6;
    target->own_port = BPF_CORE_READ(socket, __sk_common.skc_num);
    target->peer_port = socket_peer_port(socket);
    target->was_accepted = (__u8)socket_was_accepted(socket);
    if (family == FAMILY_IPV4)
        bpf_core_read(target->peer_address, sizeof(__u32), &socket->__sk_common.skc_daddr);
    else if (bpf_core_field_exists(socket->__sk_common.skc_v6_daddr))
        bpf_core_read(target->peer_address, sizeof target->peer_address, &socket->__sk_common.skc_v6_daddr);
}

static __always_inline void target_read_file(TargetRecord *target, struct file *file)
{
    struct dentry *entry = BPF_CORE_READ(file, f_path.dentry);
    struct super_block *file_system = BPF_CORE_READ(file, f_inode, i_sb);
    target->family = TARGET_FILE;
    bpf_probe_read_kernel_str(target->name, sizeof target->name, BPF_CORE_READ(entry, d_name.name));
    bpf_probe_read_kernel_str(target->directory, sizeof target->directory, BPF_CORE_READ(entry, d_parent, d_name.name));
    bpf_core_read_str(target->device, sizeof target->device, &file_system->s_id);
}

/* Tells the daemon what is behind a task's descriptor. Without room on the ring, the wait only lacks that name. */
static __noinline void target_send(struct task_struct *task, __u32 fd, int is_writing, __u64 stack_id)
{
    struct file *file = task_file(task, fd);
    WaitKind kind = file ? file_wait_kind(file, is_writing, 1) : WAIT_ON_OTHER;
    if (kind == WAIT_ON_WORK || kind == WAIT_ON_OTHER)
        return;
    TargetRecord *target = bpf_ringbuf_reserve(&ring, sizeof *target, 0);
    if (!target)
        return;
    *target = (TargetRecord){.header = {sizeof *target, RECORD_TARGET, bpf_ktime_get_ns()},
                             .stack = stack_id,
                             .family = TARGET_PIPE,
                             .is_writing = is_writing != 0,
                             .wait_kind = (__u8)kind};
    if (kind == WAIT_ON_SOCKET)
        target_read_socket(target, file_socket(file));
    else if (kind == WAIT_ON_DISK)
        target_read_file(target, file);
    bpf_ringbuf_submit(target, BPF_RB_NO_WAKEUP);
}

typedef enum TaskAccess {
    TASK_IS_CURRENT,
    TASK_IS_ASLEEP, /* reading its memory may sleep */
} TaskAccess;

/* For a task whose stack has just been sent under that id. */
static __always_inline void task_tell_target(struct task_struct *task, TaskAccess access, __u64 stack_id)
{
    SystemCall call = task_system_call(task);
    PollEntry entry = {(int)call.arguments[0], call.kind == CALL_WRITES ? POLL_FOR_WRITING : 0, 0};
    if (call.kind == CALL_POLLS && call.arguments[1] == 1) {
        void *address = (void *)call.arguments[0];
        long failure = access == TASK_IS_CURRENT ? bpf_probe_read_user(&entry, sizeof entry, address)
                                                 : bpf_copy_from_user_task(&entry, sizeof entry, address, task, 0);
        if (failure)
            return;
    } else if (call.kind != CALL_READS && call.kind != CALL_WRITES)
        return;
    target_send(task, (__u32)entry.fd, entry.events & POLL_FOR_WRITING, stack_id);
}
