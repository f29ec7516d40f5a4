#include "import/perf/records.h"

#include <inttypes.h>
#include <zstd.h>

#include "import/perf/sample.h"

#define HEAD_BYTES sizeof(struct perf_event_header)

/* Old files do not say when it is safe to go on. Past this, the older half of what waits is taken to be complete. */
#define WAITING_MAX_BYTES (256 * MIB)

#define UNPACK_STEP_BYTES (256 * KIB)

/* perf packs at most one ring at a time. Zeros in stack copies shrink a thousandfold, but not by this much. */
#define CHUNK_MAX_BYTES (512 * MIB)
#define EXPANSION_MOST 5000

typedef struct QueuedRecord {
    uint64_t time_ns, at;
} QueuedRecord;

typedef struct PerfRecordReader {
    Import *import;
    PerfHeader *header;
    void (*visit)(void *context, const PerfRecord *record);
    void *context;
    Error *error;
    Buffer held, spare;
    ARRAY(QueuedRecord) waiting;
    uint64_t last_ns, newest_ns, round_ns;
    ZSTD_DStream *stream;
    Buffer unpacked;
    uint64_t unpacked_bytes;
} PerfRecordReader;

static void reader_release(PerfRecordReader *reader)
{
    buffer_release(&reader->held);
    buffer_release(&reader->spare);
    array_release(&reader->waiting);
    ZSTD_freeDStream(reader->stream);
    buffer_release(&reader->unpacked);
}

/* Records need not be aligned. */
static struct perf_event_header head_at(const uint8_t *bytes)
{
    struct perf_event_header head;
    memcpy(&head, bytes, sizeof head);
    return head;
}

static int by_time(const void *left, const void *right)
{
    const QueuedRecord *a = left, *b = right;
    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->at, b->at);
}

static void release_until(PerfRecordReader *reader, uint64_t time_ns)
{
    size_t kept = 0;
    ARRAY_SORT(&reader->waiting, by_time);
    buffer_clear(&reader->spare);
    ARRAY_EACH(waiting, &reader->waiting) {
        const uint8_t *bytes = reader->held.bytes + waiting->at;
        struct perf_event_header head = head_at(bytes);
        if (waiting->time_ns <= time_ns) {
            reader->visit(reader->context, &(PerfRecord){head.type, head.misc, waiting->time_ns,
                                                         cursor_over(bytes + HEAD_BYTES, head.size - HEAD_BYTES)});
            continue;
        }
        reader->waiting.items[kept++] = (QueuedRecord){waiting->time_ns, reader->spare.size};
        buffer_append(&reader->spare, bytes, head.size);
    }
    reader->waiting.count = reader->spare.failed ? 0 : kept;
    reader->spare = EXCHANGE(reader->held, reader->spare);
}

static int hold(PerfRecordReader *reader, const uint8_t *bytes, struct perf_event_header head)
{
    const PerfEvent *event;
    uint64_t time_ns;
    if (perf_record_time(reader->header, head.type, cursor_over(bytes + HEAD_BYTES, head.size - HEAD_BYTES), &time_ns,
                         &event))
        reader->last_ns = time_ns;
    reader->newest_ns = MAXIMUM(reader->newest_ns, reader->last_ns);
    QueuedRecord waiting = {reader->last_ns, reader->held.size};
    buffer_append(&reader->held, bytes, head.size);
    if (reader->held.failed || ARRAY_PUSH(&reader->waiting, waiting) < 0)
        return error_memory(reader->error);
    if (reader->held.size > WAITING_MAX_BYTES) {
        ARRAY_SORT(&reader->waiting, by_time);
        release_until(reader, reader->waiting.items[reader->waiting.count / 2].time_ns);
    }
    return 0;
}

/* After a round, no CPU has anything left that is older than the newest record of the round before. */
static int take(PerfRecordReader *reader, const uint8_t *bytes, struct perf_event_header head)
{
    if (head.type < PERF_RECORD_ATTRIBUTES)
        return hold(reader, bytes, head);
    if (head.type == PERF_RECORD_ROUND && reader->round_ns)
        release_until(reader, reader->round_ns);
    if (head.type == PERF_RECORD_ROUND)
        reader->round_ns = reader->newest_ns;
    return perf_header_take(reader->header, head.type, head.misc,
                            cursor_over(bytes + HEAD_BYTES, head.size - HEAD_BYTES), reader->error);
}

/* A record may go on in the next chunk. -EILSEQ for damage. */
static int take_unpacked(PerfRecordReader *reader)
{
    Buffer *unpacked = &reader->unpacked;
    size_t at = 0;
    int r = 0;
    for (struct perf_event_header head; r == 0 && unpacked->size - at >= HEAD_BYTES &&
                                        (head = head_at(unpacked->bytes + at)).size <= unpacked->size - at;
         at += head.size)
        r = head.size < HEAD_BYTES ? -EILSEQ : take(reader, unpacked->bytes + at, head);
    memmove(unpacked->bytes, unpacked->bytes + at, unpacked->size - at);
    buffer_truncate(unpacked, unpacked->size - at);
    return r;
}

/* All the chunks of a file are one stream. */
static int unpack(PerfRecordReader *reader, uint32_t type, Cursor body)
{
    Cursor packed = type == PERF_RECORD_COMPRESSED2 ? cursor_take(&body, cursor_fixed(&body, 8)) : body;
    if (body.failed)
        return -EILSEQ;
    if (!reader->stream)
        reader->stream = ZSTD_createDStream();
    if (!reader->stream)
        return error_memory(reader->error);
    ZSTD_inBuffer from = {packed.at, (size_t)(packed.end - packed.at), 0};
    int r = 0;
    for (bool is_full = false; r == 0 && (from.pos < from.size || is_full);) {
        size_t had = reader->unpacked.size;
        ZSTD_outBuffer to = {buffer_extend(&reader->unpacked, UNPACK_STEP_BYTES), UNPACK_STEP_BYTES, 0};
        if (!to.dst)
            return error_memory(reader->error);
        bool has_failed = ZSTD_isError(ZSTD_decompressStream(reader->stream, &to, &from));
        buffer_truncate(&reader->unpacked, had + to.pos);
        is_full = to.pos == to.size;
        reader->unpacked_bytes += to.pos;
        if (reader->unpacked_bytes > CHUNK_MAX_BYTES + EXPANSION_MOST * input_offset(&reader->import->input))
            return error_set(reader->error, -EBADMSG, "it unpacks to more than %d times its size", EXPANSION_MOST);
        r = has_failed ? -EILSEQ : take_unpacked(reader);
    }
    return r;
}

/* Returns 1 for a record, 0 at the end, -EILSEQ for damage, or another failure. */
static int read_record(PerfRecordReader *reader)
{
    Input *input = &reader->import->input;
    uint64_t left = reader->header->data_end - MINIMUM(input_offset(input), reader->header->data_end);
    Cursor next = input_peek(input, HEAD_BYTES);
    if (!left || (!cursor_has_more(&next) && reader->header->data_end == UINT64_MAX))
        return 0;
    struct perf_event_header head =
        next.end - next.at >= (ptrdiff_t)HEAD_BYTES ? head_at(next.at) : (struct perf_event_header){0};
    next = input_peek(input, head.size);
    if (head.size < HEAD_BYTES || head.size > left || next.end - next.at < head.size || !head.type ||
        head.type > UINT8_MAX)
        return -EILSEQ;

    Cursor body = cursor_over(next.at + HEAD_BYTES, head.size - HEAD_BYTES), fields = body;
    uint64_t attached = 0;
    if (head.type == PERF_RECORD_AUXTRACE)
        attached = cursor_fixed(&fields, 8);
    else if (head.type == PERF_RECORD_TRACING_DATA)
        attached = cursor_fixed(&fields, 4);
    if (head.type == PERF_RECORD_AUXTRACE)
        import_note(reader->import, "it has a hardware trace, such as Intel PT, which is left out; perf inject "
                                    "--itrace turns that into samples");
    bool is_packed = head.type == PERF_RECORD_COMPRESSED || head.type == PERF_RECORD_COMPRESSED2;
    int r = is_packed ? unpack(reader, head.type, body) : take(reader, next.at, head);
    if (r != 0)
        return r;
    return input_skip(input, head.size) && input_skip(input, attached) ? 1 : -EILSEQ;
}

int perf_records_read(Import *import, PerfHeader *header, void (*visit)(void *context, const PerfRecord *record),
                      void *context, Error *error)
{
    SCOPED(reader_release) PerfRecordReader reader = {import, header, visit, context, .error = error};
    int r;
    while ((r = read_record(&reader)) > 0 && !import->failure)
        continue;
    if (r == -EILSEQ || (r == 0 && reader.unpacked.size))
        import_note(import, "the file is cut off or damaged at byte %" PRIu64 ", and only what came before is kept",
                    input_offset(&import->input));
    else if (r < 0)
        return r;
    if (reader.held.failed)
        return error_memory(error);
    release_until(&reader, UINT64_MAX);
    return 0;
}
