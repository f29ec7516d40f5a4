#include "import/perf/header.h"

#include <inttypes.h>
#include <limits.h>

#define PIPE_HEADER_BYTES 16
#define FILE_HEADER_BYTES 104
#define FEATURE_COUNT 256
#define FEATURE_MAX_BYTES (64 * MIB)
#define BUILD_ID_BYTES 20
#define MISC_BUILD_ID_HAS_SIZE 0x8000
#define UPDATE_NAME 2

enum {
    FEATURE_BUILD_IDS = 2,
    FEATURE_RELEASE = 4,
    FEATURE_ARCHITECTURE = 6,
    FEATURE_CPU_ID = 9,
    FEATURE_EVENTS = 12,
    FEATURE_UNITS = 16,
    FEATURE_DIRECTORY = 24,
    FEATURE_CLOCK = 29,
};

void perf_header_release(PerfHeader *header)
{
    array_release(&header->events);
    array_release(&header->pmus);
    interner_release(&header->ids);
    array_release(&header->event_of_id);
    interner_release(&header->paths);
    strings_release(&header->build_ids);
}

void perf_copy_text(Cursor bytes, char *text, size_t capacity)
{
    size_t size = bytes.failed ? 0 : MINIMUM((size_t)(bytes.end - bytes.at), capacity - 1);
    if (size)
        memcpy(text, bytes.at, size);
    text[size] = '\0';
}

static void read_string(Cursor *cursor, char *text, size_t capacity)
{
    Cursor bytes = cursor_take(cursor, cursor_fixed(cursor, 4));
    perf_copy_text(cursor->failed ? cursor_over("", 0) : bytes, text, capacity);
}

const PerfEvent *perf_header_event(const PerfHeader *header, uint64_t id)
{
    uint32_t number;
    return interner_find(&header->ids, &id, sizeof id, &number)
               ? &header->events.items[header->event_of_id.items[number]]
               : NULL;
}

const char *perf_header_build_id(const PerfHeader *header, const char *path)
{
    uint32_t number;
    return interner_find(&header->paths, path, strlen(path), &number) ? header->build_ids.items[number] : "";
}

/* The struct has grown over the years. What a file lacks of it is zero. */
static int add_event(PerfHeader *header, Cursor attributes, Cursor ids, Error *error)
{
    PerfEvent event = {0};
    size_t size = attributes.failed ? 0 : (size_t)(attributes.end - attributes.at);
    if (size < PERF_ATTR_SIZE_VER0)
        return error_set(error, -EBADMSG, "the description of an event is cut off");
    if (header->events.count == PERF_MAX_EVENTS)
        return error_set(error, -EBADMSG, "it has more than %d events", PERF_MAX_EVENTS);
    memcpy(&event.attributes, attributes.at, MINIMUM(size, sizeof event.attributes));
    if (ARRAY_PUSH(&header->events, event) < 0)
        return error_memory(error);
    while (ids.end - ids.at >= 8) {
        uint32_t number;
        if (ARRAY_EXTEND(&header->event_of_id, header->ids.count + 1) < 0 ||
            interner_add(&header->ids, &(uint64_t){cursor_fixed(&ids, 8)}, sizeof(uint64_t), &number) < 0)
            return error_memory(error);
        header->event_of_id.items[number] = (uint32_t)header->events.count - 1;
    }
    return 0;
}

static int add_build_id(PerfHeader *header, uint16_t misc, Cursor body)
{
    char id[BUILD_ID_TEXT_SIZE], path[PATH_MAX];
    cursor_take(&body, 4);
    Cursor bytes = cursor_take(&body, BUILD_ID_BYTES + 4);
    uint16_t mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (body.failed || mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
        return 0;
    build_id_format(bytes.at,
                    misc & MISC_BUILD_ID_HAS_SIZE ? MINIMUM(bytes.at[BUILD_ID_BYTES], BUILD_ID_BYTES) : BUILD_ID_BYTES,
                    id);
    perf_copy_text(body, path, sizeof path);
    if (*perf_header_build_id(header, path) || !id[strspn(id, "0")])
        return 0;
    int r = strings_push(&header->build_ids, id);
    if (r < 0)
        return r;
    r = interner_add_string(&header->paths, path, &(uint32_t){0});
    return r < 0 ? r : 0;
}

static int read_build_ids(PerfHeader *header, Cursor entries)
{
    int r = 0;
    while (cursor_has_more(&entries) && r == 0) {
        uint16_t misc = (uint16_t)(cursor_fixed(&entries, 6) >> 32);
        Cursor body = cursor_take(&entries, cursor_fixed(&entries, 2) - sizeof(struct perf_event_header));
        r = entries.failed ? 0 : add_build_id(header, misc, body);
    }
    return r;
}

/* They are in the order of the events. */
static void read_event_names(PerfHeader *header, Cursor content)
{
    uint64_t count = cursor_fixed(&content, 4), size = cursor_fixed(&content, 4);
    for (size_t i = 0; i < MINIMUM(count, header->events.count) && !content.failed; i++) {
        cursor_take(&content, size);
        uint64_t ids = cursor_fixed(&content, 4);
        read_string(&content, header->events.items[i].name, sizeof header->events.items->name);
        cursor_take(&content, 8 * ids);
    }
}

static void read_units(PerfHeader *header, Cursor content)
{
    uint64_t count = cursor_fixed(&content, 4);
    for (uint64_t i = 0; i < count && !content.failed && header->pmus.count < PERF_MAX_PMUS; i++) {
        PerfPmu pmu = {.type = (uint32_t)cursor_fixed(&content, 4)};
        read_string(&content, pmu.name, sizeof pmu.name);
        if (ARRAY_PUSH(&header->pmus, pmu) < 0)
            return;
    }
}

bool perf_header_is_pmu(const PerfHeader *header, uint32_t type, const char *name)
{
    ARRAY_EACH(pmu, &header->pmus)
        if (type != PERF_TYPE_HARDWARE && pmu->type == type && string_equal(pmu->name, name))
            return true;
    return false;
}

static void read_clock(PerfHeader *header, Cursor content)
{
    cursor_take(&content, 8);
    uint64_t wall_ns = cursor_fixed(&content, 8), own_ns = cursor_fixed(&content, 8);
    header->has_clock = !content.failed && wall_ns >= own_ns && wall_ns < (uint64_t)1 << 61;
    header->wall_offset_ns = (int64_t)(wall_ns - own_ns);
}

static int take_feature(PerfHeader *header, uint64_t feature, Cursor content, Error *error)
{
    if (feature == FEATURE_BUILD_IDS)
        return read_build_ids(header, content) < 0 ? error_memory(error) : 0;
    if (feature == FEATURE_DIRECTORY)
        return error_set(error, -EBADMSG,
                         "its samples are in other files of a folder; record again without --threads and --kcore");
    if (feature == FEATURE_RELEASE)
        read_string(&content, header->release, sizeof header->release);
    else if (feature == FEATURE_ARCHITECTURE || feature == FEATURE_CPU_ID)
        read_string(&content, feature == FEATURE_CPU_ID ? header->cpu_id.text : header->architecture.text,
                    sizeof(ShortText));
    else if (feature == FEATURE_EVENTS)
        read_event_names(header, content);
    else if (feature == FEATURE_UNITS)
        read_units(header, content);
    else if (feature == FEATURE_CLOCK)
        read_clock(header, content);
    return 0;
}

int perf_header_take(PerfHeader *header, uint32_t type, uint16_t misc, Cursor body, Error *error)
{
    Cursor fields = body;
    uint64_t first = cursor_fixed(&fields, 8);
    if (type == PERF_RECORD_ATTRIBUTES) {
        Cursor attributes = cursor_take(&body, first >> 32 ?: PERF_ATTR_SIZE_VER0);
        attributes.failed |= body.failed;
        return add_event(header, attributes, body, error);
    }
    if (type == PERF_RECORD_BUILD_ID)
        return add_build_id(header, misc, body) < 0 ? error_memory(error) : 0;
    if (type == PERF_RECORD_FEATURE && !fields.failed)
        return take_feature(header, first, fields, error);
    PerfEvent *event = type == PERF_RECORD_EVENT_UPDATE && first == UPDATE_NAME
                           ? (PerfEvent *)perf_header_event(header, cursor_fixed(&fields, 8))
                           : NULL;
    if (event)
        perf_copy_text(fields, event->name, sizeof event->name);
    return 0;
}

/* A section is an offset and a size. */
static bool read_section(Input *input, Cursor *place, Buffer *into)
{
    uint64_t offset = cursor_fixed(place, 8), size = cursor_fixed(place, 8);
    return !place->failed && size <= FEATURE_MAX_BYTES && input_read_at(input, offset, size, into);
}

static int read_events(Input *input, PerfHeader *header, uint64_t entry_bytes, Cursor *place, Error *error)
{
    SCOPED(buffer_release) Buffer entries = {0}, ids = {0};
    int r =
        read_section(input, place, &entries) && entries.size && entry_bytes >= PERF_ATTR_SIZE_VER0 + 16 ? 0 : -ENODATA;
    for (Cursor rest = cursor_over(entries.bytes, entries.size); r == 0 && cursor_has_more(&rest);) {
        Cursor attributes = cursor_take(&rest, entry_bytes - 16);
        r = read_section(input, &rest, &ids) ? add_event(header, attributes, cursor_over(ids.bytes, ids.size), error)
                                             : -ENODATA;
    }
    return r == -ENODATA ? error_set(error, -EBADMSG, "its list of events is cut off or damaged") : r;
}

/* Their places follow the records, so a file that is cut off has none. */
static int read_features(Import *import, PerfHeader *header, const uint8_t *present, Error *error)
{
    SCOPED(buffer_release) Buffer place = {0}, content = {0};
    uint64_t at = header->data_end;
    int r = 0;
    for (unsigned feature = 0; feature < FEATURE_COUNT && r == 0; feature++) {
        if (!(present[feature / 8] >> feature % 8 & 1))
            continue;
        bool is_there = header->data_end != UINT64_MAX && input_read_at(&import->input, at, 16, &place) &&
                        read_section(&import->input, &(Cursor){place.bytes, place.bytes + place.size, false}, &content);
        at += 16;
        if (is_there || feature == FEATURE_DIRECTORY)
            r = take_feature(header, feature, cursor_over(content.bytes, content.size), error);
        else if (feature == FEATURE_EVENTS || feature == FEATURE_BUILD_IDS)
            import_note(import,
                        "the file lacks its ending, as when perf is killed, so events and files may lack their names");
    }
    return r;
}

int perf_header_read(Import *import, PerfHeader *header, Error *error)
{
    uint8_t bytes[FILE_HEADER_BYTES] = {0};
    Cursor head = input_peek(&import->input, sizeof bytes);
    size_t size = MINIMUM((size_t)(head.end - head.at), sizeof bytes);
    memcpy(bytes, head.at, size);
    if (memcmp(bytes, "2ELIFREP", 8) == 0 || memcmp(bytes, "PERFFILE", 8) == 0)
        return error_set(error, -EBADMSG, "it is %s, which profd does not read",
                         bytes[0] == '2' ? "from a big-endian machine" : "in the format of perf 3.2 and before");
    if (memcmp(bytes, "PERFILE2", 8) != 0)
        return error_set(error, -EBADMSG, "it does not start with PERFILE2, as a perf.data file does");

    Cursor fields = cursor_over(bytes + 8, sizeof bytes - 8);
    uint64_t header_bytes = cursor_fixed(&fields, 8), entry_bytes = cursor_fixed(&fields, 8);
    header->is_pipe = header_bytes == PIPE_HEADER_BYTES;
    header->data_end = UINT64_MAX;
    if (header->is_pipe && input_skip(&import->input, PIPE_HEADER_BYTES))
        return 0;
    if (header_bytes < FILE_HEADER_BYTES || size < FILE_HEADER_BYTES)
        return error_set(error, -EBADMSG, "its header is cut off or damaged, within the first %d bytes",
                         FILE_HEADER_BYTES);
    int r = input_allow_seeking(&import->input);
    if (r < 0)
        return error_set(error, r,
                         "a file of more than 1 GiB cannot come through a pipe; name it, or use perf record -o -");
    r = read_events(&import->input, header, entry_bytes, &fields, error);
    if (r < 0)
        return r;

    uint64_t data_at = cursor_fixed(&fields, 8), data_bytes = cursor_fixed(&fields, 8);
    cursor_take(&fields, 16);
    header->data_end = data_bytes && data_bytes < UINT64_MAX - data_at ? data_at + data_bytes : UINT64_MAX;
    r = read_features(import, header, fields.at, error);
    if (r < 0)
        return r;
    if (data_at < FILE_HEADER_BYTES || !input_skip(&import->input, data_at))
        return error_set(error, -EBADMSG, "it is cut off before its records, which should start at byte %" PRIu64,
                         data_at);
    return 0;
}
