#include "gateway/pusher.h"

#include <pthread.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/proto.h"
#include "gateway/ask.h"
#include "gateway/control.h"
#include "gateway/push_pace.h"
#include "gateway/sender.h"
#include "gateway/watchdog.h"
#include "model/profile_types.h"
#include "query/select/selector.h"

/* Pyroscope refuses what is older than an hour, and puts off a profile of more than 2 MB for ever. */
#define PYROSCOPE_MAX_BYTES 1900000
#define PYROSCOPE_MAX_AGE_NS (55 * NS_PER_MINUTE)
#define OTLP_MAX_AGE_NS NS_PER_DAY

#define FIRST_BACKOFF_NS (500 * NS_PER_MS)
#define LONGEST_BACKOFF_NS NS_PER_MINUTE
#define MOST_DOUBTS 10
#define OUTBOX_TIMEOUT_NS (3 * NS_PER_MINUTE)

typedef struct Pusher {
    Sender *sender;
    Profd__Outbox outbox;
    Buffer cursor;
    PushPace pace;
    int64_t interval_ns, backoff_ns, wait_ns;
    uint64_t pending_windows;
    WatchedStep watched; /* during a batch */
    Error problem;       /* until something gets through, or nothing is left */
    unsigned doubts;     /* about the next batch */
} Pusher;

typedef enum Headway {
    HEADWAY_MADE,
    HEADWAY_NEEDS_SMALLER,
    HEADWAY_FAILED,
} Headway;

/* From 0 to `most_ns`, so that a fleet that starts or fails together does not call together. */
static int64_t random_part(int64_t most_ns)
{
    uint32_t number = UINT32_MAX / 2;
    ssize_t size = getrandom(&number, sizeof number, GRND_NONBLOCK);
    return size < 0 ? most_ns / 2 : (int64_t)((double)most_ns * number / UINT32_MAX);
}

static void sleep_until(uint64_t time_ns)
{
    deadline_sleep((Deadline){UINT64_MAX, -1}, time_ns, &(Error){""});
}

static Headway report_failure(Pusher *pusher, const Error *why)
{
    pusher->problem = *why;
    Profd__PushReport report = PROFD__PUSH_REPORT__INIT;
    report.problem = (char *)why->message;
    report.failed_attempts = 1;
    report.pending_windows = pusher->pending_windows;
    control_report(&report);
    return HEADWAY_FAILED;
}

/* A batch without a body only moves the cursor. */
static PushVerdict post(Pusher *pusher, const Profd__PushBatch *batch)
{
    if (!batch->body.len)
        return (PushVerdict){.outcome = OUTCOME_ACCEPTED};

    sleep_until(pusher->pace.next_ns);
    push_pace_on_request(&pusher->pace, batch->expanded_bytes, batch->covered_ns, clock_monotonic_ns());
    return sender_post(pusher->sender, batch->body);
}

/* `unread` is what the outbox has said of a segment that it left out. */
static Headway deliver(Pusher *pusher, const Profd__PushBatch *batch, char *unread)
{
    watchdog_extend(&pusher->watched, SENDER_REQUEST_SECONDS * NS_PER_S);
    PushVerdict verdict = post(pusher, batch);
    pusher->wait_ns = verdict.wait_ns;
    if (verdict.outcome == OUTCOME_OVERLOADED) {
        push_pace_on_overload(&pusher->pace, batch->profiles, clock_monotonic_ns());
        return report_failure(pusher, &verdict.words);
    }
    if (verdict.outcome == OUTCOME_LATER || (verdict.outcome == OUTCOME_DOUBTFUL && ++pusher->doubts < MOST_DOUBTS))
        return report_failure(pusher, &verdict.words);
    if (verdict.outcome == OUTCOME_TOO_LARGE && batch->can_split) {
        pusher->outbox.max_bytes = MINIMUM(pusher->outbox.max_bytes, batch->expanded_bytes / 2);
        return HEADWAY_NEEDS_SMALLER;
    }

    bool is_accepted = verdict.outcome == OUTCOME_ACCEPTED;
    pusher->pending_windows -= MINIMUM(pusher->pending_windows, batch->windows + batch->expired_windows);
    if (batch->body.len || !pusher->pending_windows) {
        pusher->doubts = 0;
        pusher->backoff_ns = 0;
        pusher->problem.message[0] = '\0';
    }
    buffer_clear(&pusher->cursor);
    buffer_append(&pusher->cursor, batch->cursor.data, batch->cursor.len);
    Profd__PushReport report = PROFD__PUSH_REPORT__INIT;
    report.cursor = batch->cursor;
    report.problem = pusher->problem.message;
    report.unread = unread;
    report.refusal = verdict.words.message;
    report.pending_windows = pusher->pending_windows;
    report.sent_until_ns = batch->end_ns;
    report.expired_windows = batch->expired_windows;
    report.rejected_profiles = verdict.rejected_profiles;
    report.windows = is_accepted ? batch->windows : 0;
    report.bytes = is_accepted ? batch->body.len : 0;
    *(is_accepted ? &report.requests : &report.refused_requests) = batch->body.len > 0;
    *(is_accepted ? &report.samples : &report.refused_samples) = batch->samples;
    control_report(&report);
    /* Without its cursor it would start anew. The next gateway is given the right one. */
    if (pusher->cursor.failed)
        _exit(EXIT_FAILURE);
    return HEADWAY_MADE;
}

/* Batches are made anew for each try, so that what has grown too old meanwhile is left out. */
static Headway push_batch(Pusher *pusher)
{
    SCOPED(buffer_release) Buffer packed = {0};
    SCOPED(answer_release) Answer answer = {0};
    Error error;
    push_pace_recover(&pusher->pace, clock_monotonic_ns());
    pusher->outbox.max_profiles = pusher->pace.max_profiles;
    pusher->outbox.cursor = proto_bytes(&pusher->cursor);
    proto_append(&packed, &pusher->outbox.base);
    Profd__Request request = PROFD__REQUEST__INIT;
    request.command_case = PROFD__REQUEST__COMMAND_OUTBOX;
    request.outbox = proto_bytes(&packed);
    int r = packed.failed
                ? error_memory(&error)
                : ask_request(&request, (Deadline){clock_monotonic_ns() + OUTBOX_TIMEOUT_NS, -1}, &answer, &error);
    AUTO(proto_free)
    Profd__PushBatches *batches = r < 0 ? NULL : profd__push_batches__unpack(NULL, answer.data.size, answer.data.bytes);
    if (!batches)
        return report_failure(pusher, r < 0 ? &error : &(Error){"out of memory"});
    buffer_release(&answer.data);
    pusher->pending_windows = batches->pending_windows;
    Headway headway = HEADWAY_MADE;
    for (size_t i = 0; i < batches->n_batches && headway == HEADWAY_MADE; i++)
        headway = deliver(pusher, batches->batches[i], answer.done->n_notes ? answer.done->notes[0] : "");
    return headway;
}

static void *run(void *context)
{
    Pusher *pusher = context;
    uint64_t due_ns = clock_monotonic_ns() + (uint64_t)random_part(pusher->interval_ns);
    for (sleep_until(due_ns);;) {
        watchdog_begin(&pusher->watched, OUTBOX_TIMEOUT_NS);
        Headway headway = push_batch(pusher);
        watchdog_end(&pusher->watched);
        uint64_t now_ns = clock_monotonic_ns(), interval_ns = (uint64_t)pusher->interval_ns;
        if (headway == HEADWAY_FAILED) {
            pusher->backoff_ns = MINIMUM(MAXIMUM(2 * pusher->backoff_ns, FIRST_BACKOFF_NS), LONGEST_BACKOFF_NS);
            int64_t half_ns = pusher->backoff_ns / 2;
            sleep_until(now_ns + (uint64_t)(MAXIMUM(half_ns, pusher->wait_ns) + random_part(half_ns)));
            pusher->wait_ns = 0;
        } else if (headway == HEADWAY_MADE && !pusher->pending_windows)
            sleep_until(now_ns + interval_ns - (now_ns - due_ns) % interval_ns);
    }
    return NULL;
}

int pusher_start(Profd__GatewaySetup *setup, Error *error)
{
    static Pusher pusher;
    SCOPED(selector_release) Selector selector = {0};
    pusher = (Pusher){.outbox = *setup->push->outbox, .interval_ns = setup->push->interval_ns};
    int r = selector_parse(pusher.outbox.selector, &selector, error);
    if (r < 0)
        return error_set(error, r, "push-select: %s", error->message);
    ARRAY_EACH(type, &selector.types)
        if (!profile_type_source(*type))
            return error_set(error, -EINVAL,
                             "push-select: no source has the type '%.80s'; profctl list types shows them", *type);
    r = sender_new(setup->push, &pusher.sender, error);
    if (r < 0)
        return r;
    if (setup->only_checks)
        return 0;

    pusher.pace = push_pace_new(pusher.outbox.max_bytes);
    pusher.outbox.is_otlp = sender_is_otlp(pusher.sender);
    if (!pusher.outbox.max_age_ns)
        pusher.outbox.max_age_ns = pusher.outbox.is_otlp ? OTLP_MAX_AGE_NS : PYROSCOPE_MAX_AGE_NS;
    if (!pusher.outbox.is_otlp)
        pusher.outbox.max_bytes = MINIMUM(pusher.outbox.max_bytes, PYROSCOPE_MAX_BYTES);
    buffer_append(&pusher.cursor, setup->cursor.data, setup->cursor.len);
    pthread_t thread;
    r = pusher.cursor.failed ? ENOMEM : pthread_create(&thread, NULL, run, &pusher);
    return r != 0 ? error_set(error, -r, "cannot start pushing: %m") : 0;
}
