/* The functions of ROS 2's libtracetools that name and time callbacks. Each EVENT is a name and its parameters. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef const void *Handle;

#define TRACETOOLS_EVENTS(EVENT)                                                                                       \
    EVENT(rcl_init, Handle context)                                                                                    \
    EVENT(rcl_node_init, Handle node, Handle rmw, const char *name, const char *space)                                 \
    EVENT(rcl_subscription_init, Handle handle, Handle node, Handle rmw, const char *topic, size_t depth)              \
    EVENT(rclcpp_subscription_init, Handle handle, Handle subscription)                                                \
    EVENT(rclcpp_subscription_callback_added, Handle subscription, Handle callback)                                    \
    EVENT(rcl_timer_init, Handle timer, int64_t period)                                                                \
    EVENT(rclcpp_timer_callback_added, Handle timer, Handle callback)                                                  \
    EVENT(rclcpp_timer_link_node, Handle timer, Handle node)                                                           \
    EVENT(rcl_service_init, Handle service, Handle node, Handle rmw, const char *name)                                 \
    EVENT(rclcpp_service_callback_added, Handle service, Handle callback)                                              \
    EVENT(rclcpp_callback_register, Handle callback, const char *symbol)                                               \
    EVENT(callback_start, Handle callback, int is_intra_process)                                                       \
    EVENT(callback_end, Handle callback)

#define DECLARE_EVENT(event, ...)                                                                                      \
    void ros_trace_##event(__VA_ARGS__);                                                                               \
    void ros_trace_do_##event(__VA_ARGS__);                                                                            \
    bool ros_trace_enabled_##event(void);

TRACETOOLS_EVENTS(DECLARE_EVENT)
