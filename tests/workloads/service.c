/*
 * A service with a load of its own, that has an incident when it is told to: service SHAPE SEED PORT [SLOWDOWN_US].
 *
 * SHAPE is steady, periodic or random. PORT is that of `service upstream 0 PORT`. The file `incident` in the working
 * directory has the present incident's name and its size, or is absent. `service backup SECONDS THREADS` is a batch
 * job.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <math.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "waiting.h"

#define US 1000L
#define WORKERS 2

typedef enum Trouble {
    CALM,
    BURST,    /* percent of a CPU */
    LOCK,     /* ms for which it is held, of every 600 */
    FSYNC,    /* for each request */
    UPSTREAM, /* ms for each answer */
    LEAK,     /* MiB a second */
    CRASH,    /* ms of work before it */
    FORKS,    /* a second */
    TIMERS,   /* a second */
    TRAINING, /* percent of a CPU */
    TROUBLE_COUNT,
} Trouble;

static _Atomic long sizes[TROUBLE_COUNT];
static struct sockaddr_in upstream = {.sin_family = AF_INET};
static pthread_mutex_t prices = PTHREAD_MUTEX_INITIALIZER;
static long request_gap_ns, request_ns, slowdown_ns;

static inline __attribute__((always_inline)) void work(long ns)
{
    for (long end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ns; clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
        for (volatile int i = 0; i < 10000; i++)
            ;
}

static inline __attribute__((always_inline)) void rest(long ns)
{
    struct timespec duration = span(ns);
    nanosleep(&duration, NULL);
}

static double uniform(double least, double most)
{
    return least + (most - least) * drand48();
}

static long exponential(long mean)
{
    return (long)(-log(1 - drand48()) * (double)mean);
}

/* The comment in the assembly keeps the compiler from making one function of them all. */
#define WORKS(name)                                                                                                    \
    FRAME void name(long ns)                                                                                           \
    {                                                                                                                  \
        work(ns);                                                                                                      \
        __asm__ volatile("/* " #name " */");                                                                           \
    }

WORKS(render_page)
WORKS(price_cart)
WORKS(write_report)
WORKS(rebuild_index)
WORKS(compress_archive)
WORKS(deflate_block)
WORKS(train_step)

FRAME void look_up_price(void)
{
    pthread_mutex_lock(&prices);
    pthread_mutex_unlock(&prices);
    STAY();
}

FRAME void write_journal(int fd)
{
    static char block[1 << 16];
    must(pwrite(fd, block, 64, 0) > 0);
    for (long i = 0; i < sizes[FSYNC]; i++)
        must(pwrite(fd, block, sizeof block, 0) > 0 && fsync(fd) == 0);
}

FRAME void call_payments(int fd)
{
    unsigned char delay_ms = (unsigned char)sizes[UPSTREAM];
    must(write(fd, &delay_ms, 1) == 1 && read(fd, &delay_ms, 1) == 1);
}

static void *serve(void *unused)
{
    int journal = open("journal", O_CREAT | O_WRONLY, 0600), peer = socket(AF_INET, SOCK_STREAM, 0);
    must(journal >= 0 && connect(peer, (void *)&upstream, sizeof upstream) == 0);
    for (;;) {
        rest(exponential(request_gap_ns));
        render_page(request_ns);
        price_cart(request_ns / 4 + slowdown_ns);
        look_up_price();
        write_journal(journal);
        call_payments(peer);
    }
    return unused;
}

static void *run_periodic_job(void *unused)
{
    static const long periods_s[] = {15, 30, 60};
    long period_ns = periods_s[lrand48() % 3] * 1000 * MS, job_ns = (long)(uniform(0.01, 0.03) * (double)period_ns);
    for (long next_ns = now_ns() + (long)uniform(0, (double)period_ns);; next_ns += period_ns) {
        rest(next_ns > now_ns() ? next_ns - now_ns() : 0);
        write_report(job_ns);
    }
    return unused;
}

static void *run_random_jobs(void *unused)
{
    for (long gap_ns = (long)uniform(3000 * MS, 20000 * MS);;) {
        rest(exponential(gap_ns));
        rebuild_index(exponential(gap_ns / 100));
    }
    return unused;
}

FRAME void reload_prices(long ns)
{
    pthread_mutex_lock(&prices);
    rest(ns);
    pthread_mutex_unlock(&prices);
    STAY();
}

FRAME void remember_session(size_t size)
{
    char *session = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    must(session != MAP_FAILED);
    memset(session, 1, size);
    STAY();
}

FRAME void load_config(long ns)
{
    work(ns);
    raise(SIGSEGV);
    STAY();
}

FRAME void spawn_helper(void)
{
    pid_t pid = fork();
    if (pid == 0) {
        execl("/bin/true", "true", NULL);
        _exit(1);
    }
    waitpid(pid, NULL, 0);
    STAY();
}

FRAME void poll_queue(long ns)
{
    rest(ns);
    STAY();
}

static void read_incident(void)
{
    static const char *const names[TROUBLE_COUNT] = {"",     "burst", "lock",  "fsync",  "upstream",
                                                     "leak", "crash", "forks", "timers", "training"};
    char line[64] = "";
    int fd = open("incident", O_RDONLY);
    if (fd >= 0)
        must(read(fd, line, sizeof line - 1) >= 0 && close(fd) == 0);
    size_t length = strcspn(line, " ");
    for (Trouble trouble = BURST; trouble < TROUBLE_COUNT; trouble++)
        sizes[trouble] = length == strlen(names[trouble]) && strncmp(line, names[trouble], length) == 0
                             ? strtol(line + length, NULL, 10)
                             : 0;
}

/* It takes at least a round's time. */
static void make_trouble(long round_ns)
{
    long end_ns = now_ns() + round_ns;
    if (sizes[BURST])
        compress_archive(round_ns * sizes[BURST] / 100);
    if (sizes[TRAINING])
        train_step(round_ns * sizes[TRAINING] / 100);
    if (sizes[LOCK])
        reload_prices(sizes[LOCK] * MS);
    if (sizes[LEAK])
        remember_session((size_t)(sizes[LEAK] * round_ns / (1000 * MS)) << 20);
    if (sizes[CRASH])
        load_config(sizes[CRASH] * MS);
    for (long i = 0; i < sizes[FORKS] * round_ns / (1000 * MS) && now_ns() < end_ns; i++)
        spawn_helper();
    while (sizes[TIMERS] && now_ns() < end_ns)
        poll_queue(1000 * MS / sizes[TIMERS]);
    if (now_ns() < end_ns)
        rest(end_ns - now_ns());
}

static void *answer(void *peer)
{
    int fd = (int)(intptr_t)peer;
    for (unsigned char delay_ms; read(fd, &delay_ms, 1) == 1;) {
        if (delay_ms)
            rest(delay_ms * MS);
        if (write(fd, &delay_ms, 1) != 1)
            break;
    }
    close(fd);
    return NULL;
}

static void run_upstream(void)
{
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    must(bind(listener, (void *)&upstream, sizeof upstream) == 0 && listen(listener, 128) == 0);
    signal(SIGPIPE, SIG_IGN);
    for (pthread_t thread;;)
        must(pthread_create(&thread, NULL, answer, (void *)(intptr_t)accept(listener, NULL, NULL)) == 0 &&
             pthread_detach(thread) == 0);
}

static void *back_up(void *unused)
{
    for (;;)
        deflate_block(10 * MS);
    return unused;
}

static void run_backup(long seconds, long threads)
{
    for (long i = 0; i < threads; i++)
        start("deflate", back_up);
    rest(seconds * 1000 * MS);
}

static void run_service(const char *shape)
{
    /* A busy service has a fifth of a CPU, for a limit to cut. */
    request_gap_ns = (long)uniform(100 * MS, 250 * MS);
    request_ns = strcmp(shape, "busy") == 0 ? request_gap_ns / 10 : (long)uniform(50 * US, 300 * US);
    prctl(PR_SET_TIMERSLACK, 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (int i = 0; i < WORKERS; i++)
        start("worker", serve);
    if (strcmp(shape, "periodic") == 0)
        start("reporter", run_periodic_job);
    if (strcmp(shape, "random") == 0)
        start("indexer", run_random_jobs);
    for (;;) {
        read_incident();
        make_trouble(600 * MS);
    }
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    long second = strtol(argv[2], NULL, 10), third = strtol(argv[3], NULL, 10);
    srand48(second);
    upstream.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    upstream.sin_port = htons((uint16_t)third);
    slowdown_ns = argc > 4 ? strtol(argv[4], NULL, 10) * US : 0;
    if (strcmp(argv[1], "backup") == 0)
        run_backup(second, third);
    else if (strcmp(argv[1], "upstream") == 0)
        run_upstream();
    else
        run_service(argv[1]);
    return 0;
}
