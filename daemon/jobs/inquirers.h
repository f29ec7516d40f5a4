/*
 * The processes that look at other processes' files and memory for the daemon.
 *
 * Any such look can block for ever, as on a hung NFS or FUSE mount. Threads would not do for it:
 * - A thread that waits for a FUSE server cannot be killed, so the daemon could neither exit nor release its store.
 * - Closing a descriptor of a FUSE file waits for the server, and each new worker closes its copies of the daemon's.
 * - Mapping an NFS file waits for the server with the address space locked, which stops every thread.
 * So the daemon holds such files only by handles (see io_open_handle), and the worker that reads one opens it.
 *
 * One inquirer is normally enough. More are started while inquiries have to wait, and end when they have been idle.
 *
 *     IDLE <-> BUSY -> HUNG -> IDLE        any state -> ENDING
 *
 * HUNG: it has been blocked for some seconds, and its inquiry has failed. It goes on counting against the shares of its
 * tenant (see tenant.h), which bounds how many can hang, and its late reply is the sign that the trouble is over. Each
 * kind of inquiry has shares of its own, so a hung debug directory costs only debug files.
 */
#pragma once

#include <systemd/sd-event.h>

#include "base/array.h"
#include "jobs/inquiry.h"

typedef struct Inquirers Inquirers;

/* An inquiry that waits or is being answered. */
typedef struct InquiryCall InquiryCall;

typedef struct InquiryResult {
    int code;      /* 0; -ETIMEDOUT if it hung, or would have; or another negative errno */
    Buffer answer; /* released after the call, unless it is taken */
    int handle_fd; /* or -1; closed after the call, unless it is taken */
    uint64_t cpu_ns;
} InquiryResult;

/* The inquiry and the descriptor must last until `done`, or until the call is cancelled. */
typedef struct InquirySpec {
    Inquiry *inquiry;
    int reply_fd; /* or -1 */
    void (*done)(void *context, InquiryResult *result);
    void *context;
} InquirySpec;

typedef struct InquirersCost {
    uint64_t cpu_ns, anonymous_bytes;
} InquirersCost;

/* NULL if out of memory. SIGCHLD must be blocked in every thread. */
Inquirers *inquirers_new(sd_event *loop);

/* It does not wait for any that is stuck. Takes NULL. */
void inquirers_free(Inquirers *inquirers);

/* `done` is never called before this returns. -EBUSY if the tenant has too many waiting, or its share is hung. */
int inquirers_submit(Inquirers *inquirers, const InquirySpec *spec, InquiryCall **ret);

/* Ends a call that is not done yet, without calling `done`. Takes NULL. */
void inquiry_cancel(InquiryCall *call);

/* Of those that are running, and of their workers. The kernel counts the others among the daemon's children. */
InquirersCost inquirers_cost(const Inquirers *inquirers);

/* Appends what does not answer now. */
void inquirers_list_problems(const Inquirers *inquirers, StringArray *problems);
