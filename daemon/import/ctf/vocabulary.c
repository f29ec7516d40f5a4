#include "import/ctf/vocabulary.h"

#define ROS "ros2:"
#define LIBC "lttng_ust_libc:"

static const char *const names[FIELD_COUNT] = {
    [FIELD_NONE] = "",
    [FIELD_MAGIC] = "magic",
    [FIELD_STREAM_ID] = "stream_id",
    [FIELD_STREAM_INSTANCE_ID] = "stream_instance_id",
    [FIELD_TIMESTAMP_BEGIN] = "timestamp_begin",
    [FIELD_TIMESTAMP_END] = "timestamp_end",
    [FIELD_CONTENT_SIZE] = "content_size",
    [FIELD_PACKET_SIZE] = "packet_size",
    [FIELD_PACKET_SEQ_NUM] = "packet_seq_num",
    [FIELD_EVENTS_DISCARDED] = "events_discarded",
    [FIELD_ID] = "id",
    [FIELD_TIMESTAMP] = "timestamp",
    [FIELD_VPID] = "vpid",
    [FIELD_VTID] = "vtid",
    [FIELD_PID_NS] = "pid_ns",
    [FIELD_CALLBACK] = "callback",
    [FIELD_IS_INTRA_PROCESS] = "is_intra_process",
    [FIELD_NODE_HANDLE] = "node_handle",
    [FIELD_SUBSCRIPTION_HANDLE] = "subscription_handle",
    [FIELD_SUBSCRIPTION] = "subscription",
    [FIELD_TIMER_HANDLE] = "timer_handle",
    [FIELD_PERIOD] = "period",
    [FIELD_SERVICE_HANDLE] = "service_handle",
    [FIELD_PTR] = "ptr",
    [FIELD_IN_PTR] = "in_ptr",
    [FIELD_OUT_PTR] = "out_ptr",
    [FIELD_SIZE] = "size",
    [FIELD_NMEMB] = "nmemb",
    [FIELD_RESULT] = "result",
    [FIELD_PROCNAME] = "procname",
    [FIELD_NODE_NAME] = "node_name",
    [FIELD_NAMESPACE] = "namespace",
    [FIELD_TOPIC_NAME] = "topic_name",
    [FIELD_SERVICE_NAME] = "service_name",
    [FIELD_SYMBOL] = "symbol",
};

#define DECLARES(name, kind, ...)                                                                                      \
    {                                                                                                                  \
        ROS name, ACTION_DECLARE, .declaration = kind, __VA_ARGS__                                                     \
    }
#define ALLOCATES(name, kind, ...)                                                                                     \
    {                                                                                                                  \
        LIBC name, ACTION_ALLOCATE, .function = kind, .numbers = { __VA_ARGS__ }                                       \
    }

static const TraceEventMeaning meanings[] = {
    {ROS "callback_start", ACTION_START, .numbers = {FIELD_CALLBACK, FIELD_IS_INTRA_PROCESS}},
    {ROS "callback_end", ACTION_END, .numbers = {FIELD_CALLBACK}},
    DECLARES("rcl_node_init", ROS_NODE_INIT, {FIELD_NODE_HANDLE}, {FIELD_NODE_NAME, FIELD_NAMESPACE}),
    DECLARES("rcl_subscription_init", ROS_RCL_SUBSCRIPTION_INIT, {FIELD_SUBSCRIPTION_HANDLE, FIELD_NODE_HANDLE},
             {FIELD_TOPIC_NAME}),
    DECLARES("rclcpp_subscription_init", ROS_RCLCPP_SUBSCRIPTION_INIT, {FIELD_SUBSCRIPTION_HANDLE, FIELD_SUBSCRIPTION}),
    DECLARES("rclcpp_subscription_callback_added", ROS_SUBSCRIPTION_CALLBACK_ADDED,
             {FIELD_SUBSCRIPTION, FIELD_CALLBACK}),
    DECLARES("rcl_timer_init", ROS_TIMER_INIT, {FIELD_TIMER_HANDLE, FIELD_PERIOD}),
    DECLARES("rclcpp_timer_callback_added", ROS_TIMER_CALLBACK_ADDED, {FIELD_TIMER_HANDLE, FIELD_CALLBACK}),
    DECLARES("rclcpp_timer_link_node", ROS_TIMER_LINK_NODE, {FIELD_TIMER_HANDLE, FIELD_NODE_HANDLE}),
    DECLARES("rcl_service_init", ROS_SERVICE_INIT, {FIELD_SERVICE_HANDLE, FIELD_NODE_HANDLE}, {FIELD_SERVICE_NAME}),
    DECLARES("rclcpp_service_callback_added", ROS_SERVICE_CALLBACK_ADDED, {FIELD_SERVICE_HANDLE, FIELD_CALLBACK}),
    DECLARES("rclcpp_callback_register", ROS_CALLBACK_REGISTER, {FIELD_CALLBACK}, {FIELD_SYMBOL}),
    ALLOCATES("malloc", HEAP_MALLOC, FIELD_PTR, FIELD_SIZE),
    ALLOCATES("calloc", HEAP_CALLOC, FIELD_PTR, FIELD_SIZE, FIELD_NMEMB),
    ALLOCATES("realloc", HEAP_REALLOC, FIELD_PTR, FIELD_SIZE, FIELD_IN_PTR),
    ALLOCATES("memalign", HEAP_MEMALIGN, FIELD_PTR, FIELD_SIZE),
    ALLOCATES("posix_memalign", HEAP_POSIX_MEMALIGN, FIELD_OUT_PTR, FIELD_SIZE, FIELD_RESULT),
    {LIBC "free", ACTION_RELEASE, .numbers = {FIELD_PTR}},
};

Field field_find(const char *name)
{
    for (Field field = FIELD_NONE + 1; field < FIELD_COUNT; field++)
        if (string_equal(names[field], name))
            return field;
    return FIELD_NONE;
}

const char *field_name(Field field)
{
    return names[field];
}

const TraceEventMeaning *meaning_find(const char *event)
{
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (string_equal(meanings[i].event, event))
            return &meanings[i];
    return NULL;
}

bool meaning_is_mentioned(const void *text, size_t size)
{
    return memmem(text, size, "ros2", strlen("ros2")) || memmem(text, size, "_ust_libc", strlen("_ust_libc"));
}

FieldSet meaning_fields(const TraceEventMeaning *meaning)
{
    FieldSet set = FIELD_BIT(meaning->texts[0]) | FIELD_BIT(meaning->texts[1]);
    for (size_t i = 0; i < COUNT_OF(meaning->numbers); i++)
        set |= FIELD_BIT(meaning->numbers[i]);
    return set & ~FIELD_BIT(FIELD_NONE);
}

SourceSet meaning_source(const TraceEventMeaning *meaning)
{
    if (meaning->action == ACTION_DECLARE)
        return 0;
    return SOURCE_BIT(meaning->action < ACTION_DECLARE ? SOURCE_ROS2 : SOURCE_HEAP);
}
