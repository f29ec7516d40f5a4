/* Threads that wait and wake in known ways: waits CASE [ARGUMENT...]. Most print what they have measured themselves. */
#define _GNU_SOURCE
#include <linux/futex.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "waiting.h"

static long numbers[3];
static int pipes[2][2];

FRAME void sleep_until(long time_ns)
{
    struct timespec until = span(time_ns);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    STAY();
}

/* Sleeps HZ times a second, for SECONDS. */
FRAME void *tick(void *unused)
{
    long began_ns = now_ns();
    for (long i = 1; i <= numbers[0] * numbers[1]; i++)
        sleep_until(began_ns + i * 1000 * MS / numbers[0]);
    printf("%ld\n", blockings());
    return unused;
}

static void case_timer(void)
{
    pthread_join(start("ticker", tick), NULL);
}

FRAME void arm(int fd, long first_ns, long interval_ns)
{
    struct itimerspec times = {span(interval_ns), span(first_ns)};
    must(timerfd_settime(fd, 0, &times, NULL) == 0);
}

FRAME void arm_periodic(int fd)
{
    arm(fd, 5 * MS, 5 * MS);
    STAY();
}

FRAME void arm_once(int fd)
{
    arm(fd, 5 * MS, 0);
    STAY();
}

FRAME void arm_in_vain(int fd)
{
    arm(fd, 60000 * MS, 0);
    STAY();
}

FRAME void await_expiry(int fd)
{
    long count;
    must(read(fd, &count, sizeof count) == sizeof count);
}

/* COUNT expiries of a periodic timer, and half as many of single ones, beside a timer that never expires. */
static void case_timerfd(void)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, 0), other = timerfd_create(CLOCK_MONOTONIC, 0);
    arm_periodic(fd);
    for (long i = 0; i < numbers[0]; i++) {
        arm_in_vain(other);
        await_expiry(fd);
    }
    for (long i = 0; i < numbers[0] / 2; i++) {
        arm_once(fd);
        await_expiry(fd);
    }
}

/* Sets a periodic timer just after COUNT others, sets COUNT more, and then awaits 100 expiries. */
static void case_crowd(void)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    for (long i = 0; i < 2 * numbers[0]; i++) {
        if (i == numbers[0])
            arm_periodic(fd);
        arm_in_vain(timerfd_create(CLOCK_MONOTONIC, 0));
    }
    for (int i = 0; i < 100; i++)
        await_expiry(fd);
}

static int word;

FRAME void send_by_pipe(int fd)
{
    must(write(fd, "", 1) == 1);
}

FRAME int await_pipe(int fd)
{
    char byte;
    long size = read(fd, &byte, 1);
    STAY();
    return size == 1;
}

FRAME void send_by_futex(void)
{
    syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
    STAY();
}

FRAME void await_futex(void)
{
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, 0);
    STAY();
}

FRAME void *read_pipe(void *unused)
{
    while (await_pipe(pipes[0][0]))
        ;
    return unused;
}

FRAME void *wait_on_futex(void *unused)
{
    for (;;)
        await_futex();
    return unused;
}

FRAME void *produce(void *unused)
{
    for (long i = 0; i < numbers[0]; i++) {
        sleep_until(now_ns() + 5 * MS);
        send_by_pipe(pipes[0][1]);
        send_by_futex();
    }
    return unused;
}

/* A producer wakes two threads COUNT times each. */
static void case_wake(void)
{
    start("by-pipe", read_pipe);
    start("by-futex", wait_on_futex);
    pthread_join(start("producer", produce), NULL);
    sleep_until(now_ns() + 20 * MS);
}

FRAME void await_often(void)
{
    await_pipe(pipes[0][0]);
    STAY();
}

FRAME void await_seldom(void)
{
    await_pipe(pipes[0][0]);
    STAY();
}

static volatile int is_over;
static long pong_blockings;

FRAME void *pong(void *unused)
{
    for (long i = 0; !is_over; i++) {
        (i % 4 ? await_often : await_seldom)();
        send_by_pipe(pipes[1][1]);
    }
    pong_blockings = blockings();
    return unused;
}

static long switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

#define BATCH 256

/* The same calls without a switch, by which to tell how fast the machine is just now. */
static long time_own_pipe(void)
{
    long began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < BATCH; i++) {
        send_by_pipe(pipes[1][1]);
        await_pipe(pipes[1][0]);
    }
    return clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
}

FRAME void *ping(void *unused)
{
    pthread_t other = start("pong", pong);
    long began_ns = now_ns(), cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID), before = switches(), own_ns = 0, rounds = 0;
    while (rounds % BATCH || now_ns() < began_ns + numbers[0] * MS) {
        char name[16];
        if (numbers[1] && snprintf(name, sizeof name, "ping-%ld", rounds % 1000000))
            prctl(PR_SET_NAME, name);
        own_ns += rounds++ % BATCH ? 0 : time_own_pipe();
        send_by_pipe(pipes[0][1]);
        await_pipe(pipes[1][0]);
    }
    cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns - own_ns;
    long switch_count = switches() - before;
    is_over = 1;
    send_by_pipe(pipes[0][1]);
    pthread_join(other, NULL);
    printf("%ld %.1f %.1f\n", pong_blockings, (double)cpu_ns / (double)switch_count, (double)own_ns / (double)rounds);
    return unused;
}

/*
 * Two threads on one CPU pass a byte to and fro for MILLISECONDS; with RENAMES, ping has a new name each time. Prints
 * how often pong blocked, and the nanoseconds of CPU for each switch, and for a byte that a thread passes to itself.
 */
static void case_pingpong(void)
{
    stay_on_this_cpu();
    pthread_join(start("ping", ping), NULL);
}

/* The same for each line of its input. */
static void case_pingpongs(void)
{
    for (; getchar() == '\n'; is_over = 0) {
        case_pingpong();
        fflush(stdout);
        for (int i = 0; i < 4; i++)
            close(pipes[i / 2][i % 2]);
        must(pipe(pipes[0]) == 0 && pipe(pipes[1]) == 0);
    }
}

/* Each returns how long it was blocked. */
FRAME long sleep_for(long count, long each_ns)
{
    long before_ns = blocked_clock_ns();
    struct timespec duration = span(each_ns);
    while (count--)
        nanosleep(&duration, NULL);
    return blocked_clock_ns() - before_ns;
}

FRAME long sleep_briefly(long count, long each_ns)
{
    long blocked_ns = sleep_for(count, each_ns);
    STAY();
    return blocked_ns;
}

FRAME long sleep_long(long ns)
{
    long blocked_ns = sleep_for(1, ns);
    STAY();
    return blocked_ns;
}

/* One wait of MILLISECONDS amid COUNT of MICROSECONDS. Prints the nanoseconds blocked in both kinds. */
static void case_sleeps(void)
{
    prctl(PR_SET_TIMERSLACK, 1);
    long brief_ns = sleep_briefly(numbers[1] / 2, numbers[2] * 1000), long_ns = sleep_long(numbers[0] * MS);
    printf("%ld %ld\n", long_ns, brief_ns + sleep_briefly(numbers[1] / 2, numbers[2] * 1000));
}

FRAME void *compete(void *unused)
{
    for (long end_ns = now_ns() + numbers[0] * MS; now_ns() < end_ns;)
        ;
    printf("%ld %ld\n", clock_ns(CLOCK_THREAD_CPUTIME_ID), run_delay_ns());
    return unused;
}

/* Two threads spin on one CPU for MILLISECONDS. Each prints its nanoseconds on it, and waiting for it. */
static void case_compete(void)
{
    stay_on_this_cpu();
    pthread_t first = start("rival", compete), second = start("rival", compete);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
}

FRAME void *starve(void *unused)
{
    must(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) == 0);
    for (;;)
        if (numbers[1])
            sleep_until(now_ns() + MS);
    return unused;
}

/* A thread that hardly gets the CPU from 8 others for MILLISECONDS; with a second argument, one that also sleeps. */
static void case_starved(void)
{
    stay_on_this_cpu();
    start("starved", starve);
    for (int i = 0; i < 8; i++)
        start("rival", compete);
    puts("ready");
    fflush(stdout);
    sleep_until(now_ns() + numbers[0] * MS);
}

FRAME void *park(void *unused)
{
    poll(NULL, 0, -1);
    STAY();
    return unused;
}

/* COUNT threads block for good. It says when they have, and then is woken by each line of its input. */
static void case_parked(void)
{
    for (long i = 0; i < numbers[0]; i++)
        start("parked", park);
    sleep_until(now_ns() + 200 * MS);
    puts("ready");
    fflush(stdout);
    while (await_pipe(STDIN_FILENO))
        ;
}

static int sockets[2];

FRAME void *receive(void *unused)
{
    char byte;
    for (;;)
        recv(sockets[0], &byte, 1, 0);
    return unused;
}

/* COUNT datagrams over the loopback device, and then a quarter as many timeouts of the kernel's timer wheel. */
static void case_network(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    for (int i = 0; i < 2; i++)
        sockets[i] = socket(AF_INET, SOCK_DGRAM, 0);
    must(bind(sockets[0], (void *)&address, size) == 0 && getsockname(sockets[0], (void *)&address, &size) == 0 &&
         connect(sockets[1], (void *)&address, size) == 0);
    start("receiver", receive);
    for (long i = 0; i < numbers[0]; i++) {
        sleep_until(now_ns() + 5 * MS);
        send(sockets[1], "", 1, 0);
    }
    prctl(PR_SET_NAME, "timing-out");
    setsockopt(sockets[1], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 10000}, sizeof(struct timeval));
    for (long i = 0; i < numbers[0] / 4; i++)
        recv(sockets[1], &size, 1, 0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"timer", case_timer},       {"timerfd", case_timerfd},     {"wake", case_wake},
                 {"pingpong", case_pingpong}, {"pingpongs", case_pingpongs}, {"sleeps", case_sleeps},
                 {"compete", case_compete},   {"parked", case_parked},       {"network", case_network},
                 {"crowd", case_crowd},       {"starved", case_starved}};
    for (int i = 2; i < argc && i < 5; i++)
        numbers[i - 2] = strtol(argv[i], NULL, 10);
    must(pipe(pipes[0]) == 0 && pipe(pipes[1]) == 0);
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(cases[i].name, argv[1]) == 0) {
            cases[i].run();
            return 0;
        }
    return 2;
}
