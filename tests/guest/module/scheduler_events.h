/* The scheduler's events as later kernels have them. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM gpu_scheduler

#if !defined(SCHEDULER_EVENTS_H) || defined(TRACE_HEADER_MULTI_READ)
#define SCHEDULER_EVENTS_H

#include <linux/tracepoint.h>

/* clang-format off */
DECLARE_EVENT_CLASS(standin_job,
    TP_PROTO(const char *device, u64 context, u64 seqno),
    TP_ARGS(device, context, seqno),
    TP_STRUCT__entry(__string(name, "gfx") __field(u32, job_count) __field(int, hw_job_count) __string(dev, device)
                     __field(u64, fence_context) __field(u64, fence_seqno) __field(u64, client_id)),
    TP_fast_assign(__assign_str(name, "gfx"); __entry->job_count = 1; __entry->hw_job_count = 2;
                   __assign_str(dev, device); __entry->fence_context = context; __entry->fence_seqno = seqno;
                   __entry->client_id = 3;),
    TP_printk("%s", __get_str(dev)));

DEFINE_EVENT(standin_job, drm_sched_job_queue,
    TP_PROTO(const char *device, u64 context, u64 seqno),
    TP_ARGS(device, context, seqno));

DEFINE_EVENT(standin_job, drm_sched_job_run,
    TP_PROTO(const char *device, u64 context, u64 seqno),
    TP_ARGS(device, context, seqno));

TRACE_EVENT(drm_sched_job_done,
    TP_PROTO(u64 context, u64 seqno),
    TP_ARGS(context, seqno),
    TP_STRUCT__entry(__field(u64, fence_context) __field(u64, fence_seqno)),
    TP_fast_assign(__entry->fence_context = context; __entry->fence_seqno = seqno;),
    TP_printk("%llu", __entry->fence_seqno));
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE scheduler_events
#include <trace/define_trace.h>
