/* The kernel's types, as far as the BPF programs read them. libbpf finds each member in the running kernel. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#include "bpf/arch.h"

#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_HALTED 0xc /* stopped, or traced */
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400
#define TASK_NEW 0x800
#define TASK_RTLOCK_WAIT 0x1000 /* for a spinlock of a real-time kernel */

#define FIRST_FAIR_PRIORITY 100

/* In preempt_count. Its other fields have moved over the years. */
#define SERVING_SOFTIRQ 0x100

#define KERNEL_STACK_LEAST_BYTES 16384

struct bpf_perf_event_data {
    union {
        struct pt_regs regs;
        struct {
            char sampled[ARCH_SAMPLED_REGISTER_BYTES];
            __u64 sample_period, addr;
        };
    };
};

enum cgroup_subsys_id {
    pids_cgrp_id,
    memory_cgrp_id,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inode {
    unsigned long i_ino;
    long long i_size;
    unsigned short i_mode;
    __u32 i_generation;
    struct super_block *i_sb;
};

struct list_head {
    struct list_head *next;
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    struct inode *f_inode;
    struct path f_path;
    void *private_data;
};

struct maple_tree {
    void *ma_root;
};

struct rw_semaphore {
    struct {
        long counter;
    } count;
};

struct mm_struct {
    struct maple_tree mm_mt;
    struct rw_semaphore mmap_lock;
    unsigned long start_code, start_stack, arg_start, arg_end, hiwater_rss;
    struct file *exe_file;
};

struct cred {
    struct {
        __u32 val;
    } uid;
};

struct signal_struct {
    struct {
        int counter;
    } live;
    struct list_head thread_head;
    unsigned int flags;
    int group_exit_code;
    unsigned long maxrss;
    unsigned long long sum_sched_runtime;
    struct mm_struct *oom_mm;
};

struct uprobe_task {
    unsigned long vaddr, xol_vaddr;
    struct uprobe *active_uprobe;
};

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct kernfs_node {
    const char *name;
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    int level;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};

struct rq {
    __u64 clock, clock_task;
    struct task_struct *curr;
};

struct cfs_rq {
    struct rq *rq;
    int throttle_count;
    __u64 throttled_clock_pelt_time;
};

struct sched_info {
    unsigned long long run_delay, last_queued;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end;
    struct file *vm_file;
    const struct vm_operations_struct *vm_ops;
};

struct sched_entity {
    __u64 sum_exec_runtime;
    struct cfs_rq *cfs_rq;
};

struct hrtimer {
    void *function;
};

struct timer_list {
    void *function;
};

struct irqaction {
    const char *name;
};

struct thread_info {
    __u32 cpu;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    void *stack;
    unsigned int flags;
    int on_cpu, prio;
    struct sched_entity se;
    struct sched_info sched_info;
    unsigned long nvcsw, nivcsw;
    int pid, tgid;
    unsigned int in_execve : 1, in_iowait : 1, in_memstall : 1;
    struct files_struct *files;
    struct mm_struct *mm;
    struct task_struct *group_leader, *real_parent;
    struct list_head thread_node;
    struct completion *vfork_done;
    int exit_code, pagefault_disabled;
    struct pid *thread_pid;
    __u64 start_time, self_exec_id;
    char *clear_child_tid;
    struct robust_list_head *robust_list;
    const struct cred *real_cred;
    char comm[16];
    struct css_set *cgroups;
    struct signal_struct *signal;
    struct uprobe_task *utask;
    struct thread_struct thread;
};

struct dma_fence {
    __u64 context;
};

struct perf_raw_frag {
    void *data;
    __u32 size;
};

struct perf_raw_record {
    struct perf_raw_frag frag;
};

struct perf_sample_data {
    struct perf_raw_record *raw;
};

struct bpf_perf_event_data_kern {
    struct perf_sample_data *data;
};

struct bpf_iter__task {
    struct task_struct *task;
};

#pragma clang attribute pop

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
