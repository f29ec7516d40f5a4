/*
 * An end is paired by where its frame is, and not by order. So an exception, a longjmp or a coroutine leaves a call
 * without an end, and never gives it another's.
 */
#include "decode/pairing.h"

#include "base/map.h"

typedef enum OpenKind {
    OPEN_CALL,  /* at a depth of a thread's or a goroutine's stack */
    OPEN_SCOPE, /* at the address of its variable, on whatever thread it ends */
    OPEN_MARK,  /* at a level among those of its name on its thread */
    OPEN_COUNT, /* no span: how many marks of a name a thread is in */
} OpenKind;

typedef struct OpenKey {
    uint64_t runner, place;
    uint32_t kind, subject;
} OpenKey;

typedef struct Open {
    OpenKey key;
    uint64_t start_ns, return_address;
    uint32_t tid, losses, count;
    uint16_t subject;
    bool is_nested;
} Open;

/* With its share of the map and of the allocator's. */
#define OPEN_BYTES (sizeof(Open) + 48)

typedef struct SubjectTrack {
    uint32_t subject;
    Buffer labels;
    Track track;
} SubjectTrack;

struct Pairing {
    PairingOptions options;
    Buffer labels;
    Map open, tracks;
};

Pairing *pairing_new(const PairingOptions *options)
{
    Pairing *pairing = malloc(sizeof *pairing);
    if (!pairing)
        return NULL;
    *pairing = (Pairing){*options, .open = MAP_KEYED_BY(OpenKey), .tracks = MAP_KEYED_BY(uint32_t)};
    buffer_append(&pairing->labels, options->labels.bytes, options->labels.size);
    return pairing;
}

static void open_free(Pairing *pairing, Open *open)
{
    *pairing->options.budget += OPEN_BYTES;
    free(open);
}

void pairing_free(Pairing *pairing)
{
    if (!pairing)
        return;
    MAP_EACH(Open, open, &pairing->open)
        open_free(pairing, open);
    MAP_EACH(SubjectTrack, track, &pairing->tracks) {
        buffer_release(&track->labels);
        free(track);
    }
    map_release(&pairing->open);
    map_release(&pairing->tracks);
    buffer_release(&pairing->labels);
    free(pairing);
}

static void lose(const Pairing *pairing, Loss loss)
{
    pairing->options.sink->lose(pairing->options.sink, SOURCE_SPANS, loss, 1);
}

static SubjectTrack *add_track(Pairing *pairing, uint32_t subject)
{
    AUTO(free) SubjectTrack *track = malloc(sizeof *track);
    if (!track)
        return NULL;
    *track = (SubjectTrack){.subject = subject};
    if (map_put(&pairing->tracks, track) < 0)
        return NULL;
    const Buffer *own = &pairing->options.subjects->items[subject];
    buffer_append(&track->labels, own->bytes, own->size);
    buffer_append(&track->labels, pairing->labels.bytes, pairing->labels.size);
    track->labels.failed |= own->failed || pairing->labels.failed;
    track->track = (Track){&profile_type_span, labels_in(&track->labels), .process = pairing->options.id};
    return TAKE(track);
}

static void deliver(Pairing *pairing, uint32_t subject, const Span *span)
{
    if (subject >= pairing->options.subjects->count)
        return lose(pairing, LOSS_INVALID);
    SubjectTrack *track = map_get(&pairing->tracks, &subject);
    if (!track)
        track = add_track(pairing, subject);
    if (!track || track->labels.failed)
        return lose(pairing, LOSS_NO_MEMORY);
    pairing->options.sink->add_span(pairing->options.sink, &track->track, span);
}

static void deliver_unended(Pairing *pairing, const Open *open)
{
    if (open->key.kind != OPEN_COUNT)
        deliver(pairing, open->subject, &(Span){(int64_t)open->start_ns, .tid = open->tid, .state = SPAN_NO_END});
}

static Open *add_open(Pairing *pairing, OpenKey key, const HitRecord *hit)
{
    bool is_full = *pairing->options.budget < OPEN_BYTES;
    AUTO(free) Open *open = is_full ? NULL : malloc(sizeof *open);
    if (open)
        *open = (Open){key, hit->header.time_ns, hit->values[2], hit->tid, hit->losses, .subject = hit->subject};
    if (!open || map_put(&pairing->open, open) < 0) {
        lose(pairing, is_full ? LOSS_PAST_LIMIT : LOSS_NO_MEMORY);
        return NULL;
    }
    *pairing->options.budget -= OPEN_BYTES;
    return TAKE(open);
}

static Open *find_count(const Pairing *pairing, uint32_t tid, uint32_t subject)
{
    return map_get(&pairing->open, &(OpenKey){tid, 0, OPEN_COUNT, subject});
}

/* Takes it off the map. The caller frees it. */
static Open *take_open(Pairing *pairing, OpenKey key)
{
    Open *open = map_remove(&pairing->open, &key);
    Open *count = open && key.kind == OPEN_SCOPE ? find_count(pairing, open->tid, open->subject) : NULL;
    if (count && count->count && count->losses == open->losses)
        count->count--;
    return open;
}

static void abandon_at(Pairing *pairing, OpenKey key)
{
    Open *left = take_open(pairing, key);
    if (!left)
        return;
    deliver_unended(pairing, left);
    open_free(pairing, left);
}

static void begin(Pairing *pairing, OpenKey key, const HitRecord *hit, bool is_nested)
{
    abandon_at(pairing, key);
    Open *open = add_open(pairing, key, hit);
    if (open)
        open->is_nested = is_nested;
}

/* After a loss, the start that is open may be of an earlier call than this end. */
static void end(Pairing *pairing, OpenKey key, const HitRecord *hit)
{
    Open *open = take_open(pairing, key);
    Span span = {(int64_t)hit->header.time_ns, .tid = hit->tid, .state = SPAN_NO_START};
    if (open && open->losses == hit->losses && open->start_ns <= hit->header.time_ns &&
        (key.kind != OPEN_CALL || open->return_address == hit->values[2])) {
        span.duration_ns = (int64_t)(hit->header.time_ns - open->start_ns);
        span.state = open->is_nested ? SPAN_NESTED : SPAN_WHOLE;
    } else if (open)
        deliver_unended(pairing, open);

    /* Others return through borrowed code too, and the end of a scope has no name. */
    if (span.state != SPAN_NO_START)
        deliver(pairing, open->subject, &span);
    else if (!(hit->flags & (SITE_IS_BORROWED | SITE_IS_SCOPED)))
        deliver(pairing, hit->subject, &span);
    if (open)
        open_free(pairing, open);
}

static void feed_mark(Pairing *pairing, const HitRecord *hit)
{
    bool is_scoped = hit->flags & SITE_IS_SCOPED;
    OpenKey scope = {0, hit->values[0], OPEN_SCOPE, 0};
    if (is_scoped && hit->kind == HIT_MARK_END)
        return end(pairing, scope, hit);
    if (is_scoped)
        abandon_at(pairing, scope);

    Open *count = find_count(pairing, hit->tid, hit->subject);
    if (!count)
        count = add_open(pairing, (OpenKey){hit->tid, 0, OPEN_COUNT, hit->subject}, hit);
    if (!count)
        return;
    if (EXCHANGE(count->losses, hit->losses) != hit->losses)
        count->count = 0;
    if (hit->kind == HIT_MARK_END) {
        OpenKey key = {hit->tid, count->count, OPEN_MARK, hit->subject};
        count->count -= count->count > 0;
        return end(pairing, key, hit);
    }
    count->count++;
    begin(pairing, is_scoped ? scope : (OpenKey){hit->tid, count->count, OPEN_MARK, hit->subject}, hit,
          count->count > 1);
}

void pairing_feed(Pairing *pairing, const HitRecord *hit)
{
    OpenKey call = {hit->values[0] ?: hit->tid, hit->values[1], OPEN_CALL, hit->subject};
    if (hit->kind == HIT_CALL)
        begin(pairing, call, hit, hit->flags & HIT_IS_NESTED);
    else if (hit->kind == HIT_RETURN)
        end(pairing, call, hit);
    else if (hit->kind != HIT_AGAIN)
        feed_mark(pairing, hit);
}

typedef struct Abandoning {
    Pairing *pairing;
    uint32_t tid;
} Abandoning;

static bool drop_if_abandoned(void *object, void *context)
{
    const Abandoning *abandoning = context;
    Open *open = object;
    if (abandoning->tid && open->key.runner != abandoning->tid)
        return false;
    deliver_unended(abandoning->pairing, open);
    open_free(abandoning->pairing, open);
    return true;
}

void pairing_abandon(Pairing *pairing, uint32_t tid)
{
    map_filter(&pairing->open, drop_if_abandoned, &(Abandoning){pairing, tid});
}
