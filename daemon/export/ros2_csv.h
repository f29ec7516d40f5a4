/* The files of the Babeltrace plug-in ros2_tracing_cpp: their names, and their lines. docs/spans.md describes them. */
#pragma once

#include <stdio.h>

#include "base/decimal.h"
#include "base/interner.h"
#include "model/tracks/track_sums.h"

#define ROS2_CSV_FORMAT "ros2-csv"
#define ROS2_CALLBACKS_FILE "callback_duration_metadata.csv"
#define ROS2_CALLBACKS_HEADING "symbol,procname,address,count,path,avg_duration\n"
#define ROS2_HEAPS_FILE "memory_usage_metadata.csv"
#define ROS2_HEAPS_HEADING "path,vpid,procname,avg_alloc_lifecycle,avg_alloc_size,allocation_count,max_memory\n"
#define ROS2_ALLOCATIONS_HEADING "type,time,duration,prev_size,size,vtid\n"

/* The room that writing the row of a call or an allocation needs. */
#define ROS2_ROW_ROOM_BYTES ((size_t)6 * DECIMAL_ROOM_BYTES)

typedef struct Ros2FileName {
    char text[160];
} Ros2FileName;

/* Each makes a name that is not among those `taken`, in either case, and adds it. 0 or -ENOMEM. */
int ros2_name_callback_file(Interner *taken, Labels labels, Ros2FileName *ret);
int ros2_name_heap_file(Interner *taken, Labels labels, Ros2FileName *ret);

/* The lines that a callback's own file starts with. */
void ros2_write_calls_heading(FILE *out, Labels labels);

/* The rows of the two lists. `lifetimes_ns` is the sum of the durations in the heap's file. */
void ros2_write_callback(FILE *out, Labels labels, const SpanSums *sums, const char *file);
void ros2_write_heap(FILE *out, Labels labels, const HeapSums *sums, unsigned __int128 lifetimes_ns, const char *file);

/* Returns the end. */
static inline char *ros2_put_call(char *at, const Span *call, DecimalRun *times)
{
    at = decimal_put_next(at, (uint64_t)span_start_ns(call), times);
    *at = ',';
    at = decimal_put(at + 1, (uint64_t)call->duration_ns);
    *at = '\n';
    return at + 1;
}

/* Likewise, for allocations whose ages are their durations. */
char *ros2_put_allocations(char *at, const HeapChange *allocations, size_t count);

/* The bytes that the rows of all of them take. */
uint64_t ros2_allocations_size(const HeapSums *sums, const HeapPlan *plan);
