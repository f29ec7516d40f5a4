#include "model/window/dump.h"

#include <math.h>
#include <sys/mman.h>

#include "base/io.h"

/* No user has this number, so an imported file never passes for one that profd has read itself. */
#define IMPORTED_OWNER (UINT32_MAX - 1)

/* Each entry may be a chunk of its own, and a window has room for 2^19 of those. */
#define MAX_ENTRIES 500000
#define MAX_NOTES 100
#define MAX_TIME_NS ((uint64_t)1 << 62)

#define MAX_PART_BYTES (256 * MIB)

typedef enum PartKind {
    PART_WINDOW,
    PART_PAUSE,
    PART_END,
} PartKind;

typedef struct PartHeader {
    uint64_t kind, size;
} PartHeader;

typedef struct DumpType {
    ProfileType type;
    char name[101], unit[31];
} DumpType;

/* By a track's number in a dump. */
static const ProfileType *const track_types[] = {&profile_type_span, &profile_type_callback, &profile_type_heap_change};

typedef struct Trailer {
    uint64_t files_at;
    int64_t wall_offset_ns;
} Trailer;

static void append_bytes(Buffer *out, const void *bytes, size_t size)
{
    buffer_varint(out, size);
    buffer_append(out, bytes, size);
}

static void append_text(Buffer *out, const char *text)
{
    append_bytes(out, text, strlen(text) + 1);
}

static void append_numbers(Buffer *out, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_varint(out, numbers[i]);
}

#define APPEND(out, ...) append_numbers(out, (uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__})))

static void append_interner(Buffer *out, const Interner *keys)
{
    buffer_varint(out, keys->count);
    for (uint32_t id = 0; id < keys->count; id++)
        append_bytes(out, interner_key(keys, id), interner_key_size(keys, id));
}

/* A type is spelt out where it differs from the one before. */
static void append_key(Buffer *out, const WindowKey *key, const ProfileType **last)
{
    buffer_varint(out, key->type == *last ? 0 : key->type->source + 1);
    if (EXCHANGE(*last, key->type) != key->type) {
        append_text(out, key->type->name);
        append_text(out, key->type->unit);
    }
    APPEND(out, key->pid, key->labels, key->stack);
}

static void append_logs(Buffer *out, const Window *window)
{
    append_interner(out, &window->counters);
    buffer_varint(out, window->points.count);
    ARRAY_EACH(item, &window->points) {
        APPEND(out, item->counter, zigzag_encode(item->point.start_ns - (int64_t)window->serial),
               (uint64_t)item->point.duration_ns);
        buffer_append(out, &item->point.value, sizeof item->point.value);
    }
    buffer_varint(out, window->tracks.count);
    ARRAY_EACH(track, &window->tracks) {
        uint64_t type = 0;
        while (type < COUNT_OF(track_types) && track_types[type] != track->key.type)
            type++;
        APPEND(out, type, track->key.pid, track->key.labels);
        append_bytes(out, track->items.bytes.bytes, track->items.bytes.size);
    }
}

void dump_append_window(Buffer *out, const Window *window)
{
    const ProfileType *last = NULL;
    APPEND(out, window->serial, (uint64_t)window->end_ns - window->serial, window->period_ns, window->sources,
           window->flags);
    append_numbers(out, &window->lost[0][0], sizeof window->lost / sizeof(uint64_t));
    buffer_varint(out, window->files.count);
    ARRAY_EACH(held, &window->files)
        buffer_varint(out, held->file->id.hash);
    append_interner(out, &window->stacks);
    append_interner(out, &window->label_sets);
    buffer_varint(out, window->entries.count);
    ARRAY_EACH(entry, &window->entries) {
        append_key(out, &entry->key, &last);
        APPEND(out, entry->value, entry->samples);
    }
    buffer_varint(out, window->event_series.count);
    for (uint32_t id = 0; id < window->event_series.count; id++)
        append_key(out, interner_key(&window->event_series, id), &last);
    buffer_varint(out, window->events.count);
    ARRAY_EACH(event, &window->events)
        APPEND(out, zigzag_encode(event->start_ns - (int64_t)window->serial), (uint64_t)event->duration_ns, event->kind,
               event->tid, event->cpu, event->value, event->series, event->stack);
    append_logs(out, window);
}

void dump_append_file(Buffer *out, const CodeFile *file, const Buffer *names)
{
    APPEND(out, file->kind + 1, file->id.hash);
    append_text(out, file->path);
    append_bytes(out, names->bytes, names->size);
}

static void append_notes(Buffer *out, const StringArray *notes)
{
    buffer_varint(out, notes->count);
    ARRAY_EACH(note, notes)
        append_text(out, *note);
}

void dump_append_end(Buffer *out, const StringArray *notes, uint64_t files_at, int64_t wall_offset_ns)
{
    buffer_varint(out, 0);
    append_notes(out, notes);
    buffer_append(out, &(Trailer){files_at, wall_offset_ns}, sizeof(Trailer));
}

static size_t begin_part(Buffer *out)
{
    buffer_extend(out, sizeof(PartHeader));
    return out->size;
}

static void end_part(Buffer *out, PartKind kind, size_t start)
{
    if (!out->failed)
        memcpy(out->bytes + start - sizeof(PartHeader), &(PartHeader){kind, out->size - start}, sizeof(PartHeader));
}

void dump_stream_window(Buffer *out, const Window *window)
{
    size_t start = begin_part(out);
    dump_append_window(out, window);
    end_part(out, PART_WINDOW, start);
}

void dump_stream_pause(Buffer *out)
{
    end_part(out, PART_PAUSE, begin_part(out));
}

void dump_stream_end(Buffer *out, const char *summary, const StringArray *notes)
{
    size_t start = begin_part(out);
    append_text(out, summary);
    append_notes(out, notes);
    end_part(out, PART_END, start);
}

/* Fails the cursor unless it is below `limit`. */
static uint64_t read_below(Cursor *cursor, uint64_t limit)
{
    uint64_t number = cursor_varint(cursor);
    cursor->failed |= number >= limit;
    return cursor->failed ? 0 : number;
}

static size_t size_of(Cursor bytes)
{
    return (size_t)(bytes.end - bytes.at);
}

static Cursor read_bytes(Cursor *cursor)
{
    Cursor bytes = cursor_take(cursor, cursor_varint(cursor));
    return cursor->failed ? cursor_over("", 0) : bytes;
}

static const char *read_text(Cursor *cursor)
{
    Cursor bytes = read_bytes(cursor);
    cursor->failed |= !size_of(bytes) || bytes.end[-1];
    return cursor->failed ? "" : (const char *)bytes.at;
}

static int read_file(Dump *dump, Cursor *cursor, FileKind kind)
{
    AUTO(free) CodeFile *file = calloc(1, sizeof *file);
    if (!file)
        return -ENOMEM;
    *file = (CodeFile){.id = {cursor_varint(cursor), IMPORTED_OWNER, 0}, .kind = kind};
    file->path = (char *)read_text(cursor);
    Cursor index = read_bytes(cursor);
    AUTO(names_unref) Names *names = NULL;
    if (map_get(&dump->files, &file->id))
        return -EBADMSG;
    int r = size_of(index) ? names_copy(index.at, size_of(index), &names) : 0;
    if (r < 0 || (r = map_put(&dump->files, file)) < 0)
        return r;
    TAKE(file)->names = TAKE(names);
    return 0;
}

static int read_notes(Dump *dump, Cursor *cursor)
{
    int r = 0;
    for (uint64_t count = read_below(cursor, MAX_NOTES); r == 0 && count--;) {
        char clean[1024];
        text_clean(read_text(cursor), clean, sizeof clean);
        r = strings_push(&dump->notes, clean);
    }
    if (r < 0)
        return r;
    return cursor->failed ? -EBADMSG : 0;
}

int dump_open(int fd, Dump *dump)
{
    Trailer trailer;
    dump->files = MAP_KEYED_BY(FileId);
    if (io_map_file(fd, &dump->bytes, &dump->size) < 0 || dump->size < sizeof trailer)
        return -EBADMSG;
    Cursor cursor = cursor_over(dump->bytes, dump->size - sizeof trailer);
    memcpy(&trailer, cursor.end, sizeof trailer);
    dump->rest = cursor_take(&cursor, trailer.files_at);
    dump->wall_offset_ns = trailer.wall_offset_ns;
    int r = 0;
    for (uint64_t kind; r == 0 && (kind = read_below(&cursor, FILE_MARKER + 2));)
        r = read_file(dump, &cursor, (FileKind)(kind - 1));
    if (r < 0)
        return r;
    return read_notes(dump, &cursor);
}

void dump_release(Dump *dump)
{
    MAP_EACH(CodeFile, file, &dump->files) {
        names_unref(file->names);
        free(file);
    }
    map_release(&dump->files);
    ARRAY_EACH(type, &dump->types)
        free(*type);
    array_release(&dump->types);
    interner_release(&dump->type_names);
    strings_release(&dump->notes);
    buffer_release(&dump->part);
    if (dump->bytes)
        munmap((void *)TAKE(dump->bytes), dump->size);
}

static bool is_word(const char *text, size_t most)
{
    return *text && !text[label_name_length(text)] && strlen(text) <= most;
}

static const ProfileType *read_type(Dump *dump, SourceId source)
{
    const char *name = read_text(&dump->rest), *unit = read_text(&dump->rest);
    uint32_t id;
    if (!is_word(name, sizeof(DumpType){0}.name - 1) || !is_word(unit, sizeof(DumpType){0}.unit - 1) ||
        dump->types.count > DUMP_MAX_TYPES || ARRAY_EXTEND(&dump->types, dump->type_names.count + 1) < 0 ||
        interner_add_string(&dump->type_names, name, &id) < 0)
        return NULL;
    DumpType *kept = dump->types.items[id];
    if (!kept && (kept = dump->types.items[id] = malloc(sizeof *kept))) {
        kept->type = (ProfileType){kept->name, kept->unit, .source = source};
        stpcpy(kept->name, name);
        stpcpy(kept->unit, unit);
    }
    return kept ? &kept->type : NULL;
}

static WindowKey read_key(Dump *dump, const Window *window, const ProfileType **last)
{
    Cursor *cursor = &dump->rest;
    uint64_t source = read_below(cursor, SOURCE_COUNT + 1);
    WindowKey key = {.type = *last = source ? read_type(dump, (SourceId)(source - 1)) : *last};
    cursor->failed |= !key.type || source_has_trait(key.type->source, SOURCE_IS_STORED_APART);
    key.pid = (uint32_t)cursor_varint(cursor);
    key.labels = (uint32_t)read_below(cursor, window->label_sets.count);
    key.stack = (uint32_t)read_below(cursor, window->stacks.count);
    return key;
}

static bool is_stack(const Window *window, Cursor bytes)
{
    size_t count = size_of(bytes) / sizeof(WindowFrame);
    WindowFrame frame = {0};
    for (size_t i = 0; i < count && frame.file < window->files.count; i++)
        memcpy(&frame, bytes.at + i * sizeof frame, sizeof frame);
    return size_of(bytes) % sizeof frame == 0 && count <= STACK_MAX_FRAMES && frame.file < window->files.count;
}

static bool is_label_set(UNUSED const Window *window, Cursor bytes)
{
    size_t texts = 0;
    for (const uint8_t *at = bytes.at; at < bytes.end; at++)
        texts += !*at;
    Labels labels = {(const char *)bytes.at, size_of(bytes)};
    return texts && texts % 2 == 0 && !bytes.end[-1] && !*labels_get(labels, LABEL_RECORDING);
}

static bool is_counter(const Window *window, Cursor bytes)
{
    const char *name = (const char *)bytes.at;
    return is_label_set(window, bytes) && is_word(name, 100) && is_word(label_value(name), 30);
}

static void read_interner(Cursor *cursor, Window *window, Interner *keys, bool (*is_sound)(const Window *, Cursor))
{
    for (uint64_t count = cursor_varint(cursor); count-- && !cursor->failed;) {
        Cursor bytes = read_bytes(cursor);
        cursor->failed |= !is_sound(window, bytes) || interner_add(keys, bytes.at, size_of(bytes), &(uint32_t){0}) <= 0;
    }
}

static void read_files(Dump *dump, Window *window)
{
    for (uint64_t count = cursor_varint(&dump->rest); count-- && !dump->rest.failed;) {
        CodeFile *file = map_get(&dump->files, &(FileId){cursor_varint(&dump->rest), IMPORTED_OWNER, 0});
        dump->rest.failed |= !file || ARRAY_PUSH(&window->files, (WindowFile){file, file->names}) < 0;
        if (!dump->rest.failed) {
            file->references++;
            names_ref(file->names);
        }
    }
}

static void read_samples(Dump *dump, Window *window)
{
    Cursor *cursor = &dump->rest;
    const ProfileType *last = NULL;
    for (uint64_t count = read_below(cursor, MAX_ENTRIES); count-- && !cursor->failed;) {
        WindowEntry entry = {.key = read_key(dump, window, &last)};
        entry.value = cursor_varint(cursor);
        entry.samples = read_below(cursor, MAX_TIME_NS);
        cursor->failed |= !entry.samples || ARRAY_PUSH(&window->entries, entry) < 0;
    }
    for (uint64_t count = read_below(cursor, MAX_ENTRIES); count-- && !cursor->failed;) {
        WindowKey key = read_key(dump, window, &last);
        cursor->failed |= interner_add(&window->event_series, &key, sizeof key, &(uint32_t){0}) <= 0;
    }
    for (uint64_t count = cursor_varint(cursor); count-- && !cursor->failed;) {
        ThreadEvent event = {.start_ns = zigzag_decode(read_below(cursor, MAX_TIME_NS))};
        event.duration_ns = (int64_t)read_below(cursor, MAX_TIME_NS);
        event.kind = (uint32_t)read_below(cursor, THREAD_EVENT_KIND_COUNT);
        event.tid = (uint32_t)cursor_varint(cursor);
        event.cpu = (uint32_t)cursor_varint(cursor);
        event.value = (uint32_t)cursor_varint(cursor);
        event.series = (uint32_t)read_below(cursor, window->event_series.count);
        event.stack = (uint32_t)read_below(cursor, window->stacks.count);
        cursor->failed |= ARRAY_PUSH(&window->events, event) < 0;
    }
}

static void read_points(Cursor *cursor, Window *window)
{
    read_interner(cursor, window, &window->counters, is_counter);
    cursor->failed |= window->counters.count >= MAX_ENTRIES;
    for (uint64_t count = cursor_varint(cursor); count-- && !cursor->failed;) {
        CounterPoint item = {.counter = (uint32_t)read_below(cursor, window->counters.count)};
        Point *point = &item.point;
        point->start_ns = zigzag_decode(read_below(cursor, 2 * MAX_TIME_NS));
        point->duration_ns = (int64_t)read_below(cursor, MAX_TIME_NS);
        uint64_t bits = cursor_fixed(cursor, sizeof bits);
        memcpy(&point->value, &bits, sizeof bits);
        cursor->failed |= (uint64_t)(window->start_ns + point->start_ns) >= MAX_TIME_NS || !point->duration_ns ||
                          !isfinite(point->value * 3) || ARRAY_PUSH(&window->points, item) < 0;
    }
}

__attribute__((flatten)) static bool are_items(const ProfileType *type, Cursor bytes, int64_t start_ns)
{
    TrackCursor cursor = {bytes, {.time_ns = start_ns}};
    if (type == &profile_type_heap_change)
        for (HeapChange change; heap_change_read(&cursor, &change);)
            continue;
    else
        for (Span span; span_read(&cursor, &span);)
            continue;
    return !cursor.bytes.failed;
}

static void read_tracks(Cursor *cursor, Window *window)
{
    for (uint64_t count = read_below(cursor, WINDOW_MAX_TRACKS + 1); count-- && !cursor->failed;) {
        WindowTrack track = {.key.type = track_types[read_below(cursor, COUNT_OF(track_types))]};
        track.key.pid = (uint32_t)cursor_varint(cursor);
        track.key.labels = (uint32_t)read_below(cursor, window->label_sets.count);
        Cursor items = read_bytes(cursor);
        buffer_append(&track.items.bytes, items.at, size_of(items));
        cursor->failed |= track.items.bytes.failed || !are_items(track.key.type, items, window->start_ns);
        if (cursor->failed || (cursor->failed = ARRAY_PUSH(&window->tracks, track) < 0))
            buffer_release(&track.items.bytes);
    }
}

/* Its serial is left at 0, which the times of its events count from. */
int dump_next(Dump *dump, Window **ret)
{
    Cursor *cursor = &dump->rest;
    if (!cursor_has_more(cursor))
        return cursor->failed ? -EBADMSG : 0;
    AUTO(window_free) Window *window = window_new();
    if (!window)
        return -ENOMEM;
    uint64_t start_ns = cursor_varint(cursor) + (uint64_t)dump->wall_offset_ns;
    cursor->failed |= start_ns >= MAX_TIME_NS;
    window->start_ns = cursor->failed ? 0 : (int64_t)start_ns;
    window->end_ns = window->start_ns + (int64_t)read_below(cursor, MAX_TIME_NS);
    window->period_ns = read_below(cursor, MAX_TIME_NS);
    window->sources = (SourceSet)cursor_varint(cursor) & SOURCES_ALL;
    window->flags = (WindowFlags)cursor_varint(cursor) & WINDOW_ALL_FLAGS;
    for (SourceId source = 0; source < SOURCE_COUNT; source++)
        for (Loss loss = 0; loss < LOSS_COUNT; loss++)
            window->lost[source][loss] = cursor_varint(cursor) & INT64_MAX;
    read_files(dump, window);
    read_interner(cursor, window, &window->stacks, is_stack);
    read_interner(cursor, window, &window->label_sets, is_label_set);
    read_samples(dump, window);
    read_points(cursor, window);
    read_tracks(cursor, window);
    if (cursor->failed)
        return -EBADMSG;
    /* What has been read need not stay in memory. */
    size_t passed = dump->bytes ? (size_t)(cursor->at - (const uint8_t *)dump->bytes) / MIB * MIB : 0;
    if (passed > dump->dropped)
        madvise((void *)dump->bytes, dump->dropped = passed, MADV_DONTNEED);
    ARRAY_EACH(entry, &window->entries)
        dump->sources |= SOURCE_BIT(entry->key.type->source);
    ARRAY_EACH(track, &window->tracks)
        dump->sources |= SOURCE_BIT(track->key.type->source);
    *ret = TAKE(window);
    return 1;
}

static int read_exactly(int fd, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)bytes + done, size - done));
        if (got <= 0)
            return -EPIPE;
        done += (size_t)got;
    }
    return 0;
}

int dump_receive(Dump *dump, int fd, Window **ret)
{
    PartHeader header;
    int r = read_exactly(fd, &header, sizeof header);
    if (r < 0)
        return r;
    if (header.size > MAX_PART_BYTES || header.kind > PART_END)
        return -EBADMSG;
    buffer_clear(&dump->part);
    void *room = buffer_extend(&dump->part, header.size);
    if (!room)
        return -ENOMEM;
    r = read_exactly(fd, room, header.size);
    if (r < 0)
        return r;
    dump->rest = cursor_over(room, header.size);
    if (header.kind == PART_WINDOW) {
        r = dump_next(dump, ret);
        return r == 0 ? -EBADMSG : r;
    }
    if (header.kind != PART_END)
        return 0;
    text_clean(read_text(&dump->rest), dump->summary, sizeof dump->summary);
    r = read_notes(dump, &dump->rest);
    dump->has_ended = r == 0;
    return r;
}
