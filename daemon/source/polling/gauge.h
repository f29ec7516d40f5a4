/* Counters that are made of numbers in files, as sysfs has them. A file that cannot be read is unknown, and not 0. */
#pragma once

#include "base/array.h"
#include "base/text.h"
#include "model/counter.h"

typedef enum GaugeKind {
    GAUGE_LEVEL, /* the mean of its files */
    GAUGE_RATE,  /* what they have gained together, a second */
    GAUGE_SHARE, /* they count time: what they have gained on average, as a share of the time that has passed */
} GaugeKind;

typedef struct GaugeType {
    const char *name, *unit;
    GaugeKind kind;
    double scale;
    double least, most; /* a value outside is a sensor's fault or a counter's reset */
} GaugeType;

typedef struct GaugeInput {
    char *path;
    char *factor_path; /* or NULL: a second number, to multiply by */
    char *status_path; /* or NULL: a battery's, which has to say that it is discharging */
    int64_t range;     /* or 0: past this, it starts again from 0 */
    int64_t last;
    bool has_last;
} GaugeInput;

typedef struct Gauge {
    const GaugeType *type;
    Buffer labels;
    ARRAY(GaugeInput) inputs;
    double excess_s;
    double highest; /* of its values */
} Gauge;

typedef struct Gauges {
    ARRAY(Gauge) all;
    uint64_t read_ns; /* 0 makes the next reading a first one */
} Gauges;

void gauges_release(Gauges *gauges);

/* Adds an input to the gauge of that type and labels, which is made if it is new. Copies the paths. */
void gauges_add(Gauges *gauges, const GaugeType *type, Labels labels, GaugeInput input);

typedef void (*GaugeVisit)(void *context, const Gauge *gauge, uint64_t since_ns, double value);

/* Reads them, and visits each one that has a value. The first reading has none. */
void gauges_visit(Gauges *gauges, uint64_t now_ns, GaugeVisit visit, void *context);

/* The same, for a PolledReader. */
void gauges_read(Gauges *gauges, uint64_t now_ns, Buffer *events);

/* The first line of a file, without the spaces around it; empty if there is none. */
ShortText gauge_read_text(const char *path);
bool gauge_read_number(const char *path, int64_t *ret);

/* The kernel adds idle time in lumps. What does not fit into this interval is kept in `excess_s` for the next. */
double gauge_share(double gained_s, double passed_s, double *excess_s);
