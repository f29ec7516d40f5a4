#include "import/ctf/stream.h"

#include "import/ctf/layout.h"
#include "import/ctf/packets.h"

/* Some versions of LTTng date events a little outside their packet. Any further is damage. */
#define SLACK_NS ((uint64_t)NS_PER_S)

typedef struct Stream {
    StreamReader reader;
    Packets packets;
    CtfEventClass *next;        /* whose header has been read; NULL until the packet is entered */
    uint64_t least_ns, span_ns; /* of the times in the packet */
} Stream;

/* The loop over events is compiled once for each. */
typedef enum Form {
    FORM_PACKED,
    FORM_ALIGNED,
    FORM_BIG_ENDIAN,
} Form;

/* In a packed trace all phases are alike, and so the processor need not wait for the place to fetch a layout. */
static inline size_t phase_of(uint64_t at, Form form)
{
    return form == FORM_PACKED ? 0 : at / 8 % LAYOUT_PHASES;
}

static void stream_free(StreamReader *reader)
{
    Stream *stream = CONTAINER_OF(reader, Stream, reader);
    packets_release(&stream->packets);
    trace_unref(stream->packets.trace);
    free(stream->packets.file.path);
    free(stream);
}

static __attribute__((noinline)) int next_packet(Stream *stream)
{
    int r = packets_next(&stream->packets);
    stream->next = NULL;
    stream->reader.time_ns = MAXIMUM(stream->reader.time_ns, (int64_t)stream->packets.begin_ns);
    return r;
}

/* An event has the clock's low bits, which have wrapped around if they are less than before. */
static inline uint64_t clock_with(uint64_t clock, uint64_t low, uint64_t mask)
{
    return clock + ((low - clock) & mask);
}

/* Like the functions below, it returns 1 to go on, 0 at the packet's end, -EBADMSG at damage, or another failure. */
static inline int accept_header(Stream *stream, CtfEventClass *event, uint64_t clock, uint64_t end)
{
    uint64_t time_ns = packets_time_ns(&stream->packets, clock);
    if (!event || time_ns - stream->least_ns > stream->span_ns)
        return -EBADMSG;
    stream->packets.at = end;
    stream->packets.clock = clock;
    stream->reader.time_ns = (int64_t)time_ns;
    stream->next = event;
    return 1;
}

static __attribute__((noinline)) int walk_header(Stream *stream)
{
    Packets *packets = &stream->packets;
    if (packets->at >= packets->content_end)
        return packets->is_cut_off ? -EBADMSG : 0;
    FieldWalk walk;
    const CtfStreamClass *stream_class = packets->stream_class;
    const uint64_t *numbers = packets->trace_import->event.values.numbers;
    uint64_t start = packets->at;
    int r = packets_walk(packets, &(Scopes){{stream_class->event_header}, {FIELDS_OF_HEADER}}, &walk);
    packets->at = start;
    if (r < 0)
        return r;
    if (!(walk.found & FIELD_BIT(FIELD_TIMESTAMP)))
        return -EBADMSG;
    return accept_header(
        stream, ctf_event_class(stream_class, walk.found & FIELD_BIT(FIELD_ID) ? numbers[FIELD_ID] : 0),
        clock_with(packets->clock, numbers[FIELD_TIMESTAMP], mask_of(walk.sizes[FIELD_TIMESTAMP])), walk.at);
}

static inline __attribute__((always_inline)) int read_header(Stream *stream, Form form)
{
    Packets *packets = &stream->packets;
    const CtfStreamClass *stream_class = packets->stream_class;
    uint64_t at = packets->at;
    const HeaderLayout *layout = &stream_class->layouts[phase_of(at, form)];
    if (at % 8 || at + 8 * layout->bytes >= packets->held_end)
        return walk_header(stream);
    const uint8_t *bytes = packets->bytes + (at / 8 - packets->held_from);
    uint64_t id = spot_read(&layout->id, bytes, form == FORM_BIG_ENDIAN);
    if (id >= layout->id_limit)
        return walk_header(stream);
    return accept_header(
        stream, stream_class->events[id].id == id ? &stream_class->events[id] : ctf_event_class(stream_class, id),
        clock_with(packets->clock, spot_read(&layout->timestamp, bytes, form == FORM_BIG_ENDIAN),
                   layout->timestamp.mask),
        at + 8 * layout->bytes);
}

static __attribute__((noinline)) int walk_body(Stream *stream)
{
    Packets *packets = &stream->packets;
    CtfEventClass *event = stream->next;
    if (!event->is_laid_out)
        layout_event(&packets->trace->metadata, packets->stream_class, event);
    FieldValues *values = &packets->trace_import->event.values;
    values->numbers[FIELD_VPID] = values->numbers[FIELD_VTID] = values->numbers[FIELD_PID_NS] = 0;
    FIELD_TEXT(values, FIELD_PROCNAME).size = 0;
    Scopes scopes = {{packets->stream_class->event_context, event->context, event->fields},
                     {event->contexts, event->contexts, event->meaning ? meaning_fields(event->meaning) : 0}};
    int r = packets_walk(packets, &scopes, &(FieldWalk){0});
    return r < 0 ? r : 1;
}

static inline __attribute__((always_inline)) int read_body(Stream *stream, Form form)
{
    Packets *packets = &stream->packets;
    const CtfEventClass *event = stream->next;
    uint64_t at = packets->at;
    if (!event->layouts || at % 8)
        return walk_body(stream);
    const EventLayout *layout = &event->layouts[phase_of(at, form)];
    if (at + 8 * (uint64_t)layout->bytes > packets->held_end)
        return walk_body(stream);
    packets->at = at + 8 * (uint64_t)layout->bytes;
    if (!event->meaning)
        return 1;
    const uint8_t *bytes = packets->bytes + (at / 8 - packets->held_from);
    FieldValues *values = &packets->trace_import->event.values;
#pragma GCC unroll 6
    for (size_t i = 0; i < COUNT_OF(layout->spots); i++)
        values->numbers[i < 3 ? FIELD_VPID + i : layout->spots[i].field] =
            spot_read_bytes(&layout->spots[i], bytes, form == FORM_BIG_ENDIAN);
    FIELD_TEXT(values, FIELD_PROCNAME) =
        (FieldText){(const char *)bytes + layout->procname_byte, layout->procname_bytes};
    return 1;
}

static inline __attribute__((always_inline)) int read_events(Stream *stream, int64_t until_ns, Form form)
{
    TraceImport *trace_import = stream->packets.trace_import;
    TraceEvent *event = &trace_import->event;
    event->origin = &stream->packets.trace->origin;
    int r;
    do {
        r = read_body(stream, form);
        if (r < 0)
            return r;
        trace_import->events++;
        event->meaning = stream->next->meaning;
        if (event->meaning) {
            event->time_ns = stream->reader.time_ns;
            event->contexts = stream->next->contexts;
            tracees_take(&trace_import->tracees, event);
        }
    } while ((r = read_header(stream, form)) > 0 && stream->reader.time_ns <= until_ns);
    return r;
}

static __attribute__((noinline)) int enter_packet(Stream *stream)
{
    Packets *packets = &stream->packets;
    int r = packets_enter(packets);
    if (r <= 0)
        return r;
    if (layout_header(&packets->trace->metadata, packets->stream_class) < 0)
        return error_memory(packets->trace_import->error);
    stream->least_ns = packets->begin_ns - MINIMUM(packets->begin_ns, SLACK_NS);
    stream->span_ns = (packets->end_ns ?: TRACE_SINK_MAX_TIME_NS - NS_PER_DAY) + SLACK_NS - stream->least_ns;
    return walk_header(stream);
}

static int stream_run(StreamReader *reader, int64_t until_ns)
{
    Stream *stream = CONTAINER_OF(reader, Stream, reader);
    const CtfMetadata *metadata = &stream->packets.trace->metadata;
    int r;
    if (!stream->next)
        r = enter_packet(stream);
    else if (metadata->is_big_endian)
        r = read_events(stream, until_ns, FORM_BIG_ENDIAN);
    else if (metadata->is_packed)
        r = read_events(stream, until_ns, FORM_PACKED);
    else
        r = read_events(stream, until_ns, FORM_ALIGNED);
    if (r == -EBADMSG)
        packets_note_damage(&stream->packets);
    return r == 0 || r == -EBADMSG ? next_packet(stream) : r;
}

int stream_open(TraceImport *trace_import, Trace *trace, const char *path, StreamReader **ret)
{
    Stream *stream = malloc(sizeof *stream);
    if (!stream)
        return error_memory(trace_import->error);
    *stream = (Stream){{0, stream_run, stream_free}, .packets = {trace_import, trace, .file.path = strdup(path)}};
    trace->references++;
    int r = stream->packets.file.path ? next_packet(stream) : error_memory(trace_import->error);
    if (r <= 0 || !stream->packets.stream_class->has_meaning) {
        stream_free(&stream->reader);
        return MINIMUM(r, 0);
    }
    trace_import->files.total_bytes += stream->packets.file.size;
    packets_rest(&stream->packets);
    *ret = &stream->reader;
    return 1;
}

int64_t stream_end_ns(StreamReader *reader)
{
    const Packets *own = &CONTAINER_OF(reader, Stream, reader)->packets;
    SCOPED(packets_release)
    Packets packets = {own->trace_import, own->trace, .file.path = own->file.path, .is_quiet = true};
    uint64_t end_ns = 0;
    while (packets_next(&packets) > 0)
        end_ns = packets.end_ns;
    return (int64_t)end_ns;
}
