/* The callbacks of one ROS 2 process: from the events of tracetools, however they were captured, to named spans. */
#pragma once

#include "model/window/sink.h"

/* Each is named for its event. The comments give what a RosDeclaration holds for it. */
typedef enum RosDeclarationKind {
    ROS_NODE_INIT,                   /* node_handle; node_name and namespace */
    ROS_RCL_SUBSCRIPTION_INIT,       /* subscription_handle, node_handle; topic_name */
    ROS_RCLCPP_SUBSCRIPTION_INIT,    /* subscription_handle, subscription */
    ROS_SUBSCRIPTION_CALLBACK_ADDED, /* subscription, callback */
    ROS_TIMER_INIT,                  /* timer_handle, period */
    ROS_TIMER_CALLBACK_ADDED,        /* timer_handle, callback */
    ROS_TIMER_LINK_NODE,             /* timer_handle, node_handle */
    ROS_SERVICE_INIT,                /* service_handle, node_handle; service_name */
    ROS_SERVICE_CALLBACK_ADDED,      /* service_handle, callback */
    ROS_CALLBACK_REGISTER,           /* callback; symbol */
    ROS_DECLARATION_KIND_COUNT,
} RosDeclarationKind;

typedef struct RosDeclaration {
    RosDeclarationKind kind;
    uint64_t numbers[2];
    const char *texts[2]; /* or NULL */
} RosDeclaration;

typedef struct RosCall {
    int64_t time_ns;
    uint64_t callback;
    uint32_t tid;
    bool is_intra_process; /* only a start says so */
} RosCall;

/* Past this many nodes, subscriptions, timers, services and callbacks, a process's further ones are lost. */
#define ROS_MAX_OBJECTS 200000

typedef struct RosProcess RosProcess;

/* It copies the labels, which lack the pid. Spans and losses go to the sink. NULL if out of memory. */
RosProcess *ros_process_new(Sink *sink, ProcessId id, Labels labels);
void ros_process_free(RosProcess *process);

/* Events come in the order of their time. */
void ros_declare(RosProcess *process, const RosDeclaration *declaration);
void ros_callback_start(RosProcess *process, const RosCall *call);
void ros_callback_end(RosProcess *process, const RosCall *call);

/* Delivers the starts that have no end yet as such. */
void ros_process_finish(RosProcess *process);
