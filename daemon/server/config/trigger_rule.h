/* One line of the setting `trigger`, such as "cpu > 80% service=shop sources=cpu,heap duration=20s". */
#pragma once

#include "base/array.h"
#include "model/sources.h"

#define TRIGGERS_MOST 16

/* Each is of one service, in one window. */
typedef enum TriggerSignal {
    SIGNAL_CPU,           /* in CPUs */
    SIGNAL_WAITING,       /* in threads that are held up */
    SIGNAL_PRESSURE,      /* the largest of its shares */
    SIGNAL_MEMORY_GROWTH, /* in bytes a second */
    SIGNAL_COUNT,
} TriggerSignal;

typedef struct TriggerRule {
    TriggerSignal signal;
    double threshold;
    char service[256]; /* empty for any */
    SourceSet sources;
    int64_t duration_ns;
} TriggerRule;

typedef struct TriggerConfig {
    StringArray rules; /* as they were written; each has been parsed once */
    int64_t interval_ns;
    uint64_t max_bytes;
} TriggerConfig;

const char *trigger_signal_name(TriggerSignal signal);

/* -EINVAL, with what would be right. */
int trigger_rule_parse(const char *text, TriggerRule *ret, Error *error);

/* For the table of settings. */
int parse_triggers(const char *text, void *field, Error *error);
int parse_trigger_interval(const char *text, void *field, Error *error);
int parse_trigger_size(const char *text, void *field, Error *error);
