/*
 * Gives LTTng something to record.
 *   timers CALLS          16 timers on two threads
 *   nodes ROUNDS PAUSE_US two processes with equal addresses, each with a subscription, a timer and a service
 *   blocks COUNT          malloc and free, with 1000 blocks live; needs LTTng's wrapper of the C library
 *   allocators COUNT      the same with every allocator, in two processes
 */
#include <malloc.h>
#include <pthread.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tests/workloads/traced.h"

#define TRACE(name, first, second, text) lttng_ust_tracepoint(ros2, name, first, second, text)

#define NODE 0x55d0c0de0000
#define HANDLE_OF(number) (NODE + 0x1000 + 0x90 * (number))
#define CALLBACK(number) (NODE + 0x8000 + 0x150 * (number))
#define TIMERS 16
#define LIVE_BLOCKS 1000

static long count, pause_us;

static void add_timer(long number, long period_ns)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "Node::on_timer<%ld>(int, char)", number);
    TRACE(rcl_timer_init, HANDLE_OF(number), period_ns, "");
    TRACE(rclcpp_timer_callback_added, HANDLE_OF(number), CALLBACK(number), "");
    TRACE(rclcpp_callback_register, CALLBACK(number), 0, symbol);
    TRACE(rclcpp_timer_link_node, HANDLE_OF(number), NODE, "");
}

static void *fire_timers(void *first)
{
    for (long i = 0; i < count / 2; i++) {
        long number = *(long *)first + i % (TIMERS / 2);
        TRACE(callback_start, CALLBACK(number), 0, "");
        TRACE(callback_end, CALLBACK(number), 0, "");
    }
    return NULL;
}

static void *spin_node(void *unused)
{
    for (long i = 0; i < 3 * count; i++) {
        TRACE(callback_start, CALLBACK(i % 3), i % 6 == 1, "");
        TRACE(unheard_of, i % 9, 0, "skip all this");
        if (pause_us)
            usleep(pause_us);
        TRACE(callback_end, CALLBACK(i % 3), 0, "");
    }
    return unused;
}

static void on_two_threads(void *(*run)(void *))
{
    pthread_t other;
    if (pthread_create(&other, NULL, run, &(long){TIMERS / 2}) != 0)
        exit(1);
    run(&(long){0});
    pthread_join(other, NULL);
}

static void run_timers(void)
{
    TRACE(rcl_node_init, NODE, 0, "clock");
    for (long number = 0; number < TIMERS; number++)
        add_timer(number, 1000000 * (number + 1));
    on_two_threads(fire_timers);
}

static void run_node(const char *name)
{
    TRACE(rcl_node_init, NODE, 0, name);
    add_timer(0, 20000000);
    TRACE(rcl_subscription_init, HANDLE_OF(1), NODE, "/scan");
    TRACE(rclcpp_subscription_init, HANDLE_OF(1), HANDLE_OF(11), "");
    TRACE(rclcpp_subscription_callback_added, HANDLE_OF(11), CALLBACK(1), "");
    TRACE(rcl_service_init, HANDLE_OF(2), NODE, "/reset");
    TRACE(rclcpp_service_callback_added, HANDLE_OF(2), CALLBACK(2), "");
    on_two_threads(spin_node);
}

static void *allocate(uint32_t kind, size_t size, void *old)
{
    void *block = NULL;
    if (kind == 4)
        return realloc(old, size);
    if (old)
        free(old);
    if (kind == 3)
        return posix_memalign(&block, 64, size) == 0 ? block : NULL;
    return kind == 2 ? memalign(32, size) : kind == 1 ? calloc(3, size) : malloc(size);
}

static void churn(uint32_t kinds)
{
    static void *volatile blocks[LIVE_BLOCKS];
    uint64_t seed = 1;
    for (long i = 0; i < count; i++) {
        seed = seed * 6364136223846793005u + 1442695040888963407u;
        uint32_t place = (uint32_t)(seed >> 33) % LIVE_BLOCKS;
        blocks[place] = allocate((seed >> 24) % kinds, 16 + (seed >> 52), blocks[place]);
    }
}

/* LTTng follows a fork only with a further library, so the second process starts anew. */
static int start_twin(char **argv)
{
    if (getenv("IS_TWIN"))
        return 1;
    setenv("IS_TWIN", "1", 1);
    if (posix_spawn(&(pid_t){0}, argv[0], NULL, NULL, argv, environ) != 0)
        exit(1);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    count = atol(argv[2]);
    pause_us = argc > 3 ? atol(argv[3]) : 0;
    if (strcmp(argv[1], "timers") == 0)
        run_timers();
    else if (strcmp(argv[1], "blocks") == 0)
        churn(1);
    else if (strcmp(argv[1], "nodes") == 0)
        run_node(start_twin(argv) ? "right" : "left");
    else {
        count += start_twin(argv);
        churn(5);
    }
    int status = 0;
    wait(&status);
    return status != 0;
}
