/* The fields of two events of Qualcomm's driver, in its order. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM kgsl

#if !defined(KGSL_EVENTS_H) || defined(TRACE_HEADER_MULTI_READ)
#define KGSL_EVENTS_H

#include <linux/tracepoint.h>

/* clang-format off */
TRACE_EVENT(adreno_cmdbatch_queued,
    TP_PROTO(u32 id, u32 timestamp),
    TP_ARGS(id, timestamp),
    TP_STRUCT__entry(__field(unsigned int, id) __field(unsigned int, timestamp) __field(unsigned int, queued)
                     __field(unsigned int, flags) __field(unsigned int, prio)),
    TP_fast_assign(__entry->id = id; __entry->timestamp = timestamp; __entry->queued = 1; __entry->flags = 2;
                   __entry->prio = 3;),
    TP_printk("%u %u", __entry->id, __entry->timestamp));

TRACE_EVENT(adreno_cmdbatch_retired,
    TP_PROTO(u32 id, u32 timestamp, u64 start, u64 retire),
    TP_ARGS(id, timestamp, start, retire),
    TP_STRUCT__entry(__field(unsigned int, id) __field(unsigned int, timestamp) __field(int, inflight)
                     __field(unsigned int, recovery) __field(unsigned int, flags) __field(uint64_t, start)
                     __field(uint64_t, retire)),
    TP_fast_assign(__entry->id = id; __entry->timestamp = timestamp; __entry->inflight = 4; __entry->recovery = 0;
                   __entry->flags = 2; __entry->start = start; __entry->retire = retire;),
    TP_printk("%u %u", __entry->id, __entry->timestamp));
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE kgsl_events
#include <trace/define_trace.h>
