/* What tests/workloads/hardware.c asks of the stand-ins, through ioctls on /dev/standins. Each takes a Request. */
#pragma once

#include <linux/types.h>

typedef struct Request {
    __u64 words[5];
} Request;

enum {
    REQUEST_TAG = 0x5300,   /* what IBS tells of the caller: its address or 0, OP_DATA, OP_DATA2, OP_DATA3, FETCH_CTL */
    REQUEST_SUBMIT,         /* card, ns */
    REQUEST_FINISH,         /* card. Waits for its jobs, and returns the microseconds that they have taken */
    REQUEST_KGSL_QUEUED,    /* context, timestamp */
    REQUEST_KGSL_RETIRED,   /* context, timestamp, start and end in ticks */
    REQUEST_NEW_JOB_QUEUED, /* card, context, seqno; as kernels name the scheduler's events from 6.17 on */
    REQUEST_NEW_JOB_RUN,    /* the same */
    REQUEST_NEW_JOB_DONE,   /* the same */
    REQUEST_WORK_PERIOD,    /* user, active ns */
    REQUEST_MEMORY,         /* process, bytes */
};
