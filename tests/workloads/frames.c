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

/* Where a call leaves its return address in a register, this has no frame at all. */
FRAME void frameless(long count)
{
    while (count--)
        KEEP_FRAME();
}

REPEATER(leaves, 1, frameless(1000000))
REPEATER(vdso, 10000, clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0}))
REPEATER(library_calls, 20000, __asm__ volatile("" ::"r"(pthread_getspecific(0))))
REPEATER(system_calls, 2000, getppid())
REPEATER(threads, 10, start_thread_once())
REPEATER(vforks, 10, vfork_once())

#ifdef __x86_64__

static void **slot_of_plt_entry(unsigned char **ret_entry)
{
    __asm__("lea getpgrp@plt(%%rip), %0" : "=r"(*ret_entry));
    unsigned char *jump = memmem(*ret_entry, 16, "\xff\x25", 2);
    int displacement;
    memcpy(&displacement, jump + 2, sizeof displacement);
    return (void **)(jump + 6 + displacement);
}

/* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const unsigned char generated_code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};

#define SIZELESS_CODE "jmp 1f\n.skip 32, 0xcc\n1: dec %rdi\njnz 1b\nret\n"
#define ROOM_BUT_FOR_A_RETURN ".skip 4095, 0xcc\n"
#define CALL_LIKE_THE_KERNEL(function) __asm__ volatile("call *%%rcx" ::"c"(function) : "memory")

#else

/* The branch that is never taken leads to the entry, which starts with adrp and ldr. */
static void **slot_of_plt_entry(unsigned char **ret_entry)
{
    const int32_t *branch;
    __asm__("adr %0, 1f\nb 2f\n1: b getpgrp\n2:" : "=r"(branch));
    const uint32_t *entry = (const void *)(branch + ((int32_t)((uint32_t)*branch << 6) >> 6));
    *ret_entry = (unsigned char *)entry;
    entry += *entry >> 24 == 0xd5; /* bti */
    uintptr_t pages = (entry[0] >> 5 & 0x7ffff) << 2 | (entry[0] >> 29 & 3);
    return (void **)((((uintptr_t)entry >> 12) + pages) << 12) + (entry[1] >> 10 & 0xfff);
}

/* stp x29, x30, [sp, #-32]!; mov x29, sp; 1: subs x0, x0, #1; b.ne 1b; ldp x29, x30, [sp], #32; ret */
static const uint32_t generated_code[] = {0xa9be7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c27bfd, 0xd65f03c0};

#define SIZELESS_CODE "b 1f\n.skip 32\n1: subs x0, x0, #1\nb.ne 1b\nret\n"
#define ROOM_BUT_FOR_A_RETURN ".skip 4092\n"
#define CALL_LIKE_THE_KERNEL(function) (function)()

#endif

/* Samples hardly ever land on one jump, so the GOT slot is pointed at its own PLT entry until a timer ends that. */
FRAME void plt(void)
{
    unsigned char *entry;
    void **slot = slot_of_plt_entry(&entry);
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

static void *generate(void)
{
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, generated_code, sizeof generated_code);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    return page;
}

FRAME void generated(void)
{
    void *page = generate();
    for (double end = thread_seconds() + duration; thread_seconds() < end;)
        ((void (*)(long))page)(1000000);
}

/* The kernel writes no record of moving code. With a number, the code runs only briefly, and then `leaf` does. */
FRAME void moved(void)
{
    void *page = generate(), *to = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    leaf(0.05);
    sleep(2);
    page = mremap(page, 4096, 4096, MREMAP_MAYMOVE | MREMAP_FIXED, to);
    for (double end = thread_seconds() + (number ? 0.005 : duration); thread_seconds() < end;)
        ((void (*)(long))page)(1000000);
    leaf(number ? duration : 0);
    KEEP_FRAME();
}

/* A symbol without a size, and after it code that has neither a name, unwind data nor a frame pointer. */
void sizeless(long count);
__asm__(".text\n.globl sizeless\n.type sizeless, @function\nsizeless:\n" SIZELESS_CODE);

REPEATER(bare, 1, sizeless(1000000))

/* Two functions, the second at the start of a page. Each call faults there, with the address still in rcx. */
void on_next_page(void);
__asm__(
    ".text\n.balign 4096\n" ROOM_BUT_FOR_A_RETURN
    ".type before, @function\nbefore:\n.cfi_startproc\nret\n.cfi_endproc\n"
    ".size before, .-before\n.globl on_next_page\n.type on_next_page, @function\non_next_page:\n.cfi_startproc\nret\n"
    ".cfi_endproc\n.size on_next_page, .-on_next_page\n.balign 4096\n");

static FRAME void fault_once(void)
{
    madvise((void *)on_next_page, 4096, MADV_DONTNEED);
    CALL_LIKE_THE_KERNEL(on_next_page);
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
        {"moved", moved},
        {"ends_in_call", ends_in_call},
        {"bare", bare},
        {"faults", faults},
        {"leaves", leaves},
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
