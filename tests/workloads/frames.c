/* frames CASE SECONDS [NUMBER]: the kinds of frame that unwinders get wrong. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

static double duration;
static long number;

SPINNER(leaf)

FRAME void recurse(long depth)
{
    if (depth > 1)
        recurse(depth - 1);
    else
        leaf(duration);
    KEEP_FRAME();
}

FRAME void deep(void)
{
    recurse(number);
    KEEP_FRAME();
}

FRAME void recurse_widely(long depth)
{
    volatile char buffer[1000];
    buffer[0] = 1;
    if (depth > buffer[0])
        recurse_widely(depth - 1);
    else
        leaf(duration);
    KEEP_FRAME();
}

FRAME void deep_and_large(void)
{
    recurse_widely(number);
    KEEP_FRAME();
}

/* Only the buffer's ends are touched, which leaves holes in the stack. */
FRAME void large(void)
{
    volatile char *buffer = alloca((size_t)number + 1);
    buffer[0] = buffer[number] = 1;
    leaf(duration);
    KEEP_FRAME();
}

FRAME void realigned(void)
{
    volatile char aligned[64] __attribute__((aligned(256)));
    volatile char *buffer = alloca((size_t)number + 1);
    aligned[0] = buffer[0] = 1;
    leaf(duration + aligned[0] - 1);
    KEEP_FRAME();
}

FRAME void handler(int signal_number)
{
    leaf(signal_number ? duration : 0);
    KEEP_FRAME();
}

FRAME void interrupted(void)
{
    raise(SIGUSR1);
    KEEP_FRAME();
}

FRAME void signalled(void)
{
    stack_t other = {.ss_sp = mmap(NULL, 1 << 18, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                     .ss_size = 1 << 18};
    sigaltstack(&other, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = number ? SA_ONSTACK : 0}, NULL);
    interrupted();
    KEEP_FRAME();
}

/* The alternate stack is a part of the thread's own, above the frames that the signal interrupts. */
FRAME void signalled_nearby(void)
{
    char room[1 << 15];
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    interrupted();
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}

/* A function that does `work` over and over. */
#define REPEATER(name, times, work)                                                                                    \
    FRAME void name(void)                                                                                              \
    {                                                                                                                  \
        for (double end = thread_seconds() + duration; thread_seconds() < end;)                                        \
            for (int i = 0; i < (times); i++) {                                                                        \
                work;                                                                                                  \
                KEEP_FRAME();                                                                                          \
            }                                                                                                          \
    }

static void *nothing(void *argument)
{
    return argument;
}

static FRAME void start_thread_once(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, nothing, NULL);
    pthread_join(thread, NULL);
}

static FRAME void vfork_once(void)
{
    if (vfork() == 0) /* NOLINT(clang-analyzer-security.insecureAPI.vfork): that is the case under test */
        _exit(0);
    wait(NULL);
}

REPEATER(vdso, 10000, clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0}))
REPEATER(library_calls, 20000, __asm__ volatile("" ::"r"(pthread_getspecific(0))))
REPEATER(system_calls, 2000, getppid())
REPEATER(threads, 10, start_thread_once())
REPEATER(vforks, 10, vfork_once())

/* Samples hardly ever land on one jump, so the GOT slot is pointed at its own PLT entry until a timer ends that. */
FRAME void plt(void)
{
    unsigned char *entry, *jump;
    __asm__("lea getpgrp@plt(%%rip), %0" : "=r"(entry));
    jump = memmem(entry, 16, "\xff\x25", 2);
    int displacement;
    memcpy(&displacement, jump + 2, sizeof displacement);
    void **slot = (void **)(jump + 6 + displacement);
    mprotect((void *)((uintptr_t)slot & ~(uintptr_t)4095), 4096, PROT_READ | PROT_WRITE);
    *slot = entry;
    signal(SIGPROF, _exit);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = (long)(duration * 1e6)}, NULL);
    ((void (*)(void))entry)();
    KEEP_FRAME();
}

FRAME __attribute__((noreturn)) void never_returns(void)
{
    leaf(duration);
    exit(0);
}

/* The call is its last instruction, so the return address is in whatever comes next. */
FRAME void ends_in_call(void)
{
    never_returns();
}

FRAME void generated(void)
{
    /* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    for (double end = thread_seconds() + duration; thread_seconds() < end;)
        ((void (*)(long))page)(1000000);
}

/* A symbol without a size, and after it code that has neither a name, unwind data nor a frame pointer. */
void sizeless(long count);
__asm__(".text\n.globl sizeless\n.type sizeless, @function\nsizeless:\njmp 1f\n.skip 32, 0xcc\n"
        "1: dec %rdi\njnz 1b\nret\n");

REPEATER(bare, 1, sizeless(1000000))

/* Two functions, the second at the start of a page. Each call faults there, with the address still in rcx. */
void on_next_page(void);
__asm__(".text\n.balign 4096\n.skip 4095, 0xcc\n.type before, @function\nbefore:\n.cfi_startproc\nret\n.cfi_endproc\n"
        ".size before, 1\n.globl on_next_page\n.type on_next_page, @function\non_next_page:\n.cfi_startproc\nret\n"
        ".cfi_endproc\n.size on_next_page, 1\n.balign 4096\n");

static FRAME void fault_once(void)
{
    madvise((void *)on_next_page, 4096, MADV_DONTNEED);
    __asm__ volatile("call *%%rcx" ::"c"(on_next_page) : "memory");
    sched_yield();
    KEEP_FRAME();
}

REPEATER(faults, 100, fault_once())

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"deep", deep},
        {"deep_and_large", deep_and_large},
        {"large", large},
        {"signalled_nearby", signalled_nearby},
        {"realigned", realigned},
        {"signalled", signalled},
        {"vdso", vdso},
        {"plt", plt},
        {"system_calls", system_calls},
        {"threads", threads},
        {"vforks", vforks},
        {"generated", generated},
        {"ends_in_call", ends_in_call},
        {"bare", bare},
        {"faults", faults},
        {"library_calls", library_calls},
    };
    duration = argc > 2 ? seconds_from(argv[2]) : 0;
    number = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    for (size_t i = 0; argc > 2 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(cases[i].name, argv[1]) == 0) {
            cases[i].run();
            return 0;
        }
    return 2;
}
