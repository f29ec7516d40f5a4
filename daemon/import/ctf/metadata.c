#include "import/ctf/metadata.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"

#define PACKET_MAGIC 0x75d11d57
#define PACKET_HEADER_BYTES 37
#define CTF_2_PACKET_HEADER_BYTES 44
#define CTF_2_FIRST_BYTE 0x1e

/* For checking all events' types. Real metadata takes about one step for each 80 bytes. */
#define MAX_STEPS 50000000

typedef struct MetadataParser {
    CtfMetadata *metadata;
    Tokens tokens;
    TypeParser parser;
    CtfOrder order;
    size_t clocks;
    int64_t offset_s, offset_cycles;
    ARRAY(const CtfMember *) known; /* the integers that a length or a tag may refer to */
    uint64_t steps;
} MetadataParser;

static void reading_release(MetadataParser *reading)
{
    type_parser_release(&reading->parser);
    array_release(&reading->known);
}

void ctf_metadata_release(CtfMetadata *metadata)
{
    ARRAY_EACH(stream, &metadata->streams)
        free(stream->layouts);
    ARRAY_EACH(event, &metadata->events)
        free(event->layouts);
    array_release(&metadata->streams);
    array_release(&metadata->events);
    ctf_types_release(&metadata->types);
}

static uint32_t word_at(const uint8_t *bytes, bool is_swapped)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return is_swapped ? __builtin_bswap32(word) : word;
}

/* Leaves only the text, if the file has packets. */
static int unpack(Buffer *file, Error *error)
{
    bool is_swapped = file->size >= 4 && word_at(file->bytes, true) == PACKET_MAGIC;
    if (file->size < 4 || word_at(file->bytes, is_swapped) != PACKET_MAGIC)
        return 0;
    size_t text_size = 0;
    for (size_t at = 0, size; at + PACKET_HEADER_BYTES <= file->size; at += size) {
        const uint8_t *packet = file->bytes + at;
        size_t header = packet[35] == 2 ? CTF_2_PACKET_HEADER_BYTES : PACKET_HEADER_BYTES;
        size_t content = word_at(packet + 24, is_swapped) / 8;
        size = word_at(packet + 28, is_swapped) / 8;
        if (word_at(packet, is_swapped) != PACKET_MAGIC || content < header || size < content)
            return error_set(error, -EBADMSG, "the packet at byte %zu is damaged", at);
        if (packet[32] || packet[33])
            return error_set(error, -EBADMSG, "it is compressed or encrypted");
        content = MINIMUM(content, file->size - at);
        if (content > header)
            memmove(file->bytes + text_size, packet + header, content - header);
        text_size += content - MINIMUM(header, content);
    }
    buffer_truncate(file, text_size);
    return 0;
}

typedef struct MetadataBlock {
    char keyword[16];
    CtfStreamClass stream;
    CtfEventClass event;
} MetadataBlock;

static bool is_entry(const MetadataBlock *block, const CtfEntry *entry, const char *keyword, const char *key)
{
    return string_equal(block->keyword, keyword) && string_equal(entry->key, key);
}

static void take_type(MetadataParser *reading, MetadataBlock *block, const CtfEntry *entry)
{
    const CtfType *type = type_parse(&reading->parser);
    if (type->kind != CTF_STRUCT)
        tokens_fail(&reading->tokens, -EBADMSG, "%.60s is not a struct", entry->key);
    tokens_expect(&reading->tokens, ";");
    if (is_entry(block, entry, "event", "fields"))
        block->event.fields = type;
    else if (is_entry(block, entry, "event", "context"))
        block->event.context = type;
    else if (is_entry(block, entry, "stream", "event.context"))
        block->stream.event_context = type;
    else if (is_entry(block, entry, "stream", "event.header"))
        block->stream.event_header = type;
    else if (is_entry(block, entry, "stream", "packet.context"))
        block->stream.packet_context = type;
    else if (is_entry(block, entry, "trace", "packet.header") && !reading->tokens.failure)
        reading->metadata->packet_header = type;
}

#define COPY_TEXT(place, text) snprintf(place, sizeof(place), "%.*s", (int)sizeof(place) - 1, text)

static void take_value(MetadataParser *reading, MetadataBlock *block, const CtfEntry *entry)
{
    Tokens *tokens = &reading->tokens;
    TraceIdentity *identity = &reading->metadata->identity;
    if (is_entry(block, entry, "event", "name"))
        block->event.meaning = meaning_find(entry->text);
    else if (is_entry(block, entry, "event", "id"))
        block->event.id = ctf_entry_number(tokens, entry);
    else if (is_entry(block, entry, "event", "stream_id"))
        block->event.stream_id = ctf_entry_number(tokens, entry);
    else if (is_entry(block, entry, "stream", "id"))
        block->stream.id = ctf_entry_number(tokens, entry);
    else if (is_entry(block, entry, "trace", "byte_order"))
        reading->order = ctf_entry_order(tokens, entry);
    else if (is_entry(block, entry, "trace", "uuid"))
        COPY_TEXT(identity->uuid, entry->text);
    else if (is_entry(block, entry, "env", "hostname"))
        COPY_TEXT(identity->host, entry->text);
    else if (is_entry(block, entry, "env", "procname"))
        COPY_TEXT(identity->procname, entry->text);
    else if (is_entry(block, entry, "env", "vpid"))
        identity->pid = (uint32_t)entry->number;
    else if (is_entry(block, entry, "clock", "uuid")) /* LTTng's is the kernel's boot id */
        COPY_TEXT(identity->boot, entry->text);
    else if (is_entry(block, entry, "clock", "freq"))
        reading->metadata->frequency_hz = ctf_entry_number(tokens, entry);
    else if (is_entry(block, entry, "clock", "offset_s"))
        reading->offset_s = (int64_t)ctf_entry_number(tokens, entry);
    else if (is_entry(block, entry, "clock", "offset"))
        reading->offset_cycles = (int64_t)ctf_entry_number(tokens, entry);
}

static void parse_block(MetadataParser *reading)
{
    Tokens *tokens = &reading->tokens;
    MetadataBlock block = {0};
    size_t hidden_count = reading->parser.hidden.count;
    COPY_TEXT(block.keyword, tokens->text);
    tokens_next(tokens);
    for (tokens_expect(tokens, "{"); !tokens->failure && !tokens_accept(tokens, "}");) {
        CtfEntry entry;
        if (type_parse_alias(&reading->parser))
            continue;
        if (tokens_are_at(tokens, "struct") || tokens_are_at(tokens, "variant") || tokens_are_at(tokens, "enum")) {
            type_parse(&reading->parser);
            tokens_expect(tokens, ";");
            continue;
        }
        ctf_entry_parse(tokens, &entry);
        if (entry.has_type)
            take_type(reading, &block, &entry);
        else
            take_value(reading, &block, &entry);
    }
    type_parser_leave(&reading->parser, hidden_count);
    reading->clocks += string_equal(block.keyword, "clock");
    if (!tokens->failure &&
        ((string_equal(block.keyword, "event") && ARRAY_PUSH(&reading->metadata->events, block.event) < 0) ||
         (string_equal(block.keyword, "stream") && ARRAY_PUSH(&reading->metadata->streams, block.stream) < 0)))
        tokens_fail(tokens, -ENOMEM, "out of memory");
}

static int parse(MetadataParser *reading)
{
    static const char *const blocks[] = {"event", "stream", "trace", "env", "clock", "callsite"};
    Tokens *tokens = &reading->tokens;
    for (tokens_next(tokens); tokens->kind != TOKEN_END;) {
        size_t block = 0;
        while (block < COUNT_OF(blocks) && !tokens_are_at(tokens, blocks[block]))
            block++;
        if (block < COUNT_OF(blocks))
            parse_block(reading);
        else if (type_parse_alias(&reading->parser))
            continue;
        else
            type_parse(&reading->parser);
        tokens_expect(tokens, ";");
    }
    reading->metadata->is_cut_off = tokens->is_cut_off && reading->metadata->events.count;
    return reading->metadata->is_cut_off ? 0 : tokens->failure;
}

static int by_stream_id(const void *left, const void *right)
{
    return COMPARE(((const CtfStreamClass *)left)->id, ((const CtfStreamClass *)right)->id);
}

static int by_event_id(const void *left, const void *right)
{
    const CtfEventClass *a = left, *b = right;
    return COMPARE(a->stream_id, b->stream_id) ?: COMPARE(a->id, b->id);
}

CtfStreamClass *ctf_stream_class(const CtfMetadata *metadata, uint64_t id)
{
    return metadata->streams.count ? bsearch(&(CtfStreamClass){.id = id}, metadata->streams.items,
                                             metadata->streams.count, sizeof(CtfStreamClass), by_stream_id)
                                   : NULL;
}

CtfEventClass *ctf_event_class(const CtfStreamClass *stream, uint64_t id)
{
    return stream->event_count ? bsearch(&(CtfEventClass){.stream_id = stream->id, .id = id}, stream->events,
                                         stream->event_count, sizeof(CtfEventClass), by_event_id)
                               : NULL;
}

uint64_t ctf_scaled_time_ns(const CtfMetadata *metadata, uint64_t cycles)
{
    return (uint64_t)metadata->offset_ns + (uint64_t)((unsigned __int128)cycles * NS_PER_S / metadata->frequency_hz);
}

/* Those of a struct's own members, or with `is_deep` of all within it. */
static FieldSet fields_of(MetadataParser *reading, const CtfType *type, bool is_deep)
{
    FieldSet set = 0;
    for (size_t i = 0; type && type->members && i < type->count && ++reading->steps < MAX_STEPS; i++)
        set |= FIELD_BIT(type->members[i].field) | (is_deep ? fields_of(reading, type->members[i].type, true) : 0);
    return set;
}

static int add_event(MetadataParser *reading, CtfEventClass *event, Error *error)
{
    CtfMetadata *metadata = reading->metadata;
    CtfStreamClass *stream = ctf_stream_class(metadata, event->stream_id);
    if (!stream)
        return error_set(error, -EBADMSG, "an event is of the stream %" PRIu64 ", which is not declared",
                         event->stream_id);
    if (stream->event_count++ && event[-1].id == event->id)
        return error_set(error, -EBADMSG, "two events have the id %" PRIu64, event->id);
    stream->events = stream->events ?: event;
    if (!event->meaning)
        return 0;
    if (meaning_fields(event->meaning) & ~fields_of(reading, event->fields, false)) {
        metadata->unusual = TAKE(event->meaning);
        return 0;
    }
    event->contexts = (fields_of(reading, stream->event_context, false) | fields_of(reading, event->context, false)) &
                      FIELDS_OF_CONTEXT;
    stream->sources |= meaning_source(event->meaning);
    metadata->sources |= stream->sources;
    metadata->has_meaning = stream->has_meaning = true;
    return 0;
}

static int link_classes(MetadataParser *reading, Error *error)
{
    CtfMetadata *metadata = reading->metadata;
    ARRAY_SORT(&metadata->streams, by_stream_id);
    ARRAY_SORT(&metadata->events, by_event_id);
    for (size_t i = 1; i < metadata->streams.count; i++)
        if (metadata->streams.items[i].id == metadata->streams.items[i - 1].id)
            return error_set(error, -EBADMSG, "two streams have the id %" PRIu64, metadata->streams.items[i].id);
    int r = 0;
    for (size_t i = 0; i < metadata->events.count && r == 0; i++)
        r = add_event(reading, &metadata->events.items[i], error);
    return r;
}

static int check_reference(MetadataParser *reading, const CtfType *type, Error *error)
{
    const char *name = type_parser_name(&reading->parser, type->reference);
    if (!type->reference)
        return type->kind == CTF_VARIANT ? error_set(error, -EBADMSG, "a variant has no tag") : 0;
    for (size_t i = reading->known.count; i--; reading->steps++)
        if (reading->known.items[i]->name == type->reference)
            return type->kind == CTF_VARIANT && !reading->known.items[i]->type->ranges
                       ? error_set(error, -EBADMSG, "the tag '%.80s' is no enumeration", name)
                       : 0;
    return error_set(error, -ENOTSUP, "the length or tag '%.80s' is not an earlier field of a struct around it", name);
}

static int check_references(MetadataParser *reading, const CtfType *type, Error *error)
{
    if (!type || type->size != CTF_VARYING)
        return 0;
    size_t known_count = reading->known.count;
    int r = check_reference(reading, type, error);
    if (r == 0)
        r = check_references(reading, type->element, error);
    for (size_t i = 0; i < type->count && r == 0 && ++reading->steps < MAX_STEPS; i++) {
        const CtfMember *member = &type->members[i];
        r = check_references(reading, member->type, error);
        if (type->kind == CTF_STRUCT && member->type->kind == CTF_INTEGER && ARRAY_PUSH(&reading->known, member) < 0)
            r = error_memory(error);
    }
    reading->known.count = known_count;
    return r;
}

static int check_stream(MetadataParser *reading, const CtfStreamClass *stream, Error *error)
{
    uint64_t steps = reading->steps;
    FieldSet header = fields_of(reading, stream->event_header, true);
    if (reading->steps - steps > CTF_MAX_PARTS)
        return error_set(error, -E2BIG, "an event's header has more than %d parts", CTF_MAX_PARTS);
    if (stream->has_meaning && !(header & FIELD_BIT(FIELD_TIMESTAMP)))
        return error_set(error, -ENOTSUP, "the events' header has no field 'timestamp'");
    int r = check_references(reading, stream->packet_context, error);
    if (r == 0)
        r = check_references(reading, stream->event_header, error);
    if (r == 0)
        r = check_references(reading, stream->event_context, error);
    for (size_t i = 0; i < stream->event_count && r == 0; i++) {
        r = check_references(reading, stream->events[i].context, error);
        if (r == 0)
            r = check_references(reading, stream->events[i].fields, error);
    }
    return r;
}

static int check(MetadataParser *reading, Error *error)
{
    CtfMetadata *metadata = reading->metadata;
    if (reading->order == CTF_NATIVE)
        return error_set(error, -EBADMSG, "it has no trace block with a byte order");
    metadata->is_big_endian = reading->order == CTF_BIG;
    metadata->is_packed = !reading->parser.has_padding;
    __int128 offset_ns = (__int128)reading->offset_s * NS_PER_S +
                         (__int128)reading->offset_cycles * NS_PER_S / MAXIMUM(metadata->frequency_hz, 1);
    metadata->offset_ns = (int64_t)offset_ns;
    if (!metadata->frequency_hz || metadata->offset_ns != offset_ns)
        return error_set(error, -EBADMSG, "its clock's frequency or offset is out of range");
    int r = link_classes(reading, error);
    if (r == 0)
        r = check_references(reading, metadata->packet_header, error);
    for (size_t i = 0; i < metadata->streams.count && r == 0; i++)
        r = check_stream(reading, &metadata->streams.items[i], error);
    if (reading->steps >= MAX_STEPS)
        return error_set(error, -E2BIG, "its events have more than %d parts in all", MAX_STEPS);
    return r == 0 && reading->clocks > 1 ? error_set(error, -ENOTSUP, "it has several clocks") : r;
}

int ctf_metadata_read(Buffer *file, CtfMetadata *metadata, Error *error)
{
    int r = unpack(file, error);
    if (r < 0)
        return r;
    if (!file->size)
        return error_set(error, -ENODATA, "it is empty");
    metadata->is_ctf_2 = *file->bytes == CTF_2_FIRST_BYTE;
    if (metadata->is_ctf_2) {
        metadata->has_meaning = meaning_is_mentioned(file->bytes, file->size);
        return error_set(error, -ENOTSUP, "it is CTF 2, which takes Babeltrace 2.1 or later");
    }
    metadata->frequency_hz = NS_PER_S;
    SCOPED(reading_release)
    MetadataParser reading = {metadata, .tokens = {cursor_over(file->bytes, file->size), error}};
    reading.parser = (TypeParser){&reading.tokens, .types = &metadata->types};
    r = parse(&reading);
    if (r == 0)
        r = check(&reading, error);
    if (r != -EBADMSG || !meaning_is_mentioned(file->bytes, file->size))
        return r;
    /* It may be a part of the language that the parser lacks. */
    metadata->has_meaning = true;
    return -ENOTSUP;
}
