/* The fields and the events of a trace that mean something to profd. Both are known by their names alone. */
#pragma once

#include "decode/ros.h"

/* Each is named for its field. */
typedef enum Field {
    FIELD_NONE,

    /* Of a packet. */
    FIELD_MAGIC,
    FIELD_STREAM_ID,
    FIELD_STREAM_INSTANCE_ID,
    FIELD_TIMESTAMP_BEGIN,
    FIELD_TIMESTAMP_END,
    FIELD_CONTENT_SIZE,
    FIELD_PACKET_SIZE,
    FIELD_PACKET_SEQ_NUM,
    FIELD_EVENTS_DISCARDED,

    /* Of an event's header. */
    FIELD_ID,
    FIELD_TIMESTAMP,

    /* Of its context. */
    FIELD_VPID,
    FIELD_VTID,
    FIELD_PID_NS,

    /* Of its payload. */
    FIELD_CALLBACK,
    FIELD_IS_INTRA_PROCESS,
    FIELD_NODE_HANDLE,
    FIELD_SUBSCRIPTION_HANDLE,
    FIELD_SUBSCRIPTION,
    FIELD_TIMER_HANDLE,
    FIELD_PERIOD,
    FIELD_SERVICE_HANDLE,
    FIELD_PTR,
    FIELD_IN_PTR,
    FIELD_OUT_PTR,
    FIELD_SIZE,
    FIELD_NMEMB,
    FIELD_RESULT,

    /* Texts, of which the first is a context. */
    FIELD_PROCNAME,
    FIELD_NODE_NAME,
    FIELD_NAMESPACE,
    FIELD_TOPIC_NAME,
    FIELD_SERVICE_NAME,
    FIELD_SYMBOL,
    FIELD_COUNT,
} Field;

typedef uint64_t FieldSet;

#define FIELD_BIT(field) ((FieldSet)1 << (field))
#define FIELDS_FROM_TO(first, last) (FIELD_BIT((last) + 1) - FIELD_BIT(first))
#define FIELDS_OF_PACKET FIELDS_FROM_TO(FIELD_MAGIC, FIELD_EVENTS_DISCARDED)
#define FIELDS_OF_HEADER FIELDS_FROM_TO(FIELD_ID, FIELD_TIMESTAMP)
#define FIELDS_OF_CONTEXT (FIELDS_FROM_TO(FIELD_VPID, FIELD_PID_NS) | FIELD_BIT(FIELD_PROCNAME))
#define FIELDS_OF_TEXT FIELDS_FROM_TO(FIELD_PROCNAME, FIELD_SYMBOL)

/* FIELD_NONE for any other name. */
Field field_find(const char *name);
const char *field_name(Field field);

/* It ends at a NUL, or else at its size. */
typedef struct FieldText {
    const char *bytes;
    size_t size;
} FieldText;

/* The values of one packet's or one event's fields. Those that it lacks keep what they had. */
typedef struct FieldValues {
    uint64_t numbers[FIELD_PROCNAME];
    FieldText texts[FIELD_COUNT - FIELD_PROCNAME];
} FieldValues;

#define FIELD_TEXT(values, field) ((values)->texts[(field)-FIELD_PROCNAME])

typedef enum TraceAction {
    ACTION_START,
    ACTION_END,
    ACTION_DECLARE,
    ACTION_ALLOCATE,
    ACTION_RELEASE,
} TraceAction;

/* Its fields come in the order of a RosDeclaration's, where it is one. */
typedef struct TraceEventMeaning {
    const char *event;
    TraceAction action;
    union {
        RosDeclarationKind declaration;
        HeapChangeKind function;
    };
    Field numbers[3], texts[2];
} TraceEventMeaning;

/* NULL for any other event. */
const TraceEventMeaning *meaning_find(const char *event);

/* Whether some text, such as metadata that has not been parsed, names a provider of those events. */
bool meaning_is_mentioned(const void *text, size_t size);

FieldSet meaning_fields(const TraceEventMeaning *meaning);

/* The source that the event makes items for. A declaration only names them, and so has none. */
SourceSet meaning_source(const TraceEventMeaning *meaning);
