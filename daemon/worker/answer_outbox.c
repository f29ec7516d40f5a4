/* Packs the outbox into requests for a receiver, each within its limits and with the cursor that follows it. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/gzip.h"
#include "base/proto.h"
#include "base/saturate.h"
#include "export/excerpt.h"
#include "gateway.pb-c.h"
#include "jobs/contract.h"
#include "query/push/outbox.h"
#include "worker/answer.h"

/* Pyroscope's limit for one profile. */
#define EXCERPT_MOST_SAMPLES 16000

/*
 * Pyroscope keeps only one of the profiles that have the same labels and time. So a run of equal labels is cut only at
 * multiples of this, and each part starts a millisecond later for each of them before it.
 */
#define GRAIN 32

#define COMPRESSION_LEVEL 6
#define ANSWER_MOST_BYTES (16 * MIB)
#define ANSWER_MOST_BATCHES 1000

/* A window's samples with equal labels. */
typedef struct Run {
    const OutboxWindow *window;
    size_t first, end;
} Run;

typedef struct Packer {
    const Profd__Outbox *request;
    Outbox outbox;
    ARRAY(Run) runs;
    size_t passed; /* windows */
    size_t written_bytes, written_batches;
} Packer;

typedef struct ExcerptList {
    ARRAY(Excerpt) excerpts;
    TallyItems halves; /* the samples of those that were halved */
} ExcerptList;

static void excerpt_list_release(ExcerptList *list)
{
    array_release(&list->excerpts);
    array_release(&list->halves);
}

static void packer_release(Packer *packer)
{
    outbox_release(&packer->outbox);
    array_release(&packer->runs);
}

static int find_runs(Packer *packer)
{
    const TallyItem *samples = packer->outbox.profile->samples.items;
    size_t at = 0;
    ARRAY_EACH(window, &packer->outbox.windows)
        for (size_t first = at; at < window->end; first = at) {
            while (at < window->end && samples[at].labels == samples[first].labels)
                at++;
            if (ARRAY_PUSH(&packer->runs, (Run){window, first, at}) < 0)
                return -ENOMEM;
        }
    return 0;
}

static Excerpt excerpt_of(const Profile *profile, const Run *run, size_t first, size_t end)
{
    Labels labels = profile_labels(profile, profile->samples.items[first].labels);
    const char *unit = label_value(labels.bytes), *others = label_value(unit);
    TimeRange range = run->window->range;
    saturate_add(&range.start_ns, (int64_t)((first - run->first) / GRAIN) * NS_PER_MS);
    range.end_ns = MAXIMUM(range.end_ns, range.start_ns);
    return (Excerpt){.profile = profile,
                     .samples = &profile->samples.items[first],
                     .count = end - first,
                     .type = labels.bytes,
                     .unit = unit,
                     .labels = {others, labels.size - (size_t)(others - labels.bytes)},
                     .range = range,
                     .period_ns = run->window->period_ns};
}

static int add_excerpt(ExcerptList *list, Excerpt whole, TallyItem *room)
{
    if (ARRAY_RESERVE(&list->excerpts, list->excerpts.count + 2) < 0)
        return -ENOMEM;
    list->excerpts.count += excerpt_halve(&whole, room, &list->excerpts.items[list->excerpts.count]);
    return 0;
}

static int list_excerpts(const Packer *packer, size_t first, size_t end, ExcerptList *list)
{
    if (ARRAY_RESERVE(&list->halves, 2 * (end - first)) < 0)
        return -ENOMEM;
    ARRAY_EACH(run, &packer->runs) {
        size_t stop = MINIMUM(run->end, end);
        for (size_t at = MAXIMUM(run->first, first); at < stop; at += EXCERPT_MOST_SAMPLES) {
            Excerpt whole = excerpt_of(packer->outbox.profile, run, at, MINIMUM(stop, at + EXCERPT_MOST_SAMPLES));
            if (add_excerpt(list, whole, &list->halves.items[2 * (at - first)]) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}

static uint32_t count_runs(const Packer *packer, size_t first, size_t end)
{
    uint32_t count = 0;
    ARRAY_EACH(run, &packer->runs)
        count += run->first < end && run->end > first;
    return count;
}

static uint64_t covered_ns(const Outbox *outbox, size_t first, size_t end)
{
    double sum_ns = 0;
    size_t window_first = 0;
    ARRAY_EACH(window, &outbox->windows) {
        size_t from = MAXIMUM(window_first, first), to = MINIMUM(window->end, end);
        double duration_ns = (double)window->range.end_ns - (double)window->range.start_ns;
        if (from < to && duration_ns > 0)
            sum_ns += duration_ns * (double)(to - from) / (double)(window->end - window_first);
        window_first = window->end;
    }
    return (uint64_t)MINIMUM(sum_ns, (double)NS_PER_DAY);
}

/*
 * Packs some samples as a request, and gives the batch their expanded size. Returns 0, -ENOMEM, or -E2BIG if that is
 * past the limit and the batch can be split.
 *
 * OTLP's profiles share their names, but Pyroscope turns each into a pprof with names of its own, and charges that
 * against its rate limit. A backlog is then many times larger than on the wire.
 */
static int encode(const Packer *packer, size_t first, size_t end, Profd__PushBatch *batch, Buffer *out)
{
    SCOPED(excerpt_list_release) ExcerptList list = {0};
    if (list_excerpts(packer, first, end, &list) < 0 ||
        excerpts_pack_pyroscope(list.excerpts.items, list.excerpts.count, out) < 0)
        return -ENOMEM;

    batch->expanded_bytes = out->size;
    if (batch->can_split && out->size > packer->request->max_bytes)
        return -E2BIG;
    if (!packer->request->is_otlp)
        return 0;

    buffer_clear(out);
    return excerpts_pack_otlp(list.excerpts.items, list.excerpts.count, out);
}

/* The cut nearest the middle: between windows, or else between runs, or else inside one. 0 if there is none. */
static size_t find_cut(const Packer *packer, size_t first, size_t end)
{
    size_t middle = first + (end - first) / 2, best = 0, best_cost = SIZE_MAX;
    ARRAY_EACH(run, &packer->runs) {
        size_t inside = run->first + ALIGN_UP(MAXIMUM(middle, run->first) - run->first, GRAIN);
        size_t cuts[] = {run->end == run->window->end ? run->end : 0, run->end, inside < run->end ? inside : 0};
        for (size_t i = 0; i < COUNT_OF(cuts); i++) {
            size_t cost = i * end + MAXIMUM(cuts[i], middle) - MINIMUM(cuts[i], middle);
            if (cuts[i] > first && cuts[i] < end && cost < best_cost) {
                best = cuts[i];
                best_cost = cost;
            }
        }
    }
    return best;
}

static void move_cursor(Packer *packer, size_t end, Profd__PushBatch *batch)
{
    Outbox *outbox = &packer->outbox;
    for (; packer->passed < outbox->windows.count; packer->passed++) {
        const OutboxWindow *window = &outbox->windows.items[packer->passed];
        size_t first = packer->passed ? window[-1].end : 0;
        if (window->end > end && first < end)
            outbox_pass_part(outbox, window, end - first);
        if (window->end > end)
            break;
        outbox_pass(outbox, window);
        if (window->is_expired)
            batch->expired_windows++;
        else {
            batch->windows++;
            batch->end_ns = window->range.end_ns;
        }
    }
}

/* As encode(), and -E2BIG for too many profiles. That limit never cuts a run: the receiver may have it already. */
static int write_batch(Packer *packer, size_t first, size_t end, bool can_split)
{
    SCOPED(buffer_release) Buffer plain = {0}, body = {0}, cursor = {0};
    Profd__PushBatch batch = PROFD__PUSH_BATCH__INIT;
    batch.can_split = can_split;
    batch.profiles = count_runs(packer, first, end);
    if (packer->request->max_profiles && batch.profiles > packer->request->max_profiles)
        return -E2BIG;

    int r = encode(packer, first, end, &batch, &plain);
    if (r < 0)
        return r;
    if (plain.size && gzip_compress(&plain, COMPRESSION_LEVEL, &body) < 0)
        return -ENOMEM;

    batch.covered_ns = covered_ns(&packer->outbox, first, end);
    move_cursor(packer, end, &batch);
    push_cursor_pack(&packer->outbox.cursor, &cursor);
    batch.body = proto_bytes(&body);
    batch.cursor = proto_bytes(&cursor);
    for (size_t i = first; i < end; i++)
        batch.samples += packer->outbox.profile->samples.items[i].samples;
    buffer_clear(&plain);
    PROTO_APPEND_ONE(&plain, Profd__PushBatches, PROFD__PUSH_BATCHES__INIT, batches, &batch);
    packer->written_bytes += fwrite(plain.bytes, 1, plain.size, stdout);
    packer->written_batches++;
    return plain.failed || cursor.failed ? -ENOMEM : 0;
}

static int pack(Packer *packer, size_t first, size_t end)
{
    if (packer->written_bytes >= ANSWER_MOST_BYTES || packer->written_batches >= ANSWER_MOST_BATCHES)
        return 0;

    size_t cut = find_cut(packer, first, end);
    int r = write_batch(packer, first, end, cut != 0);
    if (r != -E2BIG)
        return r;

    assert(cut > first);
    r = pack(packer, first, cut);
    if (r < 0)
        return r;
    return pack(packer, cut, end);
}

/* The operator's labels, and the store's id unless they set that. An empty value leaves a label out. */
static void list_labels(const Profd__Outbox *request, uint64_t store_id, Buffer *labels)
{
    bool needs_id = true;
    for (size_t i = 0; i < request->n_labels; i++) {
        char *value = request->labels[i], *name = strsep(&value, "=");
        labels_add(labels, name, value ?: "");
        if (string_equal(name, LABEL_PROFD_ID))
            needs_id = false;
    }

    char id[2 * sizeof store_id + 1];
    snprintf(id, sizeof id, "%016" PRIx64, store_id);
    if (needs_id)
        labels_add(labels, LABEL_PROFD_ID, id);
}

int answer_outbox(const Profd__QueryJob *job, PreopenedStore *store, Error *error)
{
    AUTO(proto_free)
    Profd__Outbox *request = profd__outbox__unpack(NULL, job->request->outbox.len, job->request->outbox.data);
    SCOPED(packer_release) Packer packer = {.request = request};
    SCOPED(buffer_release) Buffer labels = {0}, head = {0};
    if (!request || request->max_age_ns < 0 ||
        push_cursor_unpack(request->cursor.data, request->cursor.len, &packer.outbox.cursor) < 0)
        return error_set(error, -EINVAL, "the request is malformed; it is only for profd's own gateway");
    list_labels(request, packer.outbox.cursor.store_id, &labels);
    OutboxRequest asked = {request->selector, request->by,         request->n_by,  labels_in(&labels),
                           clock_wall_ns(),   request->max_age_ns, job->started_ns};
    if (labels.failed)
        return error_memory(error);
    int r = outbox_read(&asked, store, &packer.outbox, error);
    if (r < 0)
        return r;

    Profd__PushBatches batches = PROFD__PUSH_BATCHES__INIT;
    batches.pending_windows = packer.outbox.pending;
    proto_append(&head, &batches.base);
    fwrite(buffer_text(&head), 1, head.size, stdout);
    /* What has expired is counted at once, and not only when the receiver is back: by then it may be deleted. */
    const Outbox *outbox = &packer.outbox;
    size_t first = outbox_sent(outbox), end = outbox->profile->samples.count;
    if (head.failed || find_runs(&packer) < 0)
        return error_memory(error);
    if (end && outbox->windows.items[0].is_expired && pack(&packer, 0, 0) < 0)
        return error_memory(error);
    if (pack(&packer, first, end) < 0)
        return error_memory(error);
    return answer_finish(&packer.outbox.profile->quality, PLAIN_DONE, error);
}
