#include "import/ctf/packets.h"

#include <inttypes.h>

#include "base/hash.h"
#include "import/notes.h"

#define PACKET_MAGIC 0xc1fc1fc1
#define HEADER_BYTES 256
#define SLACK_BYTES 16

/* Fields that take no room must not make a small file take long. */
#define STEPS_PER_BYTE 128
#define FREE_STEPS 100000

/* A stream may go on in other files, as after a rotation. */
typedef struct HistoryKey {
    uint64_t origin, stream_id, instance;
} HistoryKey;

typedef struct PacketHistory {
    HistoryKey key;
    uint64_t sequence, discarded, begin_ns;
} PacketHistory;

void packets_rest(Packets *packets)
{
    free(TAKE(packets->bytes));
    packets->capacity = packets->held_size = packets->held_end = 0;
}

void packets_release(Packets *packets)
{
    packets_rest(packets);
    trace_files_close(&packets->trace_import->files, &packets->file);
    array_release(&packets->integers);
}

void packets_forget(TraceImport *trace_import)
{
    MAP_EACH(PacketHistory, history, &trace_import->histories)
        free(history);
    map_release(&trace_import->histories);
}

static void place_held(Packets *packets)
{
    uint64_t end = packets->held_offset + packets->held_size;
    packets->held_from = packets->held_offset - packets->offset;
    packets->held_end = end > packets->offset ? MINIMUM(8 * (end - packets->offset), packets->content_end) : 0;
}

/* Reads on from the present place. Returns 1, 0 if no more can be had, or a failure. */
static int hold_more(Packets *packets, size_t least)
{
    uint64_t offset = packets->offset + packets->at / 8, end = packets->held_offset + packets->held_size;
    uint64_t had = packets->held_size && end > offset ? end - offset : 0;
    uint64_t size = MINIMUM(MAXIMUM(least, 2 * had), MINIMUM(packets->file.size - offset, PACKETS_MAX_HELD_BYTES));
    if (size <= had)
        return 0;
    if (size > packets->capacity || (size <= least && packets->capacity > 4 * least)) {
        packets_rest(packets);
        packets->bytes = malloc(size + SLACK_BYTES);
        if (!packets->bytes)
            return error_memory(packets->trace_import->error);
        packets->capacity = size;
    }
    ssize_t got = trace_files_read(&packets->trace_import->files, &packets->file, offset, packets->bytes, size,
                                   packets->trace_import->error);
    if (got < 0)
        return (int)got;
    memset(packets->bytes + got, 0, SLACK_BYTES);
    packets->held_offset = offset;
    packets->held_size = (uint64_t)got;
    place_held(packets);
    return (uint64_t)got > had;
}

static int walk_held(Packets *packets, const Scopes *scopes, FieldWalk *walk)
{
    if (!packets->bytes || packets->at > packets->held_end)
        return -ENODATA;
    *walk = (FieldWalk){packets->bytes + (packets->at / 8 - packets->held_from),
                        packets->at / 8,
                        packets->at,
                        packets->held_end,
                        packets->trace->metadata.is_big_endian,
                        &packets->trace_import->event.values,
                        &packets->integers,
                        .credit = &packets->credit};
    int r = 0;
    for (size_t i = 0; i < COUNT_OF(scopes->types) && r == 0; i++)
        r = walk_struct(walk, scopes->types[i], scopes->wanted[i]);
    return r;
}

static int walk_with(Packets *packets, const Scopes *scopes, size_t least, FieldWalk *ret)
{
    int r = walk_held(packets, scopes, ret);
    while (r == -ENODATA) {
        if (packets->held_end >= packets->content_end)
            return -EBADMSG;
        r = hold_more(packets, least);
        if (r < 0)
            return r;
        if (r == 0)
            return -EBADMSG;
        r = walk_held(packets, scopes, ret);
    }
    if (r == -E2BIG)
        return error_set(packets->trace_import->error, r, "%s has far more fields than bytes", packets->file.path);
    if (r == 0)
        packets->at = ret->at;
    return r == -ENOMEM ? error_memory(packets->trace_import->error) : r;
}

int packets_walk(Packets *packets, const Scopes *scopes, FieldWalk *ret)
{
    return walk_with(packets, scopes, packets->trace_import->buffer_bytes, ret);
}

static void note_damage(Packets *packets, const char *consequence)
{
    TraceImport *trace_import = packets->trace_import;
    const CtfStreamClass *stream = packets->stream_class;
    if (packets->is_quiet)
        return;
    trace_import_lose(trace_import, stream ? stream->sources : packets->trace->metadata.sources, LOSS_DAMAGED_PACKETS,
                      1);
    if (trace_import->damaged_packets <= 5)
        notes_add(&trace_import->notes, "%.300s is %s at byte %" PRIu64 "; %s", packets->file.path,
                  packets->is_cut_off ? "cut off" : "damaged", packets->offset + packets->at / 8,
                  packets->is_cut_off ? "the events that are whole are kept" : consequence);
}

void packets_note_damage(Packets *packets)
{
    note_damage(packets, "the rest of that packet is left out");
}

static uint64_t number_or(const Packets *packets, const FieldWalk *walk, Field field, uint64_t otherwise)
{
    return walk->found & FIELD_BIT(field) ? packets->trace_import->event.values.numbers[field] : otherwise;
}

static int read_header(Packets *packets, CtfStreamClass **ret)
{
    const CtfMetadata *metadata = &packets->trace->metadata;
    FieldWalk walk;
    int r = walk_with(packets, &(Scopes){{metadata->packet_header}, {FIELDS_OF_PACKET}}, HEADER_BYTES, &walk);
    packets->is_cut_off = r < 0;
    if (r < 0)
        return r;
    if (number_or(packets, &walk, FIELD_MAGIC, PACKET_MAGIC) != PACKET_MAGIC)
        return -EILSEQ;
    const char *name = path_base(packets->file.path);
    packets->instance = number_or(packets, &walk, FIELD_STREAM_INSTANCE_ID, hash_stable(name, strlen(name), 0));
    *ret = ctf_stream_class(metadata, number_or(packets, &walk, FIELD_STREAM_ID, metadata->streams.items->id));
    return *ret ? 0 : -EBADMSG;
}

static int read_context(Packets *packets, CtfStreamClass *stream)
{
    FieldWalk walk;
    uint64_t left = packets->content_end;
    int r = walk_with(packets, &(Scopes){{stream->packet_context}, {FIELDS_OF_PACKET}}, HEADER_BYTES, &walk);
    packets->is_cut_off = r < 0;
    if (r < 0)
        return r;
    uint64_t size = number_or(packets, &walk, FIELD_PACKET_SIZE, number_or(packets, &walk, FIELD_CONTENT_SIZE, left));
    uint64_t content = number_or(packets, &walk, FIELD_CONTENT_SIZE, size);
    if (!size || size % 8 || content > size || content < packets->at)
        return -EBADMSG;
    packets->next_offset = packets->offset + size / 8;
    packets->is_cut_off = size > left;
    packets->content_end = MINIMUM(content, left);
    place_held(packets);

    /* The packet that was being written at a crash has no end. */
    uint64_t end = number_or(packets, &walk, FIELD_TIMESTAMP_END, 0);
    packets->clock = number_or(packets, &walk, FIELD_TIMESTAMP_BEGIN, packets->clock);
    packets->begin_ns = walk.found & FIELD_BIT(FIELD_TIMESTAMP_BEGIN) ? packets_time_ns(packets, packets->clock) : 0;
    packets->end_ns = end && end != UINT64_MAX ? packets_time_ns(packets, end) : 0;
    packets->sequence = number_or(packets, &walk, FIELD_PACKET_SEQ_NUM, 0);
    packets->discarded = number_or(packets, &walk, FIELD_EVENTS_DISCARDED, 0);
    packets->sequence_mask = walk.sizes[FIELD_PACKET_SEQ_NUM] ? mask_of(walk.sizes[FIELD_PACKET_SEQ_NUM]) : 0;
    packets->discarded_mask = walk.sizes[FIELD_EVENTS_DISCARDED] ? mask_of(walk.sizes[FIELD_EVENTS_DISCARDED]) : 0;
    packets->stream_class = stream;
    return 0;
}

static bool has_sound_times(const Packets *packets)
{
    return (packets->begin_ns | packets->end_ns) < TRACE_SINK_MAX_TIME_NS - NS_PER_DAY &&
           (!packets->end_ns || packets->begin_ns <= packets->end_ns);
}

int packets_next(Packets *packets)
{
    int r = packets->next_offset
                ? 0
                : trace_files_open(&packets->trace_import->files, &packets->file, packets->trace_import->error);
    if (!packets->next_offset)
        packets->credit = FREE_STEPS + (int64_t)MINIMUM(packets->file.size, (uint64_t)1 << 50) * STEPS_PER_BYTE;
    while (r == 0 && packets->next_offset < packets->file.size) {
        CtfStreamClass *stream = NULL;
        packets->offset = packets->next_offset;
        packets->at = 0;
        packets->content_end = 8 * MINIMUM(packets->file.size - packets->offset, (uint64_t)1 << 59);
        place_held(packets);
        r = read_header(packets, &stream);
        if (r == 0)
            r = read_context(packets, stream);
        if (r == 0 && has_sound_times(packets))
            return 1;
        if (r == -EILSEQ && !packets->offset)
            notes_add(&packets->trace_import->notes, "%.300s is not a stream of its trace, and is left out",
                      packets->file.path);
        else if (r == 0 || r == -EBADMSG || r == -EILSEQ) {
            packets->at = 0;
            note_damage(packets, r ? "the rest of the file is left out" : "that packet is left out");
        }
    }
    return r == -EBADMSG || r == -EILSEQ ? 0 : r;
}

/* How far a running count has risen. One that seems to have gone most of the way round has fallen. */
static uint64_t rise(uint64_t before, uint64_t after, uint64_t mask)
{
    uint64_t difference = (after - before) & mask;
    return difference <= mask / 2 ? difference : 0;
}

int packets_enter(Packets *packets)
{
    TraceImport *trace_import = packets->trace_import;
    HistoryKey key = {packets->trace->origin.number, packets->stream_class->id, packets->instance};
    trace_import->histories.key_size = sizeof key;
    PacketHistory *history = map_get(&trace_import->histories, &key);
    if (!history) {
        /* Where the stream's first packets are not in the folder, neither is the time of its earlier losses. */
        AUTO(free) PacketHistory *added = malloc(sizeof *added);
        if (added)
            *added =
                (PacketHistory){key, packets->sequence - 1, .discarded = packets->sequence ? packets->discarded : 0};
        if (!added || map_put(&trace_import->histories, added) < 0)
            return error_memory(trace_import->error);
        history = TAKE(added);
    }
    uint64_t packets_passed = rise(history->sequence, packets->sequence, packets->sequence_mask);
    if (packets->sequence_mask && !packets_passed && packets->begin_ns <= history->begin_ns) {
        trace_import->repeated_packets++;
        return 0;
    }
    SourceSet sources = packets->stream_class->sources;
    trace_import_lose(trace_import, sources, LOSS_MISSING_PACKETS, packets_passed ? packets_passed - 1 : 0);
    trace_import_lose(trace_import, sources, LOSS_DISCARDED,
                      rise(history->discarded, packets->discarded, packets->discarded_mask));
    *history = (PacketHistory){key, packets->sequence, packets->discarded, packets->begin_ns};
    return 1;
}
