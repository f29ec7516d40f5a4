/*
 * Why a thread waited: the values of the label `reason`. The thread's state and its system call give a first answer.
 * Its stack tells what those cannot, such as whether a futex is a lock, or whether a read waited for memory.
 */
#pragma once

#include "model/frame_owner.h"

typedef enum WaitReason {
    REASON_OTHER,
    REASON_IDLE, /* it waited for work */
    REASON_LOCK,
    REASON_DISK,
    REASON_NETWORK,
    REASON_PIPE,
    REASON_CHILD,
    REASON_MEMORY,
    REASON_RUNQUEUE,
    REASON_THROTTLED,
    REASON_COUNT,
} WaitReason;

/* What the writer of a pipe has waited for. Its reader has no such label. */
#define FULL_PIPE "a full pipe"

const char *wait_reason_name(WaitReason reason);

/* REASON_COUNT for any other text. */
WaitReason wait_reason_find(const char *name);

/* What a blocked thread's frames say. Zero it, and add them innermost first. */
typedef struct WaitEvidence {
    WaitReason of_kernel, of_futex; /* REASON_OTHER for nothing */
    bool shows_sleep, shows_futex;
    bool has_user_frame, has_known_futex;
    bool is_complete; /* further frames would change nothing */
} WaitEvidence;

void wait_evidence_add(WaitEvidence *evidence, const FrameOrigin *frame);

/* `first` is the first answer. With `is_on_futex`, that was only a guess. */
WaitReason wait_reason_judge(WaitReason first, bool is_on_futex, const WaitEvidence *evidence);
