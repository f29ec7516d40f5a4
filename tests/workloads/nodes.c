/*
 * Calls libtracetools as rclcpp does. "launch NAME..." forks and runs a node of each name, "node NAME" is one, and
 * "late NAME" is one that waits for a line once it has started. Built without PIE, all have the same handles.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../fakes/tracetools.h"

#define THREADS 2

/* Only the low byte of a bool's register means anything. */
#define NOT_INTRA_PROCESS 0x4200

static struct {
    char node, rmw, rcl_subscription, subscription, timer, service, on_scan, on_tick, on_reset;
} at;

static void register_callback(Handle callback, const char *symbol)
{
    char *temporary = strdup(symbol);
#ifdef JAZZY
    if (ros_trace_enabled_rclcpp_callback_register())
        ros_trace_do_rclcpp_callback_register(callback, temporary);
#else
    ros_trace_rclcpp_callback_register(callback, temporary);
#endif
    explicit_bzero(temporary, strlen(temporary));
    free(temporary);
}

static void declare(const char *name)
{
    /* On a page that nothing has read yet. */
    static const struct {
        char before[1 << 17], text[16], after[1 << 17];
    } service = {.text = "/reset"};
    char topic[64];
    snprintf(topic, sizeof topic, "/%s/scan", name);
    ros_trace_rcl_init(&at);
    ros_trace_rcl_node_init(&at.node, &at.rmw, name, "/robot");
    ros_trace_rcl_subscription_init(&at.rcl_subscription, &at.node, &at.rmw, topic, 10);
    ros_trace_rclcpp_subscription_init(&at.rcl_subscription, &at.subscription);
    ros_trace_rclcpp_subscription_callback_added(&at.subscription, &at.on_scan);
    register_callback(&at.on_scan, "void (Node::*)(Scan<float, 3> const&)");
    ros_trace_rcl_timer_init(&at.timer, 5000000);
    ros_trace_rclcpp_timer_callback_added(&at.timer, &at.on_tick);
    register_callback(&at.on_tick, "Node::tick()");
    ros_trace_rclcpp_timer_link_node(&at.timer, &at.node);
    ros_trace_rcl_service_init(&at.service, &at.node, &at.rmw, service.text);
    ros_trace_rclcpp_service_callback_added(&at.service, &at.on_reset);
    register_callback(&at.on_reset, "Node::reset()");
}

static void call(Handle callback, int count, int sleep_us, int is_intra_process)
{
    while (count--) {
        ros_trace_callback_start(callback, is_intra_process);
        if (sleep_us)
            usleep(sleep_us);
        ros_trace_callback_end(callback);
    }
}

static void *take_scans(void *unused)
{
    call(&at.on_scan, 500, 0, 1);
    return unused;
}

/* The service's last call answers later, and so has no end. */
static void spin(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, take_scans, NULL);
    call(&at.on_tick, 20, 3000, NOT_INTRA_PROCESS);
    call(&at.on_reset, 3, 0, NOT_INTRA_PROCESS);
    ros_trace_callback_start(&at.on_reset, NOT_INTRA_PROCESS);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    if (!strcmp(argv[1], "launch")) {
        for (int i = 2; i < argc; i++)
            if (!fork())
                return execl(argv[0], argv[0], "node", argv[i], NULL);
        int status = 0;
        while (!status && wait(&status) > 0)
            continue;
        return status != 0;
    }
    declare(argv[2]);
    if (!strcmp(argv[1], "late") && puts("ready") && !fflush(stdout))
        getchar();
    spin();
    return 0;
}
