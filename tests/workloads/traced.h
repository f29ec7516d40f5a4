/* An LTTng provider with the names and fields of ROS 2's events, and one event that profd does not know. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER ros2

#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tests/workloads/traced.h"

#if !defined(TRACED_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define TRACED_H

#include <lttng/tracepoint.h>

#define EVENT(name, ...)                                                                                               \
    LTTNG_UST_TRACEPOINT_EVENT(ros2, name, LTTNG_UST_TP_ARGS(uintptr_t, first, uintptr_t, second, const char *, text), \
                               LTTNG_UST_TP_FIELDS(__VA_ARGS__))
#define HANDLE(name, value) lttng_ust_field_integer_hex(uintptr_t, name, value)
#define NUMBER(type, name, value) lttng_ust_field_integer(type, name, value)
#define TEXT(name, value) lttng_ust_field_string(name, value)

EVENT(rcl_node_init, HANDLE(node_handle, first) HANDLE(rmw_handle, 0) TEXT(node_name, text) TEXT(namespace, "/robot"))
EVENT(rcl_subscription_init,
      HANDLE(subscription_handle, first) HANDLE(node_handle, second) HANDLE(rmw_subscription_handle, 0)
          TEXT(topic_name, text) NUMBER(size_t, queue_depth, 10))
EVENT(rclcpp_subscription_init, HANDLE(subscription_handle, first) HANDLE(subscription, second))
EVENT(rclcpp_subscription_callback_added, HANDLE(subscription, first) HANDLE(callback, second))
EVENT(rcl_timer_init, HANDLE(timer_handle, first) NUMBER(int64_t, period, second))
EVENT(rclcpp_timer_callback_added, HANDLE(timer_handle, first) HANDLE(callback, second))
EVENT(rclcpp_timer_link_node, HANDLE(timer_handle, first) HANDLE(node_handle, second))
EVENT(rcl_service_init,
      HANDLE(service_handle, first) HANDLE(node_handle, second) HANDLE(rmw_service_handle, 0) TEXT(service_name, text))
EVENT(rclcpp_service_callback_added, HANDLE(service_handle, first) HANDLE(callback, second))
EVENT(rclcpp_callback_register, HANDLE(callback, first) TEXT(symbol, text))
EVENT(callback_start, HANDLE(callback, first) NUMBER(int, is_intra_process, second))
EVENT(callback_end, HANDLE(callback, first))
EVENT(unheard_of, lttng_ust_field_sequence(char, bytes, text, uint16_t, first) lttng_ust_field_float(double, ratio, 0.5)
                      lttng_ust_field_array(char, three, text, 3) TEXT(words, text))

#endif

#include <lttng/tracepoint-event.h>
