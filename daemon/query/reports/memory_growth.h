/* Which functions first touched the memory that a service has gained, for report memory. */
#pragma once

#include "query/reports/report_parts.h"

typedef struct GrownFunction {
    uint32_t row;  /* its key among the growth's rows */
    uint32_t name; /* among its names */
    double grown_bytes, touched_bytes;
    double rank;
} GrownFunction;

typedef struct Growth {
    Interner rows; /* the labels of `by` */
    Interner names;
    bool has_collected_heap;        /* some stack is of a runtime with a garbage collector */
    ARRAY(GrownFunction) functions; /* by row, and then the likeliest first */
} Growth;

void growth_release(Growth *growth);

/* Fills a zeroed one, and gives the report its range and its quality. */
int growth_read(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Growth *growth,
                Report *report, Error *error);

/* The first of a row's functions, or NULL. The others follow it. */
const GrownFunction *growth_find(const Growth *growth, Labels row, size_t *ret_count);

/* The share of what it touched that is still there. */
static inline double grown_function_share(const GrownFunction *function)
{
    return function->grown_bytes / MAXIMUM(function->touched_bytes, function->grown_bytes);
}
