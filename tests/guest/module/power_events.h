/* The event in which Android's GPU drivers tell of a user's time. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM power

#if !defined(POWER_EVENTS_H) || defined(TRACE_HEADER_MULTI_READ)
#define POWER_EVENTS_H

#include <linux/tracepoint.h>

/* clang-format off */
TRACE_EVENT(gpu_work_period,
    TP_PROTO(u32 uid, u64 active_ns),
    TP_ARGS(uid, active_ns),
    TP_STRUCT__entry(__field(u32, gpu_id) __field(u32, uid) __field(u64, start_time_ns) __field(u64, end_time_ns)
                     __field(u64, total_active_duration_ns)),
    TP_fast_assign(__entry->gpu_id = 0; __entry->uid = uid; __entry->end_time_ns = ktime_get_raw_ns();
                   __entry->start_time_ns = __entry->end_time_ns - 900 * NSEC_PER_MSEC;
                   __entry->total_active_duration_ns = active_ns;),
    TP_printk("%u", __entry->uid));
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE power_events
#include <trace/define_trace.h>
