#include "source/uprobes/probe_specs.h"

#include "decode/ros.h"

/* The numbers are those of the function's arguments, as an Action has them. */
#define PROBE_SPEC(name, probe_spec, hit, what, ...)                                                                   \
    {                                                                                                                  \
        name, probe_spec,                                                                                              \
        {                                                                                                              \
            .subject = (what), .kind = (hit), .arguments = { __VA_ARGS__ }                                             \
        }                                                                                                              \
    }
#define ALLOCATES(name, function, ...) PROBE_SPEC(name, PROBE_SPEC_RETURNS, HIT_ALLOCATE, function, __VA_ARGS__)
#define RELEASES(name) PROBE_SPEC(name, PROBE_SPEC_ENTRY, HIT_RELEASE, 0, 1)
#define TRACES(event, hit, what, ...) PROBE_SPEC("ros_trace_" event, PROBE_SPEC_UNFOLDED, hit, what, __VA_ARGS__)
#define DECLARES(event, what, ...) TRACES(event, HIT_DECLARATION, what, __VA_ARGS__)

/* Each for an object and for an array. */
#define NEWS(more) ALLOCATES("_Znwm" more, HEAP_NEW, 1), ALLOCATES("_Znam" more, HEAP_NEW, 1)
#define DELETES(more) RELEASES("_ZdlPv" more), RELEASES("_ZdaPv" more)
#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"

/* Where two names have one address, the first counts. */
static const ProbeSpec of_heap[] = {
    ALLOCATES("malloc", HEAP_MALLOC, 1),
    ALLOCATES("calloc", HEAP_CALLOC, 1, 2),
    ALLOCATES("realloc", HEAP_REALLOC, 2, 0, 1),
    ALLOCATES("reallocarray", HEAP_REALLOC, 2, 3, 1),
    ALLOCATES("memalign", HEAP_MEMALIGN, 2),
    ALLOCATES("aligned_alloc", HEAP_ALIGNED_ALLOC, 2),
    ALLOCATES("posix_memalign", HEAP_POSIX_MEMALIGN, 3, 0, 0, 1),
    ALLOCATES("valloc", HEAP_VALLOC, 1),
    ALLOCATES("pvalloc", HEAP_VALLOC, 1),
    ALLOCATES("mallocx", HEAP_MALLOC, 1),
    ALLOCATES("rallocx", HEAP_REALLOC, 2, 0, 1),
    NEWS(""),
    NEWS(NOTHROW),
    NEWS(ALIGNED),
    NEWS(ALIGNED NOTHROW),
    RELEASES("free"),
    RELEASES("free_sized"),
    RELEASES("free_aligned_sized"),
    RELEASES("dallocx"),
    RELEASES("sdallocx"),
    DELETES(""),
    DELETES("m"),
    DELETES(NOTHROW),
    DELETES(ALIGNED),
    DELETES("m" ALIGNED),
    DELETES(ALIGNED NOTHROW),
};

static const ProbeSpec of_ros[] = {
    TRACES("callback_start", HIT_CALLBACK_START, 0, 1, 2),
    TRACES("callback_end", HIT_CALLBACK_END, 0, 1),
    DECLARES("rcl_node_init", ROS_NODE_INIT, 1, 0, 3, 4),
    DECLARES("rcl_subscription_init", ROS_RCL_SUBSCRIPTION_INIT, 1, 2, 4),
    DECLARES("rclcpp_subscription_init", ROS_RCLCPP_SUBSCRIPTION_INIT, 1, 2),
    DECLARES("rclcpp_subscription_callback_added", ROS_SUBSCRIPTION_CALLBACK_ADDED, 1, 2),
    DECLARES("rcl_timer_init", ROS_TIMER_INIT, 1, 2),
    DECLARES("rclcpp_timer_callback_added", ROS_TIMER_CALLBACK_ADDED, 1, 2),
    DECLARES("rclcpp_timer_link_node", ROS_TIMER_LINK_NODE, 1, 2),
    DECLARES("rcl_service_init", ROS_SERVICE_INIT, 1, 2, 4),
    DECLARES("rclcpp_service_callback_added", ROS_SERVICE_CALLBACK_ADDED, 1, 2),
    DECLARES("rclcpp_callback_register", ROS_CALLBACK_REGISTER, 1, 0, 2),
    /* From Iron on, rclcpp calls only this form, and only while LTTng has the event enabled. */
    DECLARES("do_rclcpp_callback_register", ROS_CALLBACK_REGISTER, 1, 0, 2),
};

int probe_specs_list(const ProbedFile *file, SourceSet sources, ProbeSpecs *probe_specs)
{
    int r = 0;
    ARRAY_EACH(function, &file->functions)
        r |= ARRAY_PUSH(probe_specs, (ProbeSpec)PROBE_SPEC(*function, PROBE_SPEC_TIMED, HIT_CALL, 0, 0));
    if (sources_have(sources, SOURCE_SPANS))
        r |= ARRAY_PUSH(probe_specs, (ProbeSpec)PROBE_SPEC("", PROBE_SPEC_MARKS, HIT_MARK_BEGIN, 0, ARGUMENT_RESULT));
    for (size_t i = 0; sources_have(sources, SOURCE_HEAP) && i < COUNT_OF(of_heap); i++)
        r |= ARRAY_PUSH(probe_specs, of_heap[i]);
    for (size_t i = 0; sources_have(sources, SOURCE_ROS2) && i < COUNT_OF(of_ros); i++)
        r |= ARRAY_PUSH(probe_specs, of_ros[i]);
    return r;
}

bool probe_spec_is_malloc(const ProbeSpec *probe_spec)
{
    return probe_spec->name == of_heap[0].name && probe_spec->entry.kind == HIT_ALLOCATE;
}
